#include "support/allocations.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

/* Relaxed, so that allocating does not order the threads and hide their races from the sanitizer. */
#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define COUNT(variable) (atomic_fetch_add_explicit(&(variable), 1, memory_order_relaxed) + 1)

static _Atomic uint64_t made, failed, first_failing, last_failing;
static thread_local bool is_thread_spared;

static void fail_between(uint64_t first, uint64_t last) {
    last_failing = 0;
    made = 0;
    failed = 0;
    first_failing = first;
    last_failing = last;
}

void fail_allocation_once(uint64_t nth) {
    fail_between(nth, nth);
}

void fail_allocations_from(uint64_t nth) {
    fail_between(nth, UINT64_MAX);
}

uint64_t stop_failing_allocations(void) {
    last_failing = 0;
    return failed;
}

bool spare_allocations(bool is_spared) {
    bool was_spared = is_thread_spared;
    is_thread_spared = is_spared;
    return was_spared;
}

static bool must_fail(void) {
    if (is_thread_spared || LOAD(last_failing) == 0) return false;
    uint64_t number = COUNT(made);
    if (number < LOAD(first_failing) || number > LOAD(last_failing)) return false;
    (void)COUNT(failed);
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
char *__real_strdup(const char *text);
char *__real_strndup(const char *text, size_t size);

void *__wrap_malloc(size_t size) {
    return must_fail() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return must_fail() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return must_fail() ? NULL : __real_realloc(memory, size);
}

char *__wrap_strdup(const char *text) {
    return must_fail() ? NULL : __real_strdup(text);
}

char *__wrap_strndup(const char *text, size_t size) {
    return must_fail() ? NULL : __real_strndup(text, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
