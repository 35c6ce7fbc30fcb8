/* Whether records can flow from Kafka to the store. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"

const char *wr_pipeline_hindrance(const wr_pipeline *pipeline) {
    if (pipeline->status != WR_OK) return "has failed";
    if (pipeline->has_ended || pipeline->stop.deadline_ms) return "is stopping";
    if (!pipeline->is_running) return "is starting";
    for (size_t i = 0; i < pipeline->member_count; i++) {
        const wr_member *member = &pipeline->members[i];
        if (wr_steady_ms() - member->stepped_ms >= pipeline->engine->config->stuck_after_ms)
            return "has a worker that is stuck";
        if (!member->report.has_joined) return "is waiting for its consumer group";
        if (member->report.stats.stopped_partitions) return "has a partition that an error has stopped";
    }
    for (size_t i = 0; i < wr_meter_count(pipeline); i++) {
        const wr_meter *meter = &wr_meters(pipeline)[i];
        if (meter->owner && meter->seen.blocked_since_ms) return "cannot write to its store";
    }
    return NULL;
}

static wr_status check_ready(const wr_engine *engine, wr_error *why) {
    if (!engine->has_started) return wr_fail(why, WR_RETRY, "the engine has not been started");
    if (engine->stop.deadline_ms) return wr_fail(why, WR_RETRY, "the engine is stopping");
    wr_status status = WR_OK;
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next) {
        const char *hindrance = wr_pipeline_hindrance(pipeline);
        if (!hindrance) return WR_OK;
        status = wr_fail(why, WR_RETRY, "the pipeline '%s' %s", pipeline->config->pipeline, hindrance);
    }
    return status;
}

wr_status wr_engine_check_ready(wr_engine *engine, wr_error *why) {
    pthread_mutex_lock(&engine->lock);
    wr_status status = check_ready(engine, why);
    pthread_mutex_unlock(&engine->lock);
    return status;
}
