#ifndef WR_BASE_THREAD_H
#define WR_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Signals are the program's, so the thread, and any that it starts, blocks them all. */
static inline bool wr_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return started;
}

#endif
