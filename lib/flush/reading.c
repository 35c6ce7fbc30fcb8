/* Reading always starts at the last record applied, and checks that it is still the same one. That
 * shows a topic that was made again or truncated, on any version of librdkafka. */
#include "flush/lane.h"

#include <inttypes.h>

#define WAY_OUT "`windrow-admin resume --partition %d` shows the choices and goes on, keeping what is stored"

void wr_lane_start_reading(wr_lane *lane) {
    const wr_position *position = &lane->partition.position;
    bool can_verify = position->last_offset >= 0 && !lane->last_record_is_gone;
    lane->is_reading = true;
    lane->is_verified = false;
    lane->crew->source->ops->start(lane->crew->source, lane->feed,
                                   can_verify ? position->last_offset : position->next_offset);
}

void wr_lane_stop_reading(wr_lane *lane) {
    if (lane->is_reading) lane->crew->source->ops->stop(lane->crew->source, lane->feed);
    lane->is_reading = lane->at_end = lane->is_verified = false;
}

void wr_lane_interrupt(wr_lane *lane) {
    wr_lane_stop_reading(lane);
    wr_backoff_fail(&lane->processor_backoff, lane->crew->steady_ms);
}

static void stop_for_short_log(wr_lane *lane, int64_t end) {
    wr_lane_stop(lane,
                 "the checkpoint is at offset %" PRId64 " but the log ends at %" PRId64
                 ": the topic was made again or truncated. " WAY_OUT,
                 lane->partition.position.next_offset, end, lane->feed->partition);
}

/* Every offset below this one is applied, or holds no record. */
static inline void pass_to(wr_lane *lane, int64_t next_offset) {
    wr_position *position = &lane->partition.position;
    if (next_offset > position->next_offset) position->next_offset = next_offset;
    if (!lane->goal || position->next_offset < lane->goal->end) return;
    wr_lane_stop_reading(lane);
    lane->state = WR_LANE_FINISHED;
    wr_partition_catch_up(&lane->partition, lane->crew->shared->goals_noted_ms);
}

static void read_applied_record(wr_lane *lane, const wr_record *record) {
    const wr_position *position = &lane->partition.position;
    if (record->offset < position->last_offset) return;
    if (record->offset > position->last_offset || wr_fingerprint(record) != position->last_fingerprint) {
        wr_lane_stop(
            lane,
            "offset %" PRId64
            " holds another record than when it was read: the topic was made again or truncated. " WAY_OUT,
            record->offset, lane->feed->partition);
        return;
    }
    lane->is_verified = true;
    pass_to(lane, position->next_offset);
}

void wr_lane_read(wr_lane *lane, const wr_record *record) {
    lane->at_end = false;
    if (record->offset < lane->partition.position.next_offset) {
        read_applied_record(lane, record);
        return;
    }
    lane->is_verified = true; /* if the last record never came, compaction removed it */
    if (lane->goal && record->offset >= lane->goal->end) {
        pass_to(lane, lane->goal->end);
        return;
    }
    wr_status status = wr_partition_apply(&lane->partition, record);
    if (status != WR_OK) {
        wr_lane_fail(lane, status);
        return;
    }
    lane->processor_backoff.failures = 0;
    lane->last_record_is_gone = false;
    if (lane->goal) pass_to(lane, record->offset + 1);
}

void wr_lane_reach_end(wr_lane *lane, int64_t next_offset) {
    if (next_offset < lane->partition.position.next_offset) {
        if (lane->is_verified && next_offset <= lane->partition.position.last_offset)
            wr_lane_interrupt(lane);
        else
            stop_for_short_log(lane, next_offset);
        return;
    }
    lane->is_verified = lane->at_end = true;
    lane->processor_backoff.failures = 0;
    pass_to(lane, next_offset);
}

void wr_lane_out_of_range(wr_lane *lane, int64_t low, int64_t high) {
    const wr_position *position = &lane->partition.position;
    if (position->next_offset > high) {
        stop_for_short_log(lane, high);
    } else if (position->next_offset >= 0 && position->next_offset < low) {
        wr_lane_stop(lane,
                     "%" PRId64 " offsets, %" PRId64 " to %" PRId64
                     ", are missing: Kafka deleted them before they were read. " WAY_OUT,
                     low - position->next_offset, position->next_offset, low - 1, lane->feed->partition);
    } else {
        lane->last_record_is_gone = position->last_offset < low;
        wr_lane_interrupt(lane);
    }
}
