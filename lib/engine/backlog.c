#include "engine/backlog.h"

enum { STALE_AFTER_MS = 1000 };

static int64_t later(int64_t one, int64_t other) {
    return one > other ? one : other;
}

bool wr_meter_is_current(const wr_meter *meter, int64_t now_ms) {
    return meter->seen.is_at_end && now_ms - meter->seen_ms < STALE_AFTER_MS;
}

static bool has_read_to(const wr_meter *meter, int64_t offset) {
    return offset <= later(meter->seen.stats.next_offset, meter->first_offset);
}

/* A busy partition is never seen at its end, and its timestamps may be old. Its marks show that it keeps up.
 */
void wr_meter_note_sighting(wr_meter *meter, wr_sighting seen, int64_t now_ms) {
    meter->seen = seen;
    meter->seen_ms = now_ms;
    if (has_read_to(meter, meter->mark_offset))
        meter->caught_up_ms = later(meter->caught_up_ms, meter->mark_ms);
    if (seen.is_at_end) meter->caught_up_ms = now_ms;
}

void wr_meter_note_end(wr_meter *meter, int64_t end_offset, int64_t asked_ms) {
    meter->end_offset = end_offset;
    if (has_read_to(meter, end_offset)) meter->caught_up_ms = later(meter->caught_up_ms, asked_ms);
    if (meter->mark_ms > meter->caught_up_ms) return;
    meter->mark_offset = end_offset;
    meter->mark_ms = asked_ms;
}

/* The next record came no sooner than the one before it, nor than the last moment with nothing to read. */
static int64_t waiting_since_ms(const wr_meter *meter) {
    int64_t since_ms = later(meter->seen.last_record_ms, meter->caught_up_ms);
    int64_t blocked_ms = meter->seen.blocked_since_ms;
    if (!since_ms) since_ms = meter->assigned_ms;
    return blocked_ms && blocked_ms < since_ms ? blocked_ms : since_ms;
}

wr_partition_stats wr_meter_read(const wr_meter *meter, int64_t now_ms) {
    const wr_sighting *seen = &meter->seen;
    wr_partition_stats stats = seen->stats;
    if (wr_meter_is_current(meter, now_ms))
        stats.end_offset = stats.next_offset;
    else if ((stats.end_offset = later(stats.end_offset, meter->end_offset)) >= 0)
        stats.end_offset = later(stats.end_offset, stats.next_offset);
    int64_t done_offset = seen->blocked_since_ms ? seen->stored_offset : stats.next_offset;
    if (done_offset < 0) done_offset = meter->first_offset;
    if (done_offset < 0 || stats.end_offset <= done_offset) return stats;
    stats.lag_records = (uint64_t)(stats.end_offset - done_offset);
    stats.lag_ms = (uint64_t)later(now_ms - waiting_since_ms(meter), 0);
    return stats;
}

static bool reaches(uint64_t value, int64_t threshold) {
    return threshold > 0 && value >= (uint64_t)threshold;
}

bool wr_alarm_judge(wr_alarm_state *state, const wr_config *config, uint64_t lag_records, uint64_t lag_ms,
                    bool is_complete, int64_t steady_ms) {
    uint64_t scale = state->is_raised ? 2 : 1;
    bool is_high = reaches(lag_records * scale, config->alarm_lag_records) ||
                   reaches(lag_ms * scale, config->alarm_lag_ms);
    if (state->is_raised ? is_high || !is_complete : !is_high) {
        state->turning_since_ms = 0;
        return false;
    }
    if (!state->turning_since_ms) state->turning_since_ms = steady_ms;
    if (steady_ms - state->turning_since_ms < (state->is_raised ? WR_CLEAR_AFTER_MS : WR_RAISE_AFTER_MS))
        return false;
    *state = (wr_alarm_state){.is_raised = !state->is_raised};
    return true;
}
