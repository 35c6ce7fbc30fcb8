/* The thread that looks after one pipeline. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "kafka/prefetch.h"
#include "kafka/source.h"

#include <poll.h>

enum { BOUNDED_TICK_MS = 5, TICK_MS = 250 };

static wr_status start_relaying(wr_pipeline *pipeline, wr_error *error) {
    wr_engine *engine = pipeline->engine;
    pthread_mutex_lock(&engine->lock);
    wr_status status =
        wr_relay_add(&engine->relay, engine->config, pipeline->config, &pipeline->shared.outputs, error);
    pipeline->is_relaying = status == WR_OK && pipeline->shared.outputs.emits;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

/* Of a small share, the consumer gets as much as the worker. The relay has its copy of the config by now. */
static wr_status fit_fetches_to_share(wr_pipeline *pipeline, wr_error *error) {
    pthread_mutex_lock(&pipeline->engine->lock);
    bool is_shared = pipeline->engine->turns.is_shared;
    pthread_mutex_unlock(&pipeline->engine->lock);
    return is_shared ? wr_kafka_limit_prefetch(pipeline->config, pipeline->member_memory, error) : WR_OK;
}

static wr_status start(wr_pipeline *pipeline, wr_error *error) {
    WR_TRY(wr_pipeline_survey(pipeline, error));
    WR_TRY(wr_pipeline_open_budget(pipeline, error));
    WR_TRY(start_relaying(pipeline, error));
    WR_TRY(fit_fetches_to_share(pipeline, error));
    for (size_t i = 0; i < pipeline->member_count; i++) WR_TRY(wr_member_start(&pipeline->members[i], error));
    pthread_mutex_lock(&pipeline->engine->lock);
    pipeline->is_running = true;
    pthread_mutex_unlock(&pipeline->engine->lock);
    return WR_OK;
}

/* librdkafka's own timer cannot tell: it only evicts, and says nothing of the cause. */
static void watch_members(wr_pipeline *pipeline) {
    int64_t now_ms = wr_steady_ms(), limit_ms = pipeline->engine->config->stuck_after_ms;
    for (size_t i = 0; i < pipeline->member_count; i++) {
        wr_member *member = &pipeline->members[i];
        int64_t stuck_ms = now_ms - member->stepped_ms;
        if (stuck_ms < limit_ms || now_ms - member->stuck_reported_ms < limit_ms) continue;
        member->stuck_reported_ms = now_ms;
        wr_log(&pipeline->config->logger, WR_LOG_ERROR,
               "worker %zu of the pipeline '%s' has been stuck for %.1f s, most likely in a callback", i + 1,
               pipeline->config->pipeline, (double)stuck_ms / 1000);
    }
}

static void end(wr_pipeline *pipeline) {
    wr_member *members_end = pipeline->members + pipeline->member_count;
    wr_writers_recall(&pipeline->chores);
    for (wr_member *member = pipeline->members; member < members_end; member++)
        if (member->has_thread) pthread_join(member->thread, NULL);
    bool is_drained;
    while (!(is_drained = wr_relay_is_drained(&pipeline->shared.outputs)) &&
           wr_steady_ms() < pipeline->stop.deadline_ms)
        poll(NULL, 0, BOUNDED_TICK_MS);
    pthread_mutex_lock(&pipeline->engine->lock);
    pipeline->is_relaying = !is_drained;
    wr_pipeline_note_leftovers(pipeline);
    wr_pipeline_note_end(pipeline);
    pthread_mutex_unlock(&pipeline->engine->lock);
    wr_writers_recall(&pipeline->flushes);
    wr_relay_remove(&pipeline->shared.outputs);
    for (wr_member *member = pipeline->members; member < members_end; member++)
        if (member->has_thread) wr_kafka_source_destroy(member->source);
}

void *wr_keep(void *argument) {
    wr_pipeline *pipeline = argument;
    pthread_setname_np(pthread_self(), "wr-keeper");
    wr_error error;
    wr_status status = pipeline->stop.deadline_ms ? WR_OK : start(pipeline, &error);
    if (status != WR_OK && !pipeline->stop.deadline_ms)
        wr_pipeline_fail(pipeline, status == WR_MISUSE || status == WR_NO_MEMORY ? status : WR_FAILED,
                         error.message);
    while (!pipeline->stop.deadline_ms) {
        watch_members(pipeline);
        wr_pipeline_judge(pipeline);
        wr_pipeline_do_chores(pipeline);
        wr_pipeline_watch_backlog(pipeline);
        wr_pipeline_rest(pipeline, pipeline->config->until_end ? BOUNDED_TICK_MS : TICK_MS);
    }
    end(pipeline);
    return NULL;
}
