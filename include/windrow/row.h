/* One series in one window, as `windrow.metrics` shows it. */
#ifndef WINDROW_ROW_H
#define WINDROW_ROW_H

#include <windrow/base.h>

typedef struct wr_sketch wr_sketch;

typedef struct wr_row {
    int64_t window_start_ms;
    int64_t window_size_ms;
    wr_text key;
    wr_text name;
    const wr_tag *tags; /* sorted by name, then value */
    size_t tag_count;
    wr_kind kind;
    int64_t count;
    double sum;         /* the whole total, rounded to a double */
    int64_t whole_high; /* the exact total of the integer updates: whole_high * 2^64 + whole_low */
    uint64_t whole_low;
    double min, max, last;
    const wr_sketch *sketch; /* NULL for counters and gauges */
} wr_row;

/* The row and all that it points to are lent for the call. */
typedef void (*wr_row_fn)(void *user, const wr_row *row);

/* The next two are for the callback that was lent the row. */

/* A histogram's value at rank `q` (0 to 1), within 1%. NaN for any other sketch, NULL included. */
WR_API double wr_sketch_quantile(const wr_sketch *sketch, double q);

/* How many different values a distinct count has seen. -1 for any other sketch, NULL included. */
WR_API int64_t wr_sketch_distinct_count(const wr_sketch *sketch);

#endif
