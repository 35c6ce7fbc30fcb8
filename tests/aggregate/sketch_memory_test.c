/* Tries every change first without memory, then with it. */
#include "support/sketches.h"
#include "support/test.h"

#include <stdlib.h>

static bool is_out_of_memory;
static size_t last_allocation;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    if (is_out_of_memory) return NULL;
    last_allocation = count * size;
    return __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

typedef wr_status change_fn(wr_sketch **sketch, uint64_t step, size_t *heap_bytes);

static wr_status add_value(wr_sketch **sketch, uint64_t step, size_t *heap_bytes) {
    return wr_histogram_add(sketch, (double)step, 1, heap_bytes);
}

static wr_status add_member(wr_sketch **sketch, uint64_t step, size_t *heap_bytes) {
    return wr_distinct_add(sketch, next_random(&step), heap_bytes);
}

/* Merges in a sketch of `step` updates. */
static wr_status merge_made_by(change_fn *add, wr_sketch **sketch, uint64_t step, size_t *heap_bytes) {
    bool was_out_of_memory = is_out_of_memory;
    size_t allocation = last_allocation, own_bytes = 0;
    wr_sketch *from = NULL;
    is_out_of_memory = false;
    for (uint64_t at = 1; at <= step; at++) assert_ok(add(&from, at, &own_bytes));
    is_out_of_memory = was_out_of_memory;
    last_allocation = allocation;
    wr_status status = wr_sketch_merge(sketch, from, heap_bytes);
    wr_sketch_free(from);
    return status;
}

static wr_status merge_values(wr_sketch **sketch, uint64_t step, size_t *heap_bytes) {
    return merge_made_by(add_value, sketch, step, heap_bytes);
}

static wr_status merge_members(wr_sketch **sketch, uint64_t step, size_t *heap_bytes) {
    return merge_made_by(add_member, sketch, step, heap_bytes);
}

static void a_failed_change_leaves_no_trace_and_the_heap_is_accounted_for(void **) {
    change_fn *changes[] = {add_value, add_member, merge_values, merge_members};
    for (size_t at = 0; at < COUNT_OF(changes); at++) {
        wr_sketch *sketch = NULL;
        size_t heap_bytes = 0, failures = 0;
        for (uint64_t step = 1; step <= 200; step++) {
            wr_buffer before = encoded(sketch);
            is_out_of_memory = true;
            wr_status status = changes[at](&sketch, step, &heap_bytes);
            is_out_of_memory = false;
            if (status != WR_OK) {
                failures++;
                assert_int_equal(status, WR_NO_MEMORY);
                assert_encodes_as(sketch, wr_buffer_text(&before));
                assert_ok(changes[at](&sketch, step, &heap_bytes));
            }
            assert_int_equal(heap_bytes, last_allocation);
            wr_buffer_free(&before);
        }
        assert_true(failures > 5);
        wr_sketch_free(sketch);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_change_leaves_no_trace_and_the_heap_is_accounted_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
