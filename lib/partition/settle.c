/* Moves staged updates into the finest windows, a group at a time so that cache misses overlap. */
#include "partition/partition.h"

#include "base/error.h"

enum { GROUP = 64, KEPT_STAGE_BYTES = 64 * 1024 };

typedef struct lookup {
    wr_window *window;
    wr_entry *entry; /* NULL unless a remembered series knew it */
    wr_entry *guess;
    uint32_t hash;
} lookup;

/* What a group needs beyond adding to entries that are known. */
typedef struct needs {
    bool entries, sketches;
} needs;

/* Returns for how many of the updates it found a window. */
__attribute__((flatten)) static size_t start_lookups(wr_partition *partition, const wr_staged *updates,
                                                     size_t count, lookup *lookups, needs *group) {
    wr_windows *windows = &partition->windows;
    wr_window *window = NULL;
    int64_t start_ns = 0, end_ns = 0;
    for (size_t i = 0; i < count; i++) {
        const wr_staged *update = &updates[i];
        if (!window || update->sample.time_ns < start_ns || update->sample.time_ns >= end_ns) {
            if (!(window =
                      wr_windows_at(windows, windows->sizes.ms[0], update->sample.time_ns / WR_NS_PER_MS)))
                return i;
            start_ns = window->start_ms * WR_NS_PER_MS;
            end_ns = (wr_window_end_ms(window) < WR_LATEST_MS ? wr_window_end_ms(window) : WR_LATEST_MS) *
                     WR_NS_PER_MS;
        }
        lookups[i].window = window;
        group->sketches |= wr_kind_has_sketch(update->kind);
        if (update->spelt && update->spelt->window_serial == window->serial) {
            lookups[i].entry = update->spelt->entry;
            __builtin_prefetch(lookups[i].entry);
            __builtin_prefetch(&lookups[i].entry->cell.last_offset);
        } else {
            group->entries = true;
            lookups[i].entry = NULL;
            lookups[i].hash = (uint32_t)wr_text_hash(wr_staged_identity(partition, update), windows->seed);
            wr_map_prefetch_slot(&window->map, lookups[i].hash);
        }
    }
    return count;
}

static void raise_watermark(wr_partition *partition, int64_t time_ms) {
    int64_t watermark_ms = time_ms - partition->context->config->grace_ms;
    if (watermark_ms > partition->position.watermark_ms) partition->position.watermark_ms = watermark_ms;
}

static void note_overflow(wr_stats *stats, wr_text identity) {
    wr_text key = wr_str(identity.data + 1);
    if (key.size >= sizeof stats->overflow_key)
        key.size = wr_text_storable_size(wr_span(key.data, sizeof stats->overflow_key - 1));
    memcpy(stats->overflow_key, key.data, key.size);
    stats->overflow_key[key.size] = '\0';
    stats->overflow_updates++;
}

static inline wr_entry *finish_lookup(wr_partition *partition, const wr_staged *update, const lookup *found) {
    wr_text identity = wr_staged_identity(partition, update);
    wr_entry *entry = found->guess && wr_text_equal(wr_entry_identity(found->guess), identity)
                          ? found->guess
                          : wr_map_find(&found->window->map, identity, found->hash);
    if (!entry) {
        if (!(entry = wr_windows_admit(&partition->windows, found->window, identity, found->hash)))
            return NULL;
        if (partition->windows.max_series_per_key && !wr_text_equal(wr_entry_identity(entry), identity)) {
            note_overflow(&partition->context->stats, identity);
            return entry;
        }
    }
    if (update->spelt) {
        update->spelt->window_serial = found->window->serial;
        update->spelt->entry = entry;
    }
    return entry;
}

/* Turns a change into the value that it leads to. Adding that to a gauge's cell cannot fail. */
static wr_status apply_level(wr_partition *partition, wr_staged *update) {
    wr_entry *entry = wr_map_find_or_add(&partition->levels, wr_staged_identity(partition, update),
                                         partition->windows.seed);
    if (!entry) return WR_NO_MEMORY;
    wr_cell *level = &entry->cell;
    wr_sample *sample = &update->sample;
    if (update->level == WR_LEVEL_CHANGE && sample->time_ns - level->last_time_ns < WR_LEVEL_LIFE_NS)
        wr_sample_set_real(sample, level->last + sample->value, 1);
    level->count = 1;
    level->last = sample->value;
    if (sample->time_ns > level->last_time_ns) level->last_time_ns = sample->time_ns;
    return WR_OK;
}

/* Returns for how many of the updates it found an entry. */
static size_t finish_lookups(wr_partition *partition, const wr_staged *updates, size_t count,
                             lookup *lookups) {
    for (lookup *one = lookups; one < lookups + count; one++) {
        if (one->entry || !(one->guess = wr_map_guess(&one->window->map, one->hash))) continue;
        for (size_t line = 0; line < 3; line++) __builtin_prefetch((const char *)one->guess + line * 64);
    }
    for (size_t i = 0; i < count; i++)
        if (!lookups[i].entry && !(lookups[i].entry = finish_lookup(partition, &updates[i], &lookups[i])))
            return i;
    return count;
}

__attribute__((always_inline)) static inline void prefetch_sketches(const wr_staged *updates, size_t count,
                                                                    const lookup *lookups) {
    for (size_t i = 0; i < count; i++)
        if (wr_kind_has_sketch(updates[i].kind)) __builtin_prefetch(lookups[i].entry->cell.sketch);
    for (size_t i = 0; i < count; i++)
        if (updates[i].kind == WR_HISTOGRAM)
            wr_histogram_prefetch(lookups[i].entry->cell.sketch, updates[i].sample.value);
        else if (updates[i].kind == WR_DISTINCT)
            wr_distinct_prefetch(lookups[i].entry->cell.sketch, updates[i].sample.member_hash);
}

/* Returns how many of the updates it applied. */
static size_t settle_group(wr_partition *partition, wr_staged *updates, size_t count) {
    wr_context *context = partition->context;
    lookup lookups[GROUP];
    needs group = {0};
    count = start_lookups(partition, updates, count, lookups, &group);
    if (group.entries) count = finish_lookups(partition, updates, count, lookups);
    if (group.sketches) prefetch_sketches(updates, count, lookups);

    int64_t now_ns = (context->now_ms < WR_LATEST_MS ? context->now_ms + 1 : WR_LATEST_MS) * WR_NS_PER_MS,
            newest_ns = 0;
    size_t done = 0, late = 0;
    for (; done < count; done++) {
        wr_staged *update = &updates[done];
        wr_window *window = lookups[done].window;
        wr_entry *entry = lookups[done].entry;
        if (update->level != WR_LEVEL_NONE && apply_level(partition, update) != WR_OK) break;
        size_t gained = 0;
        if (wr_cell_add(&entry->cell, update->kind, &update->sample, &gained) != WR_OK) break;
        if (gained) window->map.bytes += gained, partition->windows.bytes += gained;
        late += wr_window_end_ms(window) <= partition->position.watermark_ms;
        if (update->sample.time_ns > newest_ns && update->sample.time_ns < now_ns)
            newest_ns = update->sample.time_ns;
    }
    context->stats.updates += done;
    context->stats.late_updates += late;
    if (newest_ns / WR_NS_PER_MS > partition->newest_event_ms) {
        partition->newest_event_ms = newest_ns / WR_NS_PER_MS;
        raise_watermark(partition, partition->newest_event_ms);
    }
    return done;
}

static void empty_stage_buffer(wr_buffer *buffer) {
    if (buffer->capacity > KEPT_STAGE_BYTES && buffer->size < buffer->capacity / 4) wr_buffer_free(buffer);
    wr_buffer_truncate(buffer, 0);
}

wr_status wr_partition_settle(wr_partition *partition) {
    wr_status status = WR_OK;
    while (status == WR_OK && partition->settled < partition->staged.size) {
        size_t left = (partition->staged.size - partition->settled) / sizeof(wr_staged);
        size_t count = left < GROUP ? left : GROUP;
        size_t done =
            settle_group(partition, (wr_staged *)(partition->staged.data + partition->settled), count);
        partition->settled += done * sizeof(wr_staged);
        if (done < count) status = wr_fail_no_memory(&partition->context->reason);
    }
    if (status == WR_OK) {
        partition->settled = 0;
        empty_stage_buffer(&partition->staged);
        empty_stage_buffer(&partition->identities);
        if (partition->spellings.is_off && partition->spellings.buckets) {
            wr_partition_forget_spellings(partition);
            partition->spellings.is_off = partition->spellings.outgrown = true;
        }
    }
    wr_partition_count_bytes(partition);
    return status;
}

void wr_partition_catch_up(wr_partition *partition, int64_t wall_ms) {
    /* What is staged came in time. If it finds no memory now, it only counts as late. */
    if (partition->staged.size > 0) wr_partition_settle(partition);
    raise_watermark(partition, wall_ms);
}
