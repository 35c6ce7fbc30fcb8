/* A set of windows, each a counter map. */
#ifndef WR_PARTITION_WINDOWS_H
#define WR_PARTITION_WINDOWS_H

#include "aggregate/series_map.h"
#include "base/config.h"

typedef struct wr_window {
    int64_t start_ms, size_ms;
    uint64_t serial; /* never reused in its set, so that a cached cell can be checked */
    wr_series_map map;
    wr_series_map series_by_key; /* under a cap: each key's number of series, as its count */

    /* Once closed. Folding can run out of memory, and must go on where it stopped. */
    struct wr_window *next;
    size_t sizes_folded;
    wr_map_cursor fold_cursor;
} wr_window;

typedef struct wr_windows {
    wr_window_sizes sizes;
    uint64_t seed;
    int64_t max_series_per_key; /* 0: no cap */

    wr_window **open; /* by size, then start */
    size_t open_count, open_capacity;
    wr_window *closed; /* not yet in a batch */
    uint64_t serials;
    size_t bytes; /* of open and closed */
} wr_windows;

static inline int64_t wr_window_end_ms(const wr_window *window) {
    return window->start_ms + window->size_ms;
}

static inline size_t wr_window_bytes(const wr_window *window) {
    return sizeof *window + window->map.bytes + window->series_by_key.bytes;
}

/* The open window that holds the time, made if need be. NULL when out of memory. */
wr_window *wr_windows_at(wr_windows *windows, int64_t size_ms, int64_t time_ms);

/* The entry for a series that the window lacks: its own or, past the cap, its metric's overflow
 * series. NULL when out of memory. */
wr_entry *wr_windows_admit(wr_windows *windows, wr_window *window, wr_text identity, uint32_t hash);

/* Changes no total when it fails. */
wr_status wr_windows_merge(wr_windows *windows, int64_t size_ms, int64_t time_ms, wr_text identity,
                           const wr_cell *cell);

/* Closes the windows that end by `through_ms` or start after `ahead_ms`, folding the finest into the
 * coarser. After a failure, call it again before anything reads the coarser windows. */
wr_status wr_windows_close(wr_windows *windows, int64_t through_ms, int64_t ahead_ms);

static inline wr_status wr_windows_close_all(wr_windows *windows) {
    return wr_windows_close(windows, INT64_MAX, INT64_MAX);
}

bool wr_windows_have_ended(const wr_windows *windows, int64_t through_ms);

/* What the windows that end later hold. */
size_t wr_windows_bytes_after(const wr_windows *windows, int64_t through_ms);

/* Hands over the list of closed windows. */
wr_window *wr_windows_take_closed(wr_windows *windows);

void wr_window_visit_rows(const wr_window *window, wr_row_fn visit, void *user);
void wr_entry_visit_row(const wr_entry *entry, int64_t start_ms, int64_t size_ms, wr_row_fn visit,
                        void *user);
void wr_window_free_list(wr_window *first);
void wr_windows_free(wr_windows *windows);

#endif
