/* What a worker tells of itself and of its lanes. */
#include "engine/worker.h"

wr_sighting wr_worker_sight(const wr_worker *worker, const wr_lane *lane) {
    const wr_crew *crew = &worker->crew;
    const wr_position *position = &lane->partition.position;
    bool is_unread = !lane->is_reading || worker->is_paused;
    return (wr_sighting){
        .stats = {.topic = lane->feed->topic,
                  .partition = lane->feed->partition,
                  .records = lane->sealed_records + lane->partition.unsealed_records,
                  .next_offset = position->next_offset,
                  .end_offset = lane->at_end ? position->next_offset
                                             : crew->source->ops->known_end(crew->source, lane->feed),
                  .watermark_ms = position->watermark_ms,
                  .last_flush_ms = lane->last_flush_ms,
                  .is_paused = lane->state == WR_LANE_RUNNING && !lane->leaving && is_unread,
                  .is_stopped = lane->state == WR_LANE_STOPPED},
        .is_at_end = lane->at_end && crew->steady_ms >= worker->distrust_until_ms,
        .stored_offset = lane->stored_offset,
        .blocked_since_ms =
            wr_lane_is_blocked(lane) ? crew->context.now_ms - (crew->steady_ms - lane->first_sent_ms) : 0,
        .last_record_ms = lane->last_record_ms,
        .recent_records = lane->recent_records,
    };
}

bool wr_worker_is_idle(const wr_worker *worker) {
    for (size_t i = 0; i < worker->lane_count; i++) {
        const wr_lane *lane = worker->lanes[i];
        if (!lane->at_end || !wr_lane_is_drained(lane) || lane->partition.windows.open_count > 0)
            return false;
    }
    return worker->has_joined && !worker->is_stopping;
}

void wr_worker_stats(wr_worker *worker, wr_stats *out) {
    *out = worker->crew.context.stats;
    out->memory_bytes = wr_crew_bytes(&worker->crew);
    out->memory_share = worker->crew.memory_share;
    wr_traffic_name_hottest(&worker->traffic, out->hot_keys);
    for (size_t i = 0; i < worker->lane_count; i++) {
        const wr_lane *lane = worker->lanes[i];
        const wr_windows *windows = &lane->partition.windows;
        out->partitions += lane->state != WR_LANE_VOIDED;
        out->stopped_partitions += lane->state == WR_LANE_STOPPED;
        for (size_t j = 0; j < windows->open_count; j++) out->series += windows->open[j]->map.count;
        wr_partition_stats seen = wr_worker_sight(worker, lane).stats;
        if (seen.next_offset >= 0 && seen.end_offset > seen.next_offset)
            out->lag_records += (uint64_t)(seen.end_offset - seen.next_offset);
    }
}
