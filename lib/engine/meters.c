/* Keeps a pipeline's meters up to date, and sounds its alarm. */
#include "engine/internal.h"

#include "base/clock.h"
#include "kafka/ends.h"

#include <inttypes.h>

/* An answer may come behind a fetch that waits half a second for records. */
enum { SOUND_EVERY_MS = 500, SOUNDING_TIMEOUT_MS = 1000 };

static size_t place_of(const wr_pipeline *pipeline, const char *topic, int32_t partition) {
    const wr_strings *topics = &pipeline->config->topics;
    size_t number = 0;
    while (topics->items[number] != topic) number++;
    return (size_t)partition * topics->count + number;
}

/* NULL when out of memory. */
static wr_meter *meter_of(wr_pipeline *pipeline, const wr_feed *feed) {
    size_t place = place_of(pipeline, feed->topic, feed->partition);
    wr_buffer *meters = &pipeline->meters;
    wr_buffer_truncate(meters, meters->size); /* forgets an earlier failure */
    while (place >= wr_meter_count(pipeline)) {
        wr_buffer_append(meters, &(wr_meter){0}, sizeof(wr_meter));
        if (meters->failed) return NULL;
    }
    return &wr_meters(pipeline)[place];
}

void wr_member_update_meters(wr_member *member) {
    wr_pipeline *pipeline = member->pipeline;
    const wr_worker *worker = &member->worker;
    int64_t now_ms = worker->crew.context.now_ms;
    for (size_t i = 0; i < wr_meter_count(pipeline); i++)
        if (wr_meters(pipeline)[i].owner == member) wr_meters(pipeline)[i].owner = NULL;
    for (size_t i = 0; i < worker->lane_count; i++) {
        const wr_lane *lane = worker->lanes[i];
        wr_meter *meter = lane->state == WR_LANE_VOIDED ? NULL : meter_of(pipeline, lane->feed);
        if (!meter) continue;
        if (meter->assigned_ms != lane->assigned_ms)
            *meter = (wr_meter){.assigned_ms = lane->assigned_ms, .first_offset = -1, .end_offset = -1};
        meter->owner = member;
        wr_meter_note_sighting(meter, wr_worker_sight(worker, lane), now_ms);
    }
}

/* Until a claim tells, reading is taken to start where the checkpoint stood when the pipeline started. */
static int64_t first_offset(const wr_pipeline *pipeline, const wr_log_range *range) {
    for (size_t i = 0; i < pipeline->partition_count; i++) {
        const wr_progress *stored = &pipeline->progress[i];
        if (stored->topic == range->topic && stored->partition == range->partition &&
            stored->next_offset >= 0)
            return stored->next_offset;
    }
    return range->low;
}

static bool lacks_first_offset(const wr_meter *meter) {
    return meter->first_offset < 0 && meter->seen.stored_offset < 0;
}

static void sound_logs(wr_pipeline *pipeline) {
    wr_buffer list = {0};
    const wr_member *asker = NULL;
    bool with_low = false;
    int64_t asked_ms = wr_wall_ms();
    pthread_mutex_lock(&pipeline->engine->lock);
    for (size_t i = 0; i < wr_meter_count(pipeline); i++) {
        const wr_meter *meter = &wr_meters(pipeline)[i];
        if (!meter->owner || (wr_meter_is_current(meter, asked_ms) && !meter->seen.blocked_since_ms))
            continue;
        wr_log_range range = {meter->seen.stats.topic, meter->seen.stats.partition, -1, -1};
        wr_buffer_append(&list, &range, sizeof range);
        with_low |= lacks_first_offset(meter);
        asker = meter->owner;
    }
    pthread_mutex_unlock(&pipeline->engine->lock);

    wr_log_range *ranges = (wr_log_range *)list.data;
    size_t count = list.size / sizeof *ranges;
    if (asker && count > 0)
        wr_kafka_source_ask_ends(asker->source, ranges, count, with_low, SOUNDING_TIMEOUT_MS);

    pthread_mutex_lock(&pipeline->engine->lock);
    for (size_t i = 0; i < count; i++) {
        wr_meter *meter = &wr_meters(pipeline)[place_of(pipeline, ranges[i].topic, ranges[i].partition)];
        if (lacks_first_offset(meter)) meter->first_offset = first_offset(pipeline, &ranges[i]);
        if (ranges[i].high >= 0) wr_meter_note_end(meter, ranges[i].high, asked_ms);
    }
    pthread_mutex_unlock(&pipeline->engine->lock);
    wr_buffer_free(&list);
}

/* In a rebalance, and until a new partition's offsets are known, a low lag proves nothing. */
static bool is_lag_complete(const wr_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->member_count; i++)
        if (!pipeline->members[i].report.has_joined) return false;
    for (size_t i = 0; i < wr_meter_count(pipeline); i++) {
        const wr_meter *meter = &wr_meters(pipeline)[i];
        if (meter->owner && !meter->seen.is_at_end && meter->end_offset < 0) return false;
    }
    return true;
}

static void judge_alarm(wr_pipeline *pipeline) {
    wr_engine *engine = pipeline->engine;
    wr_stats stats;
    wr_pipeline_stats(pipeline, &stats);
    pthread_mutex_lock(&engine->lock);
    bool has_turned = wr_alarm_judge(&pipeline->alarm, pipeline->config, stats.lag_records, stats.lag_ms,
                                     is_lag_complete(pipeline), wr_steady_ms());
    pthread_mutex_unlock(&engine->lock);
    if (!has_turned) return;
    wr_alarm alarm = {pipeline->config->pipeline, !stats.alarm_is_raised, stats.lag_records, stats.lag_ms};
    wr_log(&pipeline->config->logger, alarm.is_raised ? WR_LOG_WARNING : WR_LOG_INFO,
           "the pipeline '%s' %s: its backlog is %" PRIu64 " records and %.1f s", alarm.pipeline,
           alarm.is_raised ? "has fallen behind" : "has caught up", alarm.lag_records,
           (double)alarm.lag_ms / 1000);
    if (engine->on_alarm) engine->on_alarm(engine->alarm_user, pipeline, &alarm);
}

void wr_pipeline_watch_backlog(wr_pipeline *pipeline) {
    if (!pipeline->stop.deadline_ms && wr_steady_ms() >= pipeline->sounding_due_ms) {
        sound_logs(pipeline);
        pipeline->sounding_due_ms = wr_steady_ms() + SOUND_EVERY_MS;
    }
    bool has_alarm = pipeline->config->alarm_lag_records || pipeline->config->alarm_lag_ms;
    if (has_alarm && !pipeline->stop.deadline_ms) judge_alarm(pipeline);
}
