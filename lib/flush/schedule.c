/* When a lane seals a batch. */
#include "flush/lane.h"

#include "base/error.h"

/* Scattered event times open a window each, and finding one must stay quick. */
enum { MOST_OPEN_WINDOWS = 16384 };
/* An upsert is slow and a batch is never split, so an unbounded one could outlast every store_timeout. */
enum { MOST_KEYED_ROWS = 50000 };

bool wr_lane_is_dirty(const wr_lane *lane) {
    return lane->has_state && lane->partition.position.next_offset != lane->sealed.next_offset;
}

static bool must_spill_to_finish(const wr_lane *lane) {
    const wr_partition *partition = &lane->partition;
    return lane->state == WR_LANE_FINISHED &&
           (partition->windows.open_count > 0 || partition->windows.closed);
}

bool wr_lane_is_drained(const wr_lane *lane) {
    if (wr_lane_is_busy(lane)) return false;
    return !lane->crew->shared->may_commit || !(wr_lane_is_dirty(lane) || must_spill_to_finish(lane));
}

static size_t count_ended_rows(const wr_partition *partition) {
    size_t rows = 0;
    for (size_t i = 0; i < partition->windows.open_count; i++) {
        const wr_window *window = partition->windows.open[i];
        if (wr_window_end_ms(window) <= partition->position.watermark_ms) rows += window->map.count;
    }
    return rows;
}

/* Open windows are not rows yet. Windows change only as the stage is emptied into them, which is done
 * early when it could fill the batch. What finds no memory stays staged, for the next seal to report. */
bool wr_lane_note_fill(wr_lane *lane) {
    const wr_crew *crew = lane->crew;
    wr_partition *partition = &lane->partition;
    if (wr_partition_pending_rows(partition) >= MOST_KEYED_ROWS)
        return lane->is_full = crew->shared->may_commit;
    if (crew->allowance == 0) return lane->is_full = false;
    size_t other_rows = partition->unsealed_letters + wr_partition_pending_rows(partition);
    size_t staged = partition->staged.size / sizeof(wr_staged);
    if (staged > 0 && lane->has_state && lane->ended_rows + other_rows + staged >= crew->allowance)
        wr_partition_settle(partition);
    if (partition->staged.size <= lane->staged_before) lane->ended_rows = count_ended_rows(partition);
    lane->staged_before = partition->staged.size;
    return lane->is_full = lane->ended_rows + other_rows >= crew->allowance && crew->shared->may_commit;
}

static void seal(wr_lane *lane, bool spill) {
    wr_crew *crew = lane->crew;
    wr_stats *stats = &crew->context.stats;
    wr_sealed *sealed = &lane->job->sealed;
    int64_t started_us = crew->host.steady_us(crew->host.user);
    wr_status status = wr_partition_seal(&lane->partition, spill, sealed);
    if (status != WR_OK) {
        wr_lane_fail(lane, status);
        if (!wr_status_passes(status)) wr_lane_abandon_state(lane);
        return;
    }
    sealed->batch.sequence = ++lane->sequence;
    lane->sealed = sealed->batch.position;
    lane->job->kind = WR_JOB_COMMIT;
    lane->job_is_due = true;
    lane->batch_rows = sealed->summary.rows + sealed->summary.dead_letters + sealed->summary.messages;
    lane->queued_ms = crew->steady_ms;
    lane->sealed_records += sealed->summary.records;
    lane->wants_spill = lane->wants_touch = lane->is_full = false;
    lane->dirty_since_ms = 0;
    crew->sealed_bytes += lane->sealed_bytes = sealed->bytes;
    stats->spills += spill && lane->state != WR_LANE_FINISHED;
    uint64_t took_us = (uint64_t)(crew->host.steady_us(crew->host.user) - started_us);
    if (took_us > stats->longest_seal_us) stats->longest_seal_us = took_us;
}

static bool passed_window_end(wr_lane *lane) {
    const wr_context *context = &lane->crew->context;
    wr_position *position = &lane->partition.position;
    /* Only a clock that was wrong puts a watermark in the future. Left there, it would make all late. */
    if (position->watermark_ms > context->now_ms)
        position->watermark_ms = context->now_ms - context->config->grace_ms;
    if (lane->sealed.watermark_ms > position->watermark_ms)
        lane->sealed.watermark_ms = position->watermark_ms;
    int64_t size_ms = context->config->windows.ms[0];
    return position->watermark_ms / size_ms > lane->sealed.watermark_ms / size_ms;
}

static bool is_seal_due(wr_lane *lane) {
    const wr_crew *crew = lane->crew;
    const wr_windows *windows = &lane->partition.windows;
    bool dirty = wr_lane_is_dirty(lane);
    if (lane->wants_spill || lane->is_full || must_spill_to_finish(lane)) return true;
    if (dirty && (lane->leaving || lane->state != WR_LANE_RUNNING)) return true;
    if (dirty && crew->steady_ms - lane->dirty_since_ms >= crew->context.config->checkpoint_interval_ms)
        return true;
    if (lane->state == WR_LANE_STOPPED || !passed_window_end(lane)) return false;
    if (dirty || wr_windows_have_ended(windows, lane->partition.position.watermark_ms)) return true;
    if (crew->context.processor->in_transaction) return true; /* the hook is owed every window's end */
    lane->wants_touch = true;
    return false;
}

void wr_lane_seal_if_due(wr_lane *lane) {
    wr_crew *crew = lane->crew;
    wr_partition *partition = &lane->partition;
    if (!lane->has_state || crew->steady_ms < lane->processor_backoff.until_ms) return;
    if (partition->staged.size > 0) {
        wr_status status = wr_partition_settle(partition);
        if (status != WR_OK) {
            wr_lane_fail(lane, status);
            return;
        }
    }
    if (wr_lane_is_dirty(lane) && !lane->dirty_since_ms) lane->dirty_since_ms = crew->steady_ms;
    if (partition->windows.open_count > MOST_OPEN_WINDOWS) lane->wants_spill = true;
    wr_lane_note_fill(lane);
    if (wr_lane_is_busy(lane)) return;
    if (!crew->shared->may_commit) {
        if (partition->unsealed_records == 0 && lane->state != WR_LANE_STOPPED && passed_window_end(lane))
            lane->wants_touch = true;
        return;
    }
    if (!is_seal_due(lane)) return;

    /* A snapshot is a copy of the open windows. With no room for one, wait for other batches to leave,
     * and failing that spill, which copies nothing. */
    bool spill = lane->wants_spill || lane->state == WR_LANE_FINISHED;
    if (!spill &&
        wr_crew_bytes(crew) + wr_windows_bytes_after(&partition->windows, partition->position.watermark_ms) >
            crew->memory_share) {
        if (crew->sealed_bytes > 0 && !lane->leaving) return;
        spill = true;
    }
    seal(lane, spill);
}
