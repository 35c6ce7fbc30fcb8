/* Data for sketches, and the exact answers to hold them against. */
#ifndef TESTS_SUPPORT_SKETCHES_H
#define TESTS_SUPPORT_SKETCHES_H

#include "aggregate/sketch.h"

typedef enum shape { UNIFORM, LOG_NORMAL, HEAVY_TAILED, SIGNED_WITH_ZEROS, EVERY_MAGNITUDE, SHAPES } shape;

typedef struct weighted {
    double value, weight;
} weighted;

/* For the caller to free. Sampled values have fractional weights. */
weighted *draw_values(shape kind, size_t count, bool is_sampled, uint64_t seed);
void sort_values(weighted *values, size_t count);

/* Fails unless `answer` is within 1/128 of the first sorted value whose running weight reaches rank q. */
void assert_quantile(const weighted *sorted, size_t count, double q, double answer);

wr_sketch *histogram_of(const weighted *values, size_t count);

/* Of the members named first, first + 1 and so on. */
wr_sketch *distinct_of(uint64_t first, uint64_t count);

/* Frees `from`. */
void absorb(wr_sketch **into, wr_sketch *from);

wr_buffer encoded(const wr_sketch *sketch);
size_t encoded_size(const wr_sketch *sketch);
void assert_encodes_as(const wr_sketch *sketch, wr_text bytes);
void assert_same_sketch(const wr_sketch *a, const wr_sketch *b);

#endif
