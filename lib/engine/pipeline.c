/* A pipeline's life in its engine. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "engine/checks.h"

#include <stdlib.h>
#include <sys/eventfd.h>

static void release(wr_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->member_count; i++) {
        wr_member *member = &pipeline->members[i];
        for (wr_job *job; (job = wr_job_queue_pop(&member->returned));) wr_job_destroy(job);
        wr_buffer_free(&member->copy);
        wr_event_close(member->wake_fd);
    }
    wr_event_close(pipeline->wake_fd);
    wr_event_close(pipeline->stop.fd);
    wr_buffer_free(&pipeline->meters);
    wr_outputs_free(&pipeline->shared.outputs);
    free(pipeline->members);
    free(pipeline->progress);
    free(pipeline->first_sequences);
    free(pipeline->shared.goals);
    wr_config_destroy(pipeline->config);
    free(pipeline);
}

static wr_status fill(wr_pipeline *pipeline, const wr_config *config, wr_error *error) {
    pipeline->members = calloc((size_t)config->threads, sizeof *pipeline->members);
    if (!pipeline->members || wr_config_copy(&pipeline->config, config) != WR_OK ||
        wr_outputs_init(&pipeline->shared.outputs, &pipeline->processor) != WR_OK)
        return wr_fail_no_memory(error);
    pipeline->config->logger = pipeline->engine->config->logger;
    pipeline->config->writers = pipeline->engine->config->writers;
    WR_TRY(wr_event_open(&pipeline->wake_fd, error));
    WR_TRY(wr_event_open(&pipeline->stop.fd, error));
    while (pipeline->member_count < (size_t)config->threads) {
        wr_member *member = &pipeline->members[pipeline->member_count++];
        member->pipeline = pipeline;
        WR_TRY(wr_event_open(&member->wake_fd, error));
    }
    return WR_OK;
}

/* With the lock held. */
static wr_status add(wr_engine *engine, wr_pipeline *pipeline, const char *name, wr_error *error) {
    if (engine->has_started && engine->stop.deadline_ms)
        return wr_fail(error, WR_MISUSE, "the engine has been stopped");
    wr_pipeline **link = &engine->pipelines;
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->config->pipeline, name) == 0)
            return wr_fail(error, WR_MISUSE, "the engine has a pipeline '%s' already", name);
    WR_TRY(wr_engine_check_files(engine, pipeline, error));
    *link = pipeline;
    engine->runs_until_stopped = true;
    wr_engine_divide(engine);
    if (engine->has_writers) wr_pipeline_launch(pipeline);
    return WR_OK;
}

wr_status wr_pipeline_create(wr_pipeline **out, wr_engine *engine, const wr_config *config,
                             const wr_processor *processor, wr_error *error) {
    const char *missing = !config->pipeline       ? "pipeline"
                          : !config->brokers      ? "brokers"
                          : !config->topics.count ? "topic"
                                                  : NULL;
    if (missing) return wr_fail(error, WR_MISUSE, "the setting '%s' is required", missing);
    WR_TRY(wr_check_pipeline(config, processor, error));
    wr_pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline) return wr_fail_no_memory(error);
    *pipeline = (wr_pipeline){.engine = engine,
                              .processor = *processor,
                              .shared.write_budget = config->write_budget,
                              .wanted_budget = WR_UNCHANGED,
                              .wake_fd = -1,
                              .stop.fd = -1,
                              .flushes = {.pipeline = pipeline},
                              .chores = {.pipeline = pipeline, .is_upkeep = true}};
    wr_status status = fill(pipeline, config, error);
    pthread_mutex_lock(&engine->lock);
    if (status == WR_OK) status = add(engine, pipeline, config->pipeline, error);
    if (status == WR_OK && out) *out = pipeline;
    pthread_mutex_unlock(&engine->lock);
    if (status != WR_OK) release(pipeline);
    return status;
}

void wr_pipeline_launch(wr_pipeline *pipeline) {
    pipeline->has_keeper = wr_thread_start(&pipeline->keeper, wr_keep, pipeline);
    if (pipeline->has_keeper) return;
    wr_pipeline_note_failure(pipeline, WR_FAILED, "cannot start a thread");
    wr_pipeline_note_end(pipeline);
}

void wr_pipeline_stop_by(wr_pipeline *pipeline, int64_t deadline_ms) {
    wr_stop_ask(&pipeline->stop, deadline_ms);
    for (size_t i = 0; i < pipeline->member_count; i++) eventfd_write(pipeline->members[i].wake_fd, 1);
}

void wr_pipeline_stop(wr_pipeline *pipeline, int timeout_ms) {
    wr_pipeline_stop_by(pipeline, wr_steady_ms() + (timeout_ms > 0 ? timeout_ms : 0));
    eventfd_write(pipeline->engine->stop.fd, 1);
}

void wr_pipeline_note_failure(wr_pipeline *pipeline, wr_status status, const char *message) {
    if (pipeline->status == WR_OK) pipeline->status = wr_fail(&pipeline->error, status, "%s", message);
}

void wr_pipeline_fail(wr_pipeline *pipeline, wr_status status, const char *message) {
    wr_engine *engine = pipeline->engine;
    pthread_mutex_lock(&engine->lock);
    /* The only pipeline's failure ends the run, and wr_engine_wait tells it. */
    bool is_news = pipeline->status == WR_OK && (engine->runs_until_stopped || engine->turns.is_shared);
    wr_pipeline_note_failure(pipeline, status, message);
    pthread_mutex_unlock(&engine->lock);
    if (is_news)
        wr_log(&pipeline->config->logger, WR_LOG_ERROR, "the pipeline '%s' has failed: %s",
               pipeline->config->pipeline, message);
    if (!pipeline->stop.deadline_ms) wr_pipeline_stop(pipeline, (int)engine->config->stop_timeout_ms);
}

/* A worker that has ended, or never began, holds nothing. */
void wr_pipeline_note_leftovers(wr_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->member_count; i++)
        if (pipeline->members[i].has_thread && !pipeline->members[i].report.has_ended)
            wr_pipeline_note_failure(pipeline, WR_FAILED,
                                     "a worker was still busy at the stop's deadline; nothing is lost: the "
                                     "next run reads its records again");
    if (pipeline->is_relaying)
        wr_pipeline_note_failure(
            pipeline, WR_FAILED,
            "messages are still in the outbox; nothing is lost: the next run sends them");
}

void wr_pipeline_note_end(wr_pipeline *pipeline) {
    pipeline->has_ended = true;
    wr_engine_divide(pipeline->engine);
    eventfd_write(pipeline->engine->stop.fd, 1);
}

wr_pipeline_state wr_pipeline_get_state(wr_pipeline *pipeline, wr_error *why) {
    pthread_mutex_lock(&pipeline->engine->lock);
    /* Whoever sees a failure destroys the pipeline, and should not then have to wait for its stop. */
    int64_t deadline_ms = pipeline->stop.deadline_ms;
    bool is_over = pipeline->has_ended || (deadline_ms && wr_steady_ms() >= deadline_ms);
    wr_pipeline_state state = is_over && pipeline->status != WR_OK ? WR_PIPELINE_FAILED
                              : pipeline->has_ended                ? WR_PIPELINE_ENDED
                              : deadline_ms                        ? WR_PIPELINE_STOPPING
                              : pipeline->is_running               ? WR_PIPELINE_RUNNING
                                                                   : WR_PIPELINE_STARTING;
    if (state == WR_PIPELINE_FAILED && why) *why = pipeline->error;
    pthread_mutex_unlock(&pipeline->engine->lock);
    return state;
}

wr_status wr_pipeline_set_write_budget(wr_pipeline *pipeline, int64_t rows_per_second, wr_error *error) {
    enum { GREATEST_BUDGET = 1000000000 };
    if (rows_per_second < 0 || rows_per_second > GREATEST_BUDGET)
        return wr_fail(error, WR_MISUSE, "a write budget is from 0 to %d rows a second", GREATEST_BUDGET);
    pipeline->wanted_budget = rows_per_second;
    eventfd_write(pipeline->wake_fd, 1);
    return WR_OK;
}

void wr_pipeline_free(wr_pipeline *pipeline) {
    wr_engine *engine = pipeline->engine;
    pthread_mutex_lock(&engine->lock);
    if (pipeline->has_keeper) {
        pthread_mutex_unlock(&engine->lock);
        pthread_join(pipeline->keeper, NULL);
        pthread_mutex_lock(&engine->lock);
    }
    wr_pipeline **link = &engine->pipelines;
    while (*link != pipeline) link = &(*link)->next;
    *link = pipeline->next;
    wr_engine_divide(engine);
    pthread_mutex_unlock(&engine->lock);
    release(pipeline);
}

void wr_pipeline_destroy(wr_pipeline *pipeline) {
    if (!pipeline) return;
    wr_engine *engine = pipeline->engine;
    pthread_mutex_lock(&engine->lock);
    engine->runs_until_stopped = true;
    pthread_mutex_unlock(&engine->lock);
    wr_pipeline_stop(pipeline, (int)engine->config->stop_timeout_ms);
    wr_pipeline_free(pipeline);
}
