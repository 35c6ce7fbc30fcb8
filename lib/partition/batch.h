/* What one transaction stores for one partition. */
#ifndef WR_PARTITION_BATCH_H
#define WR_PARTITION_BATCH_H

#include "aggregate/series_id.h"
#include "aggregate/series_map.h"
#include "partition/keyed_map.h"

#include <windrow/driver.h>

/* How far a partition has come. Offsets are -1 until there is one. */
typedef struct wr_position {
    int64_t next_offset;
    int64_t last_offset; /* of the last record applied */
    uint64_t last_fingerprint;
    int64_t watermark_ms; /* 0 until there is one */
} wr_position;

typedef struct wr_batch_row {
    wr_series_id id;
    const wr_entry *entry;
} wr_batch_row;

typedef struct wr_batch_window {
    int64_t start_ms, size_ms;
    const wr_batch_row *rows; /* in the byte order of their ids */
    size_t row_count;         /* at least 1 */
} wr_batch_window;

typedef struct wr_batch {
    int64_t sequence;
    wr_position position;
    wr_text snapshot;               /* empty when nothing is open */
    const wr_batch_window *windows; /* by size, then start; the same window may come twice */
    size_t window_count;
    const wr_batch_row *new_series; /* those not known to be stored: each once, in id order */
    size_t new_series_count;
    const wr_dead_letter *dead_letters; /* their reasons are UTF-8 without NUL */
    size_t dead_letter_count;

    const wr_merged_row *const *keyed_rows; /* in the order of writing */
    size_t keyed_row_count;
    const wr_message *messages; /* in the order emitted */
    size_t message_count;
    const wr_outputs *outputs; /* may be NULL, where the last two lists are empty */
    wr_flush *summary;         /* the store adds what tables refused and what the hook emitted */
} wr_batch;

#endif
