#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"

#include <poll.h>
#include <sys/eventfd.h>

enum { TICK_MS = 50, STOP_SLACK_MS = 100 };

/* Passes the engine's stop on, and waits for no pipeline past its deadline. */
static bool is_over(wr_pipeline *pipeline, int64_t now_ms) {
    int64_t engine_ms = pipeline->engine->stop.deadline_ms, own_ms = pipeline->stop.deadline_ms;
    if (engine_ms && (!own_ms || engine_ms < own_ms)) wr_pipeline_stop_by(pipeline, own_ms = engine_ms);
    if (pipeline->has_ended) return true;
    if (!own_ms || now_ms < own_ms + STOP_SLACK_MS) return false;
    wr_pipeline_note_leftovers(pipeline);
    return true;
}

static bool is_run_over(wr_engine *engine) {
    bool may_end = engine->stop.deadline_ms || !engine->runs_until_stopped, all_are_over = true;
    int64_t now_ms = wr_steady_ms();
    for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        all_are_over &= is_over(pipeline, now_ms);
    return may_end && all_are_over;
}

static bool has_anything_to_time(const wr_engine *engine) {
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        if (pipeline->stop.deadline_ms && !pipeline->has_ended) return true;
    return engine->turns.waiting;
}

static void note_outcome(wr_engine *engine) {
    const wr_pipeline *failed = engine->pipelines;
    while (failed && failed->status == WR_OK) failed = failed->next;
    if (!failed || engine->status != WR_OK) return;
    engine->status = failed->status;
    engine->error = failed->error;
    if (engine->pipelines->next)
        wr_fail(&engine->error, failed->status, "the pipeline '%s': %s", failed->config->pipeline,
                failed->error.message);
}

static void start_pipelines(wr_engine *engine, wr_status status, const wr_error *error) {
    engine->has_writers = status == WR_OK;
    if (status != WR_OK) {
        engine->status = wr_fail(&engine->error, status, "%s", error->message);
        wr_engine_stop(engine, 0);
    }
    for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next) {
        if (status == WR_OK) {
            wr_pipeline_launch(pipeline);
            continue;
        }
        wr_pipeline_note_failure(pipeline, status, error->message);
        wr_pipeline_note_end(pipeline);
    }
}

void *wr_supervise(void *argument) {
    wr_engine *engine = argument;
    pthread_setname_np(pthread_self(), "wr-supervisor");
    wr_error error;
    wr_status status = wr_writers_start(engine, &error);
    pthread_mutex_lock(&engine->lock);
    start_pipelines(engine, status, &error);
    while (!is_run_over(engine)) {
        wr_writers_watch(engine);
        engine->supervisor_sleeps = !has_anything_to_time(engine);
        int timeout_ms = engine->supervisor_sleeps ? -1 : TICK_MS;
        pthread_mutex_unlock(&engine->lock);
        if (poll(&(struct pollfd){.fd = engine->stop.fd, .events = POLLIN}, 1, timeout_ms) > 0)
            eventfd_read(engine->stop.fd, &(eventfd_t){0});
        pthread_mutex_lock(&engine->lock);
    }
    wr_engine_stop(engine, 0); /* so that no pipeline is added */
    note_outcome(engine);
    pthread_mutex_unlock(&engine->lock);
    eventfd_write(engine->ended_fd, 1);
    return NULL;
}
