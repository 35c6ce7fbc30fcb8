#include "partition/windows.h"

#include "base/error.h"

#include <math.h>
#include <stdlib.h>

/* The overflow series' only tag, as it stands in an identity. */
static const char overflow_tag[] = "windrow_overflow\0true";

static size_t place_of(const wr_windows *windows, int64_t size_ms, int64_t start_ms) {
    size_t low = 0, high = windows->open_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const wr_window *window = windows->open[middle];
        if (window->size_ms < size_ms || (window->size_ms == size_ms && window->start_ms < start_ms))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

wr_window *wr_windows_at(wr_windows *windows, int64_t size_ms, int64_t time_ms) {
    int64_t start_ms = time_ms - time_ms % size_ms;
    size_t place = place_of(windows, size_ms, start_ms);
    if (place < windows->open_count && windows->open[place]->size_ms == size_ms &&
        windows->open[place]->start_ms == start_ms)
        return windows->open[place];

    if (windows->open_count == windows->open_capacity) {
        size_t capacity = windows->open_capacity * 2 + 4;
        wr_window **open = realloc(windows->open, capacity * sizeof(wr_window *));
        if (!open) return NULL;
        windows->open = open;
        windows->open_capacity = capacity;
    }
    wr_window *window = malloc(sizeof *window);
    if (!window) return NULL;
    *window = (wr_window){.start_ms = start_ms, .size_ms = size_ms, .serial = ++windows->serials};
    memmove(windows->open + place + 1, windows->open + place,
            (windows->open_count++ - place) * sizeof(wr_window *));
    windows->bytes += sizeof *window;
    return windows->open[place] = window;
}

static wr_entry *admit_under_cap(wr_windows *windows, wr_window *window, wr_text identity, uint32_t hash) {
    char shortened[3 + WR_MAX_KEY_BYTES + WR_MAX_NAME_BYTES + sizeof overflow_tag];
    size_t through_key = 2 + strlen(identity.data + 1);
    size_t through_name = through_key + 1 + strlen(identity.data + through_key);
    memcpy(shortened, identity.data, through_name);
    memcpy(shortened + through_name, overflow_tag, sizeof overflow_tag);
    wr_text overflow = wr_span(shortened, through_name + sizeof overflow_tag);
    if (wr_text_equal(identity, overflow)) return wr_map_add(&window->map, identity, hash);

    shortened[0] = WR_COUNTER; /* one tally for all kinds */
    wr_entry *tally =
        wr_map_find_or_add(&window->series_by_key, wr_span(shortened, through_key), windows->seed);
    if (!tally) return NULL;
    shortened[0] = identity.data[0];
    if (tally->cell.count >= (double)windows->max_series_per_key)
        return wr_map_find_or_add(&window->map, overflow, windows->seed);
    wr_entry *entry = wr_map_add(&window->map, identity, hash);
    if (entry) tally->cell.count++;
    return entry;
}

wr_entry *wr_windows_admit(wr_windows *windows, wr_window *window, wr_text identity, uint32_t hash) {
    size_t before = wr_window_bytes(window);
    wr_entry *entry = windows->max_series_per_key ? admit_under_cap(windows, window, identity, hash)
                                                  : wr_map_add(&window->map, identity, hash);
    windows->bytes += wr_window_bytes(window) - before;
    return entry;
}

wr_status wr_windows_merge(wr_windows *windows, int64_t size_ms, int64_t time_ms, wr_text identity,
                           const wr_cell *cell) {
    wr_window *window = wr_windows_at(windows, size_ms, time_ms);
    if (!window) return WR_NO_MEMORY;
    uint32_t hash = (uint32_t)wr_text_hash(identity, windows->seed);
    wr_entry *entry = wr_map_find(&window->map, identity, hash);
    if (!entry && !(entry = wr_windows_admit(windows, window, identity, hash))) return WR_NO_MEMORY;
    size_t gained = 0;
    wr_status status = wr_cell_merge(&entry->cell, cell, wr_identity_kind(identity), &gained);
    window->map.bytes += gained;
    windows->bytes += gained;
    return status;
}

static wr_status fold(wr_windows *windows, wr_window *finest) {
    for (; finest->sizes_folded + 1 < windows->sizes.count; finest->sizes_folded++) {
        int64_t size_ms = windows->sizes.ms[finest->sizes_folded + 1];
        wr_map_cursor cursor = finest->fold_cursor;
        for (wr_entry *entry; (entry = wr_map_next(&finest->map, &cursor)); finest->fold_cursor = cursor)
            WR_TRY(
                wr_windows_merge(windows, size_ms, finest->start_ms, wr_entry_identity(entry), &entry->cell));
        finest->fold_cursor = (wr_map_cursor){0};
    }
    return WR_OK;
}

static void close_ended(wr_windows *windows, bool finest, int64_t through_ms, int64_t ahead_ms) {
    size_t kept = 0;
    for (size_t i = 0; i < windows->open_count; i++) {
        wr_window *window = windows->open[i];
        bool ended = wr_window_end_ms(window) <= through_ms || window->start_ms > ahead_ms;
        if (!ended || finest != (window->size_ms == windows->sizes.ms[0])) {
            windows->open[kept++] = window;
            continue;
        }
        windows->bytes -= wr_window_bytes(window);
        wr_map_drop_index(&window->map);
        wr_map_free(&window->series_by_key);
        windows->bytes += wr_window_bytes(window);
        if (!finest) window->sizes_folded = WR_MAX_WINDOW_SIZES;
        window->next = windows->closed;
        windows->closed = window;
    }
    windows->open_count = kept;
}

wr_status wr_windows_close(wr_windows *windows, int64_t through_ms, int64_t ahead_ms) {
    close_ended(windows, true, through_ms, ahead_ms);
    for (wr_window *window = windows->closed; window; window = window->next) {
        WR_TRY(fold(windows, window));
        window->sizes_folded = WR_MAX_WINDOW_SIZES; /* for good, even if the sizes change */
    }
    close_ended(windows, false, through_ms, ahead_ms);
    return WR_OK;
}

bool wr_windows_have_ended(const wr_windows *windows, int64_t through_ms) {
    for (size_t i = 0; i < windows->open_count; i++)
        if (wr_window_end_ms(windows->open[i]) <= through_ms) return true;
    return windows->closed != NULL;
}

size_t wr_windows_bytes_after(const wr_windows *windows, int64_t through_ms) {
    size_t bytes = 0;
    for (size_t i = 0; i < windows->open_count; i++)
        if (wr_window_end_ms(windows->open[i]) > through_ms) bytes += wr_window_bytes(windows->open[i]);
    return bytes;
}

wr_window *wr_windows_take_closed(wr_windows *windows) {
    wr_window *first = windows->closed;
    for (const wr_window *window = first; window; window = window->next)
        windows->bytes -= wr_window_bytes(window);
    windows->closed = NULL;
    return first;
}

void wr_entry_visit_row(const wr_entry *entry, int64_t start_ms, int64_t size_ms, wr_row_fn visit,
                        void *user) {
    wr_identity_parts parts;
    const wr_cell *cell = &entry->cell;
    wr_identity_split(wr_entry_identity(entry), &parts);
    wr_row row = {
        .window_start_ms = start_ms,
        .window_size_ms = size_ms,
        .key = parts.key,
        .name = parts.name,
        .tags = parts.tags,
        .tag_count = parts.tag_count,
        .kind = parts.kind,
        .count = cell->count < 0x1p63 ? llround(cell->count) : INT64_MAX,
        .sum = (double)cell->whole + wr_cell_fraction(cell, parts.kind),
        .whole_high = (int64_t)(cell->whole >> 64),
        .whole_low = (uint64_t)cell->whole,
        .min = cell->min,
        .max = cell->max,
        .last = cell->last,
        .sketch = wr_kind_has_sketch(parts.kind) ? cell->sketch : NULL,
    };
    visit(user, &row);
}

void wr_window_visit_rows(const wr_window *window, wr_row_fn visit, void *user) {
    wr_map_cursor cursor = {0};
    for (const wr_entry *entry; (entry = wr_map_next(&window->map, &cursor));)
        wr_entry_visit_row(entry, window->start_ms, window->size_ms, visit, user);
}

static void free_window(wr_window *window) {
    wr_map_free(&window->map);
    wr_map_free(&window->series_by_key);
    free(window);
}

void wr_window_free_list(wr_window *first) {
    while (first) {
        wr_window *next = first->next;
        free_window(first);
        first = next;
    }
}

void wr_windows_free(wr_windows *windows) {
    for (size_t i = 0; i < windows->open_count; i++) free_window(windows->open[i]);
    free(windows->open);
    wr_window_free_list(windows->closed);
    *windows = (wr_windows){0};
}
