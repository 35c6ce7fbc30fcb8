/* What one series adds up to in one window. */
#ifndef WR_AGGREGATE_CELL_H
#define WR_AGGREGATE_CELL_H

#include "aggregate/sketch.h"

#include <stdckdint.h>

__extension__ typedef __int128 wr_int128 __attribute__((aligned(8)));

typedef struct wr_cell {
    double count;    /* a histogram's weights can make it fractional; 0 means no update yet */
    wr_int128 whole; /* the sum is whole + wr_cell_fraction() */
    double fraction;
    union {
        double lost_fraction; /* counters and gauges: what rounding took from `fraction` */
        wr_sketch *sketch;    /* histograms and distinct counts */
    };
    double min, max, last; /* without meaning in a distinct count, as is the sum */
    /* Of two cells, `last` comes from the greater (last_time_ns, last_offset, last). */
    int64_t last_time_ns, last_offset;
} wr_cell;

/* One update, checked and ready to apply. */
typedef struct wr_sample {
    union {
        int64_t whole;        /* when `is_whole`: what the sum gains */
        uint64_t member_hash; /* of a distinct count */
    };
    double value;
    double weight; /* of a histogram value; 1 otherwise */
    int64_t time_ns, offset;
    bool is_whole; /* else the sum gains value * weight */
    bool is_large; /* in place of `is_whole`, when `whole` holds the bits of a uint64_t */
} wr_sample;

static inline bool wr_kind_has_sketch(wr_kind kind) {
    return kind >= WR_HISTOGRAM;
}

static inline double wr_cell_fraction(const wr_cell *cell, wr_kind kind) {
    return wr_kind_has_sketch(kind) ? cell->fraction : cell->fraction + cell->lost_fraction;
}

/* No window has the updates to overflow 128 bits. Should a forged snapshot try, the sum wraps. */
static inline void wr_cell_add_whole(wr_cell *cell, wr_int128 amount) {
    (void)ckd_add(&cell->whole, cell->whole, amount);
}

/* Compensated, so that a million tenths still add up to a round number. */
static inline void wr_cell_add_fraction(wr_cell *cell, wr_kind kind, double amount) {
    double sum = cell->fraction + amount;
    if (!wr_kind_has_sketch(kind)) {
        double taken = sum - cell->fraction;
        cell->lost_fraction += (cell->fraction - (sum - taken)) + (amount - taken);
    }
    cell->fraction = sum;
}

/* Samples must come in offset order. This and wr_cell_merge change nothing when they fail. */
static inline wr_status wr_cell_add(wr_cell *cell, wr_kind kind, const wr_sample *sample,
                                    size_t *heap_bytes) {
    if (wr_kind_has_sketch(kind)) {
        wr_status status = kind == WR_HISTOGRAM
                               ? wr_histogram_add(&cell->sketch, sample->value, sample->weight, heap_bytes)
                               : wr_distinct_add(&cell->sketch, sample->member_hash, heap_bytes);
        if (status != WR_OK) return status;
    }
    if (cell->count == 0) cell->min = cell->max = sample->value;
    cell->count += sample->weight;
    if (sample->is_whole)
        wr_cell_add_whole(cell, sample->whole);
    else if (sample->is_large)
        wr_cell_add_whole(cell, (uint64_t)sample->whole);
    else
        wr_cell_add_fraction(cell, kind, sample->value * sample->weight);
    cell->min = sample->value < cell->min ? sample->value : cell->min;
    cell->max = sample->value > cell->max ? sample->value : cell->max;
    if (sample->time_ns >= cell->last_time_ns) {
        cell->last = sample->value;
        cell->last_time_ns = sample->time_ns;
        cell->last_offset = sample->offset;
    }
    return WR_OK;
}

wr_status wr_cell_merge(wr_cell *into, const wr_cell *from, wr_kind kind, size_t *heap_bytes);

#endif
