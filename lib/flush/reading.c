/* Reading always starts at the last record applied, and checks that it is still the same one. That
 * shows a topic that was made again or truncated, on any version of librdkafka.
 *
 * A record that misses in a cache is held, with all that follow it. The position stays before them, so they
 * can be dropped at any moment, to be read again. */
#include "flush/lane.h"

#include "base/error.h"
#include "flush/headers.h"

#include <inttypes.h>

#define WAY_OUT "`windrow-admin resume --partition %d` shows the choices and goes on, keeping what is stored"

enum {
    LEAST_HOLDING_BYTES = 256 * 1024,
    RETRY_HELD_MS = 250,
    LOOK_AHEAD_RECORDS = 4096,
    RESUMED_PER_TEND = 1024,
    RESUMED_PER_ARRIVAL = 16,
};

void wr_lane_start_reading(wr_lane *lane) {
    if (wr_holding_has_records(&lane->holding)) return;
    const wr_position *position = &lane->partition.position;
    bool can_verify = position->last_offset >= 0 && !lane->last_record_is_gone;
    lane->is_reading = true;
    lane->is_verified = false;
    lane->crew->source->ops->start(lane->crew->source, lane->feed,
                                   can_verify ? position->last_offset : position->next_offset);
}

static void pause_reading(wr_lane *lane) {
    if (lane->is_reading) lane->crew->source->ops->stop(lane->crew->source, lane->feed);
    lane->is_reading = lane->at_end = lane->is_verified = false;
}

static void drop_held_records(wr_lane *lane) {
    wr_holding *holding = &lane->holding;
    lane->crew->context.open_bytes -= holding->records.capacity;
    wr_buffer_free(&holding->records);
    holding->first = 0;
    holding->end_of_log = 0;
}

void wr_lane_stop_reading(wr_lane *lane) {
    pause_reading(lane);
    drop_held_records(lane);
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

/* True if the record must wait for a load, and come again. */
static inline bool must_wait(wr_lane *lane, const wr_record *record) {
    lane->at_end = false;
    if (record->offset < lane->partition.position.next_offset) {
        read_applied_record(lane, record);
        return false;
    }
    lane->is_verified = true; /* if the last record never came, compaction removed it */
    if (lane->goal && record->offset >= lane->goal->end) {
        pass_to(lane, lane->goal->end);
        return false;
    }
    wr_status status = wr_partition_apply(&lane->partition, record);
    for (wr_lender *lender; (lender = lane->holding.lenders);) {
        lane->holding.lenders = lender->next;
        lender->take_back(lender, status != WR_OK);
    }
    if (status != WR_OK) {
        bool awaits_load = lane->partition.awaits_load;
        lane->partition.awaits_load = false;
        if (awaits_load)
            lane->holding.retry_ms = lane->crew->steady_ms + RETRY_HELD_MS;
        else
            wr_lane_fail(lane, status);
        return awaits_load;
    }
    lane->processor_backoff.failures = 0;
    lane->last_record_is_gone = false;
    if (lane->goal) pass_to(lane, record->offset + 1);
    return false;
}

static bool has_room_to_hold(const wr_lane *lane) {
    const wr_crew *crew = lane->crew;
    size_t bytes = lane->holding.records.size - lane->holding.first;
    size_t share = crew->memory_share / 8 / (size_t)lane->feed->topic_partitions;
    return bytes < share || (bytes < LEAST_HOLDING_BYTES && wr_crew_bytes(crew) < crew->memory_share / 2);
}

static void hold(wr_lane *lane, const wr_record *record) {
    wr_holding *holding = &lane->holding;
    wr_context *context = &lane->crew->context;
    size_t capacity = holding->records.capacity;
    bool is_held = wr_holding_push(holding, lane->crew->source, record);
    context->open_bytes += holding->records.capacity - capacity;
    if (!is_held) {
        wr_lane_fail(lane, wr_fail_no_memory(&context->reason));
        return;
    }
    if (lane->goal && record->offset >= lane->goal->end) {
        pause_reading(lane);
        return;
    }
    holding->awaited->look_ahead(holding->awaited, record);
    if (!has_room_to_hold(lane)) pause_reading(lane);
}

/* They were looked at as they came, but perhaps for another cache, or for a load that failed. */
static void look_ahead(wr_holding *holding, size_t place) {
    for (int i = 0; i < LOOK_AHEAD_RECORDS && place < holding->records.size; i++) {
        wr_record record = wr_holding_next(holding, &place).record;
        holding->awaited->look_ahead(holding->awaited, &record);
    }
}

/* The source has moved on, so the processor must find the record's headers in the copy. */
static bool must_wait_longer(wr_lane *lane, wr_held_record held) {
    wr_context *context = &lane->crew->context;
    context->find_header = wr_headers_find;
    context->header_source = &held.headers;
    bool waits = must_wait(lane, &held.record);
    context->find_header = lane->crew->source->find_header;
    context->header_source = lane->crew->source;
    return waits;
}

static void apply_held_records(wr_lane *lane, int most) {
    wr_holding *holding = &lane->holding;
    holding->is_ready = false; /* before the lookups, or the end of a load could go unnoticed */
    while (holding->first < holding->records.size) {
        if (most-- == 0 || lane->is_full) {
            holding->is_ready = true;
            return;
        }
        size_t place = holding->first;
        if (must_wait_longer(lane, wr_holding_next(holding, &place))) {
            look_ahead(holding, place);
            return;
        }
        if (!wr_holding_has_records(holding)) return; /* reading has stopped */
        holding->first = place;
        if (lane->crew->allowance > 0) wr_lane_note_fill(lane);
    }
    int64_t end_of_log = holding->end_of_log;
    drop_held_records(lane);
    if (end_of_log && lane->is_reading) wr_lane_reach_end(lane, end_of_log);
}

bool wr_lane_can_resume(const wr_lane *lane) {
    const wr_crew *crew = lane->crew;
    const wr_holding *holding = &lane->holding;
    return wr_holding_has_records(holding) && !lane->leaving && !lane->is_full &&
           (holding->is_ready || crew->steady_ms >= holding->retry_ms) &&
           (wr_crew_bytes(crew) <= crew->memory_share || crew->sealed_bytes == 0);
}

void wr_lane_resume(wr_lane *lane) {
    if (wr_lane_can_resume(lane)) apply_held_records(lane, RESUMED_PER_TEND);
}

static void read_behind_held_records(wr_lane *lane, const wr_record *record) {
    if (record->offset < lane->holding.next_offset) {
        wr_lane_interrupt(lane); /* the log went back, so what is held may be gone from it */
        return;
    }
    hold(lane, record);
    if (lane->holding.is_ready) apply_held_records(lane, RESUMED_PER_ARRIVAL);
}

void wr_lane_read(wr_lane *lane, const wr_record *record) {
    if (wr_holding_has_records(&lane->holding))
        read_behind_held_records(lane, record);
    else if (must_wait(lane, record))
        hold(lane, record);
}

void wr_lane_reach_end(wr_lane *lane, int64_t next_offset) {
    if (wr_holding_has_records(&lane->holding)) {
        lane->holding.end_of_log = next_offset;
        if (next_offset < lane->holding.next_offset) wr_lane_interrupt(lane);
        return;
    }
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
    if (wr_holding_has_records(&lane->holding)) {
        /* The position is not yet the one to judge by. The source will say so again. */
        if (lane->holding.next_offset > high)
            wr_lane_interrupt(lane);
        else
            pause_reading(lane);
    } else if (position->next_offset > high) {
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
