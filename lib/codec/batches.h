/* A producer's points: one open batch for each key, and a queue of sealed ones, in bounded memory. The
 * caller locks around all but wr_batches_release. */
#ifndef WR_CODEC_BATCHES_H
#define WR_CODEC_BATCHES_H

#include "codec/metrics_writer.h"

#include <stdatomic.h>

enum { WR_BATCH_BUCKETS = 32768 };

typedef struct wr_point_batch {
    struct wr_point_batch *next, *next_in_bucket;
    wr_metrics_writer writer;
    size_t key_size;
    char key[];
} wr_point_batch;

typedef struct wr_batch_list {
    wr_point_batch *first, *last;
} wr_batch_list;

/* All zeros is empty. */
typedef struct wr_batches {
    wr_batch_list open, sealed;
    size_t open_count, open_bytes;
    atomic_size_t sealed_count, sealed_bytes; /* until they are released */
    wr_point_batch *buckets[WR_BATCH_BUCKETS];
} wr_batches;

/* Adds a checked point. Fails with WR_NO_MEMORY, or WR_RETRY until some sealed batches are released. */
wr_status wr_batches_add(wr_batches *batches, const wr_point *point, int64_t time_ms);

void wr_batches_seal_all(wr_batches *batches);

/* Hands over the sealed batches, oldest first, as a list. None is empty. */
wr_point_batch *wr_batches_take_sealed(wr_batches *batches);

/* Frees the first of such a list, and returns the rest. */
wr_point_batch *wr_batches_release(wr_batches *batches, wr_point_batch *batch);

#endif
