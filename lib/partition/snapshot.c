#include "partition/snapshot.h"

#include "base/error.h"

#include <endian.h>
#include <math.h>

enum { FORMAT_VERSION = 1, CELL_WORDS = 10, WORD = 8 };

static void put_word(wr_buffer *out, uint64_t word) {
    word = htole64(word);
    wr_buffer_append(out, &word, WORD);
}

static void put_text(wr_buffer *out, wr_text text) {
    put_word(out, text.size);
    wr_buffer_append(out, text.data, text.size);
}

static uint64_t bits_of(double number) {
    return wr_load64((const char *)&number);
}

static void put_entry(wr_buffer *out, const wr_entry *entry) {
    const wr_cell *cell = &entry->cell;
    bool has_sketch = wr_kind_has_sketch(wr_entry_kind(entry));
    put_text(out, wr_entry_identity(entry));
    uint64_t words[CELL_WORDS] = {bits_of(cell->count),
                                  (uint64_t)cell->whole,
                                  (uint64_t)(cell->whole >> 64),
                                  bits_of(cell->fraction),
                                  bits_of(cell->min),
                                  bits_of(cell->max),
                                  bits_of(cell->last),
                                  (uint64_t)cell->last_time_ns,
                                  (uint64_t)cell->last_offset,
                                  has_sketch ? 0 : bits_of(cell->lost_fraction)};
    for (size_t i = 0; i < CELL_WORDS; i++) words[i] = htole64(words[i]);
    wr_buffer_append(out, words, sizeof words);
    if (!has_sketch) return;
    size_t start = out->size;
    wr_sketch_encode(cell->sketch, out);
    uint64_t sketch_size = htole64(out->size - start);
    if (!out->failed) memcpy(out->data + start - WORD, &sketch_size, WORD);
}

static void put_map(wr_buffer *out, const wr_series_map *map) {
    wr_map_cursor cursor = {0};
    for (const wr_entry *entry; (entry = wr_map_next(map, &cursor));) put_entry(out, entry);
    put_word(out, 0);
}

wr_status wr_snapshot_write(wr_buffer *out, const wr_partition *partition, wr_text saved_state) {
    const wr_windows *windows = &partition->windows;
    if (windows->open_count == 0 && partition->levels.count == 0 && saved_state.size == 0) return WR_OK;
    size_t estimate = wr_windows_bytes_after(windows, 0) + partition->levels.bytes + saved_state.size;
    if (!wr_buffer_reserve(out, estimate)) return WR_NO_MEMORY;

    put_word(out, FORMAT_VERSION);
    put_word(out, windows->sizes.count);
    for (size_t i = 0; i < windows->sizes.count; i++) put_word(out, (uint64_t)windows->sizes.ms[i]);
    put_word(out, windows->open_count);
    for (size_t i = 0; i < windows->open_count; i++) {
        put_word(out, (uint64_t)windows->open[i]->size_ms);
        put_word(out, (uint64_t)windows->open[i]->start_ms);
        put_map(out, &windows->open[i]->map);
    }
    put_map(out, &partition->levels);
    put_text(out, saved_state);
    put_word(out, wr_text_hash(wr_buffer_text(out), 0));
    return out->failed ? WR_NO_MEMORY : WR_OK;
}

/* Past the end, or any damage, it yields zeros and empty texts, which end every loop. */
typedef struct reader {
    wr_text left;
    bool is_damaged;
} reader;

static wr_text take_bytes(reader *in, uint64_t size) {
    if (size > in->left.size) in->is_damaged = true;
    if (in->is_damaged) return wr_span("", 0);
    wr_text bytes = wr_span(in->left.data, size);
    in->left = wr_span(in->left.data + size, in->left.size - size);
    return bytes;
}

static uint64_t take_word(reader *in) {
    wr_text bytes = take_bytes(in, WORD);
    return bytes.size ? le64toh(wr_load64(bytes.data)) : 0;
}

static double take_real(reader *in) {
    uint64_t word = take_word(in);
    double number;
    memcpy(&number, &word, WORD);
    if (!isfinite(number)) in->is_damaged = true;
    return number;
}

static bool is_sound_identity(wr_text identity) {
    wr_identity_parts parts;
    return identity.size <= 3 + WR_MAX_SERIES_BYTES + 2 * WR_MAX_TAGS &&
           wr_identity_split(identity, &parts) && parts.key.size <= WR_MAX_KEY_BYTES &&
           parts.name.size <= WR_MAX_NAME_BYTES;
}

/* The caller frees the cell's sketch. */
static wr_status take_cell(reader *in, wr_text identity, wr_cell *cell) {
    if (!is_sound_identity(identity)) return WR_FAILED;
    *cell = (wr_cell){.count = take_real(in)};
    uint64_t whole_low = take_word(in);
    int64_t whole_high = (int64_t)take_word(in);
    cell->whole = (wr_int128)whole_high * ((wr_int128)1 << 64) + whole_low;
    cell->fraction = take_real(in);
    cell->min = take_real(in);
    cell->max = take_real(in);
    cell->last = take_real(in);
    cell->last_time_ns = (int64_t)take_word(in);
    cell->last_offset = (int64_t)take_word(in);
    if (!(cell->count > 0) || cell->last_time_ns < 0) return WR_FAILED;
    wr_kind kind = wr_identity_kind(identity);
    size_t heap_bytes = 0;
    if (wr_kind_has_sketch(kind))
        return wr_sketch_decode(&cell->sketch, kind, take_bytes(in, take_word(in)), &heap_bytes);
    cell->lost_fraction = take_real(in);
    return WR_OK;
}

static wr_status take_sizes(reader *in, wr_window_sizes *sizes) {
    *sizes = (wr_window_sizes){.count = take_word(in)};
    if (sizes->count == 0 || sizes->count > WR_MAX_WINDOW_SIZES) return WR_FAILED;
    for (size_t i = 0; i < sizes->count; i++) {
        sizes->ms[i] = (int64_t)take_word(in);
        if (sizes->ms[i] <= (i ? sizes->ms[i - 1] : 0) || sizes->ms[i] > WR_LATEST_MS) return WR_FAILED;
    }
    return WR_OK;
}

static wr_status take_window(reader *in, wr_windows *windows) {
    int64_t size_ms = (int64_t)take_word(in), start_ms = (int64_t)take_word(in);
    bool is_listed = false;
    for (size_t i = 0; i < windows->sizes.count; i++) is_listed |= size_ms == windows->sizes.ms[i];
    if (!is_listed || start_ms < 0 || start_ms >= WR_LATEST_MS) return WR_FAILED;
    for (wr_text identity; (identity = take_bytes(in, take_word(in))).size;) {
        wr_cell cell;
        WR_TRY(take_cell(in, identity, &cell));
        wr_status status = wr_windows_merge(windows, size_ms, start_ms, identity, &cell);
        if (wr_kind_has_sketch(wr_identity_kind(identity))) wr_sketch_free(cell.sketch);
        WR_TRY(status);
    }
    return WR_OK;
}

static wr_status take_contents(reader *in, wr_windows *windows, wr_series_map *levels, wr_text *saved_state) {
    WR_TRY(take_sizes(in, &windows->sizes));
    for (uint64_t left = take_word(in); left > 0; left--) WR_TRY(take_window(in, windows));
    for (wr_text identity; (identity = take_bytes(in, take_word(in))).size;) {
        wr_cell cell;
        if (wr_identity_kind(identity) != WR_GAUGE) return WR_FAILED;
        WR_TRY(take_cell(in, identity, &cell));
        wr_entry *level = wr_map_find_or_add(levels, identity, windows->seed);
        if (!level) return WR_NO_MEMORY;
        level->cell = cell;
    }
    *saved_state = take_bytes(in, take_word(in));
    return in->is_damaged || in->left.size ? WR_FAILED : WR_OK;
}

wr_status wr_snapshot_read(wr_text bytes, wr_windows *windows, wr_series_map *levels, wr_text *saved_state,
                           wr_error *error) {
    *saved_state = wr_span(NULL, 0);
    if (bytes.size == 0) return WR_OK;
    reader whole = {.left = bytes};
    reader in = {.left = take_bytes(&whole, bytes.size - WORD)};
    wr_status status = WR_FAILED;
    if (take_word(&whole) == wr_text_hash(in.left, 0)) {
        uint64_t version = take_word(&in);
        if (version > FORMAT_VERSION)
            return wr_fail(error, WR_FAILED,
                           "the snapshot was written by a newer windrow than %s; upgrade this one",
                           wr_version());
        if (version == FORMAT_VERSION) status = take_contents(&in, windows, levels, saved_state);
    }
    if (status == WR_NO_MEMORY) return wr_fail_no_memory(error);
    return status == WR_OK
               ? WR_OK
               : wr_fail(error, WR_FAILED,
                         "the snapshot in windrow.checkpoints is damaged; restore that row from a backup");
}

wr_status wr_partition_restore(wr_partition *partition, wr_text snapshot, wr_text *saved_state,
                               wr_error *error) {
    wr_windows *windows = &partition->windows;
    const wr_window_sizes *sizes = &partition->context->config->windows;
    WR_TRY(wr_snapshot_read(snapshot, windows, &partition->levels, saved_state, error));
    bool same_sizes = windows->sizes.count == sizes->count &&
                      memcmp(windows->sizes.ms, sizes->ms, sizes->count * sizeof *sizes->ms) == 0;
    if (!same_sizes && wr_windows_close_all(windows) != WR_OK) return wr_fail_no_memory(error);
    windows->sizes = *sizes;
    wr_partition_count_bytes(partition);
    return WR_OK;
}
