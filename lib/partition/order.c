#include "partition/order.h"

#include "base/error.h"
#include "base/release.h"

#include <endian.h>
#include <stdlib.h>

enum { FORGET_AFTER_BATCHES = 4 };

static inline uint64_t leading_bits(const wr_series_id *id) {
    return be64toh(wr_load64((const char *)id->bytes));
}

static inline bool is_before(const wr_series_id *a, const wr_series_id *b) {
    return leading_bits(a) != leading_bits(b) ? leading_bits(a) < leading_bits(b)
                                              : memcmp(a, b, sizeof *a) < 0;
}

/* Ids are evenly spread, so dealing them into as many buckets as rows leaves little to sort. */
static wr_status sort_rows(wr_batch_row *sorted, const wr_batch_row *rows, size_t count) {
    unsigned bits = 1;
    while ((size_t)2 << bits < count) bits++;
    uint32_t *starts = calloc(((size_t)1 << bits) + 1, sizeof *starts);
    if (!starts) return WR_NO_MEMORY;
    for (size_t i = 0; i < count; i++) starts[(leading_bits(&rows[i].id) >> (64 - bits)) + 1]++;
    for (size_t bucket = 0; bucket < (size_t)1 << bits; bucket++) starts[bucket + 1] += starts[bucket];
    for (size_t i = 0; i < count; i++) sorted[starts[leading_bits(&rows[i].id) >> (64 - bits)]++] = rows[i];
    wr_release(starts);
    for (size_t i = 1; i < count; i++) {
        wr_batch_row row = sorted[i];
        size_t place = i;
        for (; place > 0 && is_before(&row.id, &sorted[place - 1].id); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = row;
    }
    return WR_OK;
}

static wr_status order_window(wr_sealed *sealed, const wr_window *window, wr_batch_row *scratch,
                              wr_batch_window *out) {
    size_t count = 0;
    wr_map_cursor cursor = {0};
    for (const wr_entry *entry; (entry = wr_map_next(&window->map, &cursor));)
        scratch[count++] = (wr_batch_row){
            wr_series_id_of(sealed->summary.assignment.pipeline, wr_entry_identity(entry)), entry};
    wr_batch_row *rows = wr_arena_allocate(&sealed->lists, count * sizeof *rows);
    *out = (wr_batch_window){window->start_ms, window->size_ms, rows, count};
    return rows ? sort_rows(rows, scratch, count) : WR_NO_MEMORY;
}

static int compare_windows(const void *left, const void *right) {
    const wr_batch_window *a = left, *b = right;
    if (a->size_ms != b->size_ms) return a->size_ms < b->size_ms ? -1 : 1;
    return (a->start_ms > b->start_ms) - (a->start_ms < b->start_ms);
}

/* The first place from `at` whose id is not before `id`. It gallops, since a small window may skip
 * most of a large set. */
static size_t seek(const wr_stored_series *stored, size_t at, const wr_series_id *id) {
    while (at < stored->count && is_before(&stored->ids[at].id, id)) {
        size_t step = 1;
        while (at + 2 * step < stored->count && is_before(&stored->ids[at + 2 * step].id, id)) step *= 2;
        at += step;
    }
    return at;
}

static wr_status list_new_series(wr_sealed *sealed, wr_stored_series *stored, wr_batch_row *scratch) {
    wr_batch *batch = &sealed->batch;
    size_t count = 0;
    for (const wr_batch_window *window = batch->windows; window < batch->windows + batch->window_count;
         window++) {
        size_t at = 0;
        for (const wr_batch_row *row = window->rows; row < window->rows + window->row_count; row++) {
            at = seek(stored, at, &row->id);
            if (at < stored->count && !is_before(&row->id, &stored->ids[at].id))
                stored->ids[at].batches_unseen = 0;
            else
                scratch[count++] = *row;
        }
    }
    wr_batch_row *sorted = wr_arena_allocate(&sealed->lists, count * sizeof *sorted);
    if (!sorted) return WR_NO_MEMORY;
    WR_TRY(sort_rows(sorted, scratch, count));
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || is_before(&sorted[kept - 1].id, &sorted[i].id)) sorted[kept++] = sorted[i];
    batch->new_series = sorted;
    batch->new_series_count = kept;
    return WR_OK;
}

static wr_status list_rows(wr_sealed *sealed, wr_stored_series *stored, wr_batch_row *scratch) {
    wr_batch_window *windows = wr_arena_allocate(&sealed->lists, sealed->summary.windows * sizeof *windows);
    if (!windows) return WR_NO_MEMORY;
    size_t count = 0;
    for (const wr_window *window = sealed->windows; window; window = window->next) {
        WR_TRY(order_window(sealed, window, scratch, &windows[count]));
        if (windows[count].row_count) count++;
    }
    qsort(windows, count, sizeof *windows, compare_windows);
    sealed->batch.windows = windows;
    sealed->batch.window_count = count;
    return list_new_series(sealed, stored, scratch);
}

static wr_status list_letters(wr_sealed *sealed) {
    size_t count = sealed->summary.dead_letters;
    wr_dead_letter *letters = wr_arena_allocate(&sealed->lists, count * sizeof *letters);
    if (!letters) return WR_NO_MEMORY;
    const char *at = sealed->letters.data;
    for (size_t i = 0; i < count; i++) {
        wr_letter_header header;
        memcpy(&header, at, sizeof header);
        wr_text key = wr_span(at + sizeof header, header.key_size);
        wr_text payload = wr_span(key.data + key.size, header.payload_size);
        wr_text reason = wr_span(payload.data + payload.size, header.reason_size);
        letters[i] = (wr_dead_letter){header.offset, header.timestamp_ms, key, payload, reason};
        at = reason.data + reason.size;
    }
    sealed->batch.dead_letters = letters;
    sealed->batch.dead_letter_count = count;
    return WR_OK;
}

static wr_status list_effects(wr_sealed *sealed) {
    wr_batch *batch = &sealed->batch;
    batch->summary = &sealed->summary;
    if (!sealed->effects) return WR_OK;
    batch->keyed_rows = wr_keyed_map_list(&sealed->effects->rows, &sealed->lists);
    batch->keyed_row_count = sealed->effects->rows.count;
    batch->messages = wr_messages_list(&sealed->effects->messages, &sealed->lists);
    batch->message_count = sealed->effects->messages.count;
    return batch->keyed_rows && batch->messages ? WR_OK : WR_NO_MEMORY;
}

wr_status wr_sealed_order(wr_sealed *sealed, wr_stored_series *stored) {
    if (sealed->is_ordered) return WR_OK;
    wr_arena_free(&sealed->lists);
    wr_batch_row *scratch = malloc((sealed->summary.rows - sealed->summary.keyed_rows + 1) * sizeof *scratch);
    if (!scratch) return WR_NO_MEMORY;
    wr_status status = list_rows(sealed, stored, scratch);
    wr_release(scratch);
    if (status == WR_OK) status = list_letters(sealed);
    if (status == WR_OK) status = list_effects(sealed);
    sealed->is_ordered = status == WR_OK;
    return status;
}

void wr_stored_series_learn(wr_stored_series *stored, const wr_batch *batch) {
    if (batch->window_count == 0) return;
    size_t kept = 0;
    for (size_t i = 0; i < stored->count; i++)
        if (stored->ids[i].batches_unseen++ < FORGET_AFTER_BATCHES) stored->ids[kept++] = stored->ids[i];
    stored->count = kept;
    size_t added = batch->new_series_count;
    wr_stored_id *ids = realloc(stored->ids, (kept + added + 1) * sizeof *ids);
    if (!ids) return;
    *stored = (wr_stored_series){ids, kept + added};
    while (added > 0) {
        const wr_series_id *newest = &batch->new_series[added - 1].id;
        size_t place = kept + added - 1;
        if (kept > 0 && is_before(newest, &ids[kept - 1].id))
            ids[place] = ids[--kept];
        else
            ids[place] = (wr_stored_id){*newest, 1}, added--;
    }
}

void wr_stored_series_free(wr_stored_series *stored) {
    wr_release(stored->ids);
    *stored = (wr_stored_series){0};
}
