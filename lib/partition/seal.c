#include "partition/seal.h"

#include "base/error.h"
#include "partition/snapshot.h"

#include <math.h>

enum { HOUR_MS = 3600000 };

struct wr_saver {
    wr_buffer bytes;
};

wr_status wr_save(wr_saver *saver, const void *bytes, size_t size) {
    wr_buffer_append(&saver->bytes, bytes, size);
    return saver->bytes.failed ? WR_NO_MEMORY : WR_OK;
}

/* By event time, not the watermark, so that a replay forgets what the live run forgot. */
static wr_status sweep_levels(wr_partition *partition) {
    if (partition->levels.count == 0 || partition->newest_event_ms < partition->levels_swept_ms + HOUR_MS)
        return WR_OK;
    wr_series_map kept = {0};
    wr_map_cursor cursor = {0};
    for (const wr_entry *level; (level = wr_map_next(&partition->levels, &cursor));) {
        if (partition->newest_event_ms * WR_NS_PER_MS - level->cell.last_time_ns >= WR_LEVEL_LIFE_NS)
            continue;
        wr_entry *copy = wr_map_find_or_add(&kept, wr_entry_identity(level), partition->windows.seed);
        if (!copy) {
            wr_map_free(&kept);
            return WR_NO_MEMORY;
        }
        copy->cell = level->cell;
    }
    wr_map_free(&partition->levels);
    partition->levels = kept;
    partition->levels_swept_ms = partition->newest_event_ms;
    return WR_OK;
}

static wr_status take_snapshot(wr_partition *partition, bool spill, wr_buffer *snapshot) {
    const wr_context *context = partition->context;
    WR_TRY(wr_partition_settle(partition));
    if (partition->effects) WR_TRY(wr_effects_settle(partition->effects, context->outputs, context->seed));
    WR_TRY(wr_windows_close(&partition->windows, spill ? INT64_MAX : partition->position.watermark_ms,
                            context->now_ms + HOUR_MS));
    WR_TRY(sweep_levels(partition));
    wr_saver saver = {0};
    wr_status status = context->processor->save ? context->processor->save(&saver, partition->state) : WR_OK;
    if (saver.bytes.failed) status = WR_NO_MEMORY;
    if (status == WR_OK) status = wr_snapshot_write(snapshot, partition, wr_buffer_text(&saver.bytes));
    wr_buffer_free(&saver.bytes);
    return status;
}

static bool has_expired(const wr_context *context, const wr_window *window) {
    int64_t retention_ms = wr_config_retention_ms(context->config, window->size_ms);
    return retention_ms > 0 && wr_window_end_ms(window) <= context->now_ms - retention_ms;
}

static void expire(wr_context *context, wr_window *window) {
    wr_map_cursor cursor = {0};
    for (const wr_entry *entry; (entry = wr_map_next(&window->map, &cursor));)
        context->stats.expired_updates += (uint64_t)fmin(round(entry->cell.count), 0x1p53);
    wr_window_free_list(window);
}

static void take_windows(wr_partition *partition, wr_sealed *sealed) {
    wr_context *context = partition->context;
    for (wr_window *window = wr_windows_take_closed(&partition->windows), *next; window; window = next) {
        next = window->next;
        window->next = NULL;
        if (has_expired(context, window)) {
            expire(context, window);
            continue;
        }
        window->next = sealed->windows;
        sealed->windows = window;
        sealed->summary.windows++;
        sealed->summary.rows += window->map.count;
        sealed->bytes += wr_window_bytes(window) + window->map.count * WR_ORDERING_BYTES_PER_ROW;
    }
    for (const wr_window *window = sealed->windows; window && context->processor->window_closed;
         window = window->next)
        wr_window_visit_rows(window, context->processor->window_closed, partition->state);
}

static void take_effects(wr_partition *partition, wr_sealed *sealed) {
    sealed->batch.outputs = partition->context->outputs;
    if (!partition->effects) return;
    sealed->effects = partition->effects;
    partition->effects = NULL;
    sealed->bytes += wr_effects_bytes(sealed->effects);
    sealed->summary.rows += sealed->summary.keyed_rows = sealed->effects->rows.count;
    sealed->summary.messages = sealed->effects->messages.count;
}

wr_status wr_partition_seal(wr_partition *partition, bool spill, wr_sealed *out) {
    wr_context *context = partition->context;
    wr_buffer snapshot = {0};
    wr_status status = take_snapshot(partition, spill, &snapshot);
    if (status != WR_OK) {
        wr_buffer_free(&snapshot);
        wr_partition_count_bytes(partition);
        return wr_fail(&context->reason, status, "cannot save the state: %s", wr_status_text(status));
    }
    const wr_position *position = &partition->position;
    *out = (wr_sealed){
        .batch = {.position = *position, .snapshot = wr_buffer_text(&snapshot)},
        .summary = {partition->assignment, position->next_offset, position->watermark_ms,
                    .records = partition->unsealed_records, .dead_letters = partition->unsealed_letters},
        .bytes = snapshot.capacity + partition->letters.capacity +
                 partition->unsealed_letters * sizeof(wr_dead_letter),
        .snapshot = snapshot,
        .letters = partition->letters,
    };
    take_windows(partition, out);
    take_effects(partition, out);
    partition->letters = (wr_buffer){0};
    partition->unsealed_records = partition->unsealed_letters = 0;
    /* Spellings of the past give way to today's, in this partition and the worker's others. */
    if (partition->spellings.outgrown || context->spelling_bytes >= context->spelling_budget)
        wr_partition_forget_spellings(partition);
    wr_partition_count_bytes(partition);
    return WR_OK;
}

void wr_sealed_free(wr_sealed *sealed) {
    wr_window_free_list(sealed->windows);
    wr_buffer_free(&sealed->snapshot);
    wr_buffer_free(&sealed->letters);
    wr_effects_destroy(sealed->effects);
    wr_arena_free(&sealed->lists);
    *sealed = (wr_sealed){.batch.position = sealed->batch.position, .summary = sealed->summary};
}
