/* A partition's open windows, levels and processor state as bytes. docs/architecture.md has the
 * format. */
#ifndef WR_PARTITION_SNAPSHOT_H
#define WR_PARTITION_SNAPSHOT_H

#include "partition/partition.h"

/* The partition must be settled. Writes nothing if there is nothing to keep. */
wr_status wr_snapshot_write(wr_buffer *out, const wr_partition *partition, wr_text saved_state);

/* Merges a snapshot into `windows`, which take on its window sizes, and into `levels`. `saved_state`
 * points into the bytes. Damage or a newer format fails with WR_FAILED; after any failure, free both. */
wr_status wr_snapshot_read(wr_text bytes, wr_windows *windows, wr_series_map *levels, wr_text *saved_state,
                           wr_error *error);

/* Fills a new partition. Windows of sizes that it no longer has are closed, to leave with its next
 * batch. */
wr_status wr_partition_restore(wr_partition *partition, wr_text snapshot, wr_text *saved_state,
                               wr_error *error);

#endif
