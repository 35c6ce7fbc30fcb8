#include "common/run.h"

#include "common/program.h"
#include "common/report.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { MAX_DEFAULT_THREADS = 4, TICK_MS = 250, SIGNAL_CHECK_MS = 50, LONGEST_TEARDOWN_SECONDS = 2 };

static _Atomic(wr_engine *) running;
static atomic_int stop_timeout_ms;
static atomic_bool was_signalled;

static void stop(int signal_number) {
    (void)signal_number;
    was_signalled = true;
    wr_engine *engine = running;
    if (engine) wr_engine_stop(engine, stop_timeout_ms);
}

void catch_stop_signals(void) {
    on_stop_signals(stop);
}

bool await_stop(int timeout_ms) {
    for (int left_ms = timeout_ms; left_ms > 0 && !was_signalled; left_ms -= SIGNAL_CHECK_MS)
        poll(NULL, 0, MIN(left_ms, SIGNAL_CHECK_MS));
    return was_signalled;
}

void set_default_threads(wr_config *config) {
    cpu_set_t usable;
    int cores = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : MAX_DEFAULT_THREADS;
    char threads[16];
    snprintf(threads, sizeof threads, "%d", MIN(cores, MAX_DEFAULT_THREADS));
    check(wr_config_set(config, "threads", threads, NULL), NULL);
}

static wr_status check_engine(void *engine, wr_error *why) {
    return wr_engine_check_ready(engine, why);
}

wr_status run_engine(wr_engine *engine, const wr_config *config, void (*tick)(void *user), void *user,
                     wr_error *error) {
    stop_timeout_ms = (int)wr_config_get_number(config, "stop_timeout");
    running = engine;
    catch_stop_signals();
    monitor_add((wr_monitored){.engine = engine});
    monitor_start(config, check_engine, engine);
    wr_status status = wr_engine_start(engine, error);
    if (status != WR_OK) return status;
    if (was_signalled) wr_engine_stop(engine, stop_timeout_ms);
    do {
        status = wr_engine_wait(engine, TICK_MS, error);
        if (tick) tick(user);
    } while (status == WR_TIMEOUT);
    return status;
}

static void exit_at_once(int signal_number) {
    (void)signal_number;
    _exit(EXIT_SUCCESS);
}

void end_engine(wr_engine *engine, wr_status status, const wr_error *error) {
    /* After a failure a thread may still hang on a server, and destroying the engine would wait for it. */
    check(status, error);
    running = NULL;
    /* All is stored, so librdkafka, which can hang as it is destroyed, must not keep the process. */
    fflush(stdout);
    signal(SIGALRM, exit_at_once);
    alarm(LONGEST_TEARDOWN_SECONDS);
    monitor_stop();
    wr_engine_destroy(engine);
}

static void show_progress(void *progress) {
    report_progress(progress);
}

void run_pipeline(const wr_config *config, const wr_processor *processor) {
    wr_engine *engine;
    wr_pipeline *pipeline;
    wr_error error;
    check(wr_engine_create(&engine, config, &error), &error);
    check(wr_pipeline_create(&pipeline, engine, config, processor, &error), &error);
    report progress = report_begin(pipeline);
    wr_status status = run_engine(engine, config, show_progress, &progress, &error);
    report_end(&progress, status == WR_OK);
    end_engine(engine, status, &error);
}
