/* Seeded records, and what they must add up to. The totals are plain arrays indexed by the numbers that
 * were drawn, so they share no parser, hash or map with any contender. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "base/buffer.h"
#include "support.h"

typedef struct workload workload;

typedef struct workload_shape {
    const char *format; /* dogstatsd, protobuf or json */
    bool zipf;          /* for the app, and for the series within it */
    int64_t series, points_per_record, window_ms, seed;
} workload_shape;

typedef struct generated {
    int app;
    wr_text key, value; /* lent until the next record */
} generated;

/* Each window's totals go to `expected` as it ends, as COPY text: the window's start in ms,
 * "key|tags|name", count, sum, min, max and last. */
workload *workload_create(const workload_shape *shape, FILE *expected);

/* Times must not go back. */
generated workload_next(workload *self, int64_t time_ms);
void workload_end_window(workload *self);

#endif
