#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "engine/stores.h"

#include <poll.h>
#include <sys/eventfd.h>

enum { BOUNDED_TICK_MS = 5, TICK_MS = 100 };

/* What librdkafka holds for one consumer: its queue, the part being served, and a fetch on its way. */
#define PREFETCH_BYTES ((size_t)12 << 20)

static size_t memory_share(const wr_engine *engine) {
    size_t members = 0;
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        members += pipeline->member_count;
    size_t share = (size_t)engine->config->memory_bytes / (members ? members : 1);
    return share - (share / 2 < PREFETCH_BYTES ? share / 2 : PREFETCH_BYTES);
}

static wr_status start(wr_engine *engine, wr_store **store, wr_error *error) {
    WR_TRY(wr_store_open(store, engine->config, engine->stop_fd, error));
    for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        WR_TRY(wr_pipeline_survey(pipeline, *store, error));
    WR_TRY(wr_writers_start(engine, error));
    for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        for (size_t i = 0; i < pipeline->member_count; i++)
            WR_TRY(wr_member_start(&pipeline->members[i], memory_share(engine), error));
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

static void maintain(wr_pipeline *pipeline, wr_store *store) {
    int64_t started_ms = wr_steady_ms();
    if (started_ms < pipeline->maintenance_due_ms) return;
    bool more = false;
    wr_error error;
    wr_status status = store->ops->maintain(store, pipeline->config, wr_wall_ms(), &more, &error);
    if (status != WR_OK && !pipeline->engine->stop_deadline_ms)
        wr_log(&pipeline->config->logger, WR_LOG_WARNING, "upkeep failed, and will be tried again: %s",
               error.message);
    /* With more to do it rests as long as it worked, so that flushes keep most of the database. */
    int64_t now_ms = wr_steady_ms();
    pipeline->maintenance_due_ms =
        now_ms + (status == WR_OK && more ? now_ms - started_ms : pipeline->config->maintenance_interval_ms);
}

static void run(wr_engine *engine, wr_store *store) {
    int tick_ms = 0;
    while (poll(&(struct pollfd){.fd = engine->stop_fd, .events = POLLIN}, 1, tick_ms) <= 0) {
        bool all_finished = true;
        uint64_t lost_before = store->connections_lost;
        tick_ms = TICK_MS;
        for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next) {
            watch_members(pipeline);
            wr_pipeline_judge(pipeline, store);
            if (!pipeline->has_finished) maintain(pipeline, store);
            all_finished &= pipeline->has_finished;
            if (pipeline->config->until_end && !pipeline->has_finished) tick_ms = BOUNDED_TICK_MS;
        }
        engine->store_connections_lost += store->connections_lost - lost_before;
        if (all_finished) wr_engine_stop(engine, (int)engine->config->stop_timeout_ms);
    }
}

static void await_members(wr_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        for (size_t i = 0; i < pipeline->member_count; i++) wr_member_wake(&pipeline->members[i]);
    for (wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        for (size_t i = 0; i < pipeline->member_count; i++)
            while (pipeline->members[i].has_thread && !pipeline->members[i].report.has_ended)
                pthread_cond_wait(&engine->members_changed, &engine->lock);
    pthread_mutex_unlock(&engine->lock);
}

void *wr_supervise(void *argument) {
    wr_engine *engine = argument;
    pthread_setname_np(pthread_self(), "wr-supervisor");
    wr_store *store = NULL;
    wr_error error;
    wr_status status = start(engine, &store, &error);
    if (status == WR_OK)
        run(engine, store);
    else if (!engine->stop_deadline_ms)
        wr_engine_fail(engine, status == WR_MISUSE || status == WR_NO_MEMORY ? status : WR_FAILED,
                       error.message);
    if (store) store->ops->destroy(store);
    await_members(engine); /* wr_engine_wait keeps the deadline, should one be stuck */
    eventfd_write(engine->ended_fd, 1);
    wr_writers_end(engine);
    return NULL;
}
