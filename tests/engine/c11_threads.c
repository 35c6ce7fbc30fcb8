/* librdkafka uses C11 threads, which glibc builds on its internal calls. ThreadSanitizer sees none of
 * those, and crashes in a thread that it did not see start. These stand-ins use the public calls. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr) */

static int verdict(int error) {
    return !error ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}

typedef struct task {
    thrd_start_t run;
    void *argument;
} task;

static void *run_task(void *given) {
    task own = *(task *)given;
    free(given);
    return (void *)(intptr_t)own.run(own.argument);
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument) {
    task *given = malloc(sizeof *given);
    if (!given) return thrd_nomem;
    *given = (task){run, argument};
    int error = pthread_create(thread, NULL, run_task, given);
    if (error) free(given);
    return verdict(error);
}

int thrd_join(thrd_t thread, int *result) {
    void *returned = NULL;
    int error = pthread_join(thread, &returned);
    if (result) *result = (int)(intptr_t)returned;
    return verdict(error);
}

void call_once(once_flag *flag, void (*run)(void)) {
    pthread_once((pthread_once_t *)flag, run);
}

int mtx_init(mtx_t *mutex, int type) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (type & mtx_recursive) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    return verdict(pthread_mutex_init((pthread_mutex_t *)mutex, &attributes));
}

int mtx_lock(mtx_t *mutex) {
    return verdict(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex) {
    return verdict(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

void mtx_destroy(mtx_t *mutex) {
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

int cnd_wait(cnd_t *condition, mtx_t *mutex) {
    return verdict(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *until) {
    return verdict(pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, until));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr) */
#pragma GCC visibility pop
