/* Sealing cuts a batch off a partition, quickly, on the worker. Ordering it is the writer's work. */
#ifndef WR_PARTITION_SEAL_H
#define WR_PARTITION_SEAL_H

#include "partition/partition.h"

/* What a row needs beside its entry, from its seal to its commit. */
enum { WR_ORDERING_BYTES_PER_ROW = 3 * sizeof(wr_batch_row) };

typedef struct wr_sealed {
    wr_batch batch; /* its lists are empty until it is ordered */
    wr_flush summary;
    size_t bytes; /* with what ordering will add */
    bool is_ordered;

    wr_window *windows;
    wr_buffer snapshot, letters;
    wr_effects *effects;
    wr_arena lists;
} wr_sealed;

/* Takes the windows that have ended, or with `spill` all, and a snapshot of the rest. After a failure
 * the partition still holds everything, and the context's `reason` says why. */
wr_status wr_partition_seal(wr_partition *partition, bool spill, wr_sealed *out);

/* Keeps `summary`, and the batch's position. */
void wr_sealed_free(wr_sealed *sealed);

#endif
