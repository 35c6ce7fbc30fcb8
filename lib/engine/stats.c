/* A pipeline's statistics, from what its members last reported. */
#include "engine/internal.h"

#include "base/clock.h"

static void add_reports(const wr_pipeline *pipeline, wr_stats *out) {
    uint64_t recent_records = 0;
    for (size_t i = 0; i < pipeline->member_count; i++)
        recent_records += pipeline->members[i].report.recent_records;
    for (size_t i = 0; i < pipeline->member_count; i++) {
        const wr_report *report = &pipeline->members[i].report;
        const wr_stats *part = &report->stats;
#define ADD(name, help) out->name += part->name;
        WR_STATS_TOTALS(ADD)
        WR_STATS_LEVELS(ADD)
        if (part->longest_seal_us > out->longest_seal_us) out->longest_seal_us = part->longest_seal_us;
        if (part->overflow_updates) memcpy(out->overflow_key, part->overflow_key, sizeof out->overflow_key);
        for (size_t k = 0; k < WR_HOT_KEYS && part->hot_keys[k].share > 0; k++) {
            wr_hot_key key = part->hot_keys[k];
            key.share *= (double)report->recent_records / (double)recent_records;
            wr_hot_keys_add(out->hot_keys, key);
        }
    }
}

static void add_meters(const wr_pipeline *pipeline, wr_stats *out) {
    int64_t now_ms = wr_wall_ms();
    uint64_t busiest = 0, all = 0;
    out->lag_records = 0; /* the meters know more than the workers */
    for (size_t i = 0; i < wr_meter_count(pipeline); i++) {
        const wr_meter *meter = &wr_meters(pipeline)[i];
        if (!meter->owner) continue;
        wr_partition_stats partition = wr_meter_read(meter, now_ms);
        out->lag_records += partition.lag_records;
        if (partition.lag_ms > out->lag_ms) out->lag_ms = partition.lag_ms;
        all += meter->seen.recent_records;
        if (meter->seen.recent_records > busiest) busiest = meter->seen.recent_records;
    }
    if (all > 0) out->partition_skew = (double)busiest * (double)out->partitions / (double)all;
}

void wr_pipeline_read_stats(const wr_pipeline *pipeline, wr_stats *out) {
    *out = (wr_stats){.bounded_total = pipeline->bounded_total,
                      .bounded_done = pipeline->bounded_done,
                      .write_budget = (uint64_t)pipeline->shared.write_budget,
                      .alarm_is_raised = pipeline->alarm.is_raised,
                      .is_ready = !wr_pipeline_hindrance(pipeline)};
    add_reports(pipeline, out);
    add_meters(pipeline, out);
}

size_t wr_pipeline_read_meters(const wr_pipeline *pipeline, wr_partition_stats *out, size_t capacity) {
    size_t count = 0;
    int64_t now_ms = wr_wall_ms();
    for (size_t i = 0; i < wr_meter_count(pipeline); i++) {
        const wr_meter *meter = &wr_meters(pipeline)[i];
        if (meter->owner && count < capacity) out[count] = wr_meter_read(meter, now_ms);
        count += meter->owner != NULL;
    }
    return count;
}

void wr_pipeline_stats(wr_pipeline *pipeline, wr_stats *out) {
    pthread_mutex_lock(&pipeline->engine->lock);
    wr_pipeline_read_stats(pipeline, out);
    pthread_mutex_unlock(&pipeline->engine->lock);
}

size_t wr_pipeline_partition_stats(wr_pipeline *pipeline, wr_partition_stats *out, size_t capacity) {
    pthread_mutex_lock(&pipeline->engine->lock);
    size_t count = wr_pipeline_read_meters(pipeline, out, capacity);
    pthread_mutex_unlock(&pipeline->engine->lock);
    return count;
}
