#include "support/sketches.h"

#include "support/test.h"

#include <math.h>
#include <stdlib.h>

static double draw_fraction(uint64_t *seed) {
    return ((double)(next_random(seed) >> 12) + 0.5) * 0x1p-52;
}

static double draw_value(shape kind, uint64_t *seed) {
    double first = draw_fraction(seed), second = draw_fraction(seed);
    switch (kind) {
    case UNIFORM:
        return 1000 * first;
    case LOG_NORMAL:
        return exp(3 + sqrt(-2 * log(first)) * cos(2 * M_PI * second));
    case HEAVY_TAILED:
        return pow(first, -1 / 0.8);
    case SIGNED_WITH_ZEROS:
        return second < 0.2 ? 0 : 200 * first - 100;
    default:
        return copysign(pow(10, 523 * first - 323), second - 0.5);
    }
}

weighted *draw_values(shape kind, size_t count, bool is_sampled, uint64_t seed) {
    static const double weights[] = {1, 0.25, 2.5, 10, 1000.125};
    weighted *values = calloc(count, sizeof *values);
    assert_non_null(values);
    for (size_t at = 0; at < count; at++) {
        values[at].value = draw_value(kind, &seed);
        values[at].weight = is_sampled ? weights[next_random(&seed) % COUNT_OF(weights)] : 1;
    }
    return values;
}

static int by_value(const void *left, const void *right) {
    const weighted *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

void sort_values(weighted *values, size_t count) {
    qsort(values, count, sizeof *values, by_value);
}

void assert_quantile(const weighted *sorted, size_t count, double q, double answer) {
    double total = 0, passed = sorted[0].weight;
    for (size_t at = 0; at < count; at++) total += sorted[at].weight;
    size_t rank = 0;
    while (passed < q * total) passed += sorted[++rank].weight;
    double exact = sorted[rank].value;
    if (!(fabs(answer - exact) * 128 <= fabs(exact))) fail_msg("rank %g is %g, not %g", q, exact, answer);
}

wr_sketch *histogram_of(const weighted *values, size_t count) {
    wr_sketch *sketch = NULL;
    size_t heap_bytes = 0;
    for (size_t at = 0; at < count; at++)
        assert_ok(wr_histogram_add(&sketch, values[at].value, values[at].weight, &heap_bytes));
    return sketch;
}

wr_sketch *distinct_of(uint64_t first, uint64_t count) {
    wr_sketch *sketch = NULL;
    size_t heap_bytes = 0;
    for (uint64_t member = first; member < first + count; member++)
        assert_ok(wr_distinct_add(&sketch, wr_distinct_hash(wr_span(&member, sizeof member)), &heap_bytes));
    return sketch;
}

void absorb(wr_sketch **into, wr_sketch *from) {
    size_t heap_bytes = 0;
    assert_ok(wr_sketch_merge(into, from, &heap_bytes));
    wr_sketch_free(from);
}

wr_buffer encoded(const wr_sketch *sketch) {
    wr_buffer bytes = {0};
    wr_sketch_encode(sketch, &bytes);
    assert_false(bytes.failed);
    return bytes;
}

size_t encoded_size(const wr_sketch *sketch) {
    wr_buffer bytes = encoded(sketch);
    size_t size = bytes.size;
    wr_buffer_free(&bytes);
    return size;
}

void assert_encodes_as(const wr_sketch *sketch, wr_text bytes) {
    wr_buffer own = encoded(sketch);
    assert_int_equal(own.size, bytes.size);
    assert_memory_equal(own.data, bytes.data, bytes.size);
    wr_buffer_free(&own);
}

void assert_same_sketch(const wr_sketch *a, const wr_sketch *b) {
    wr_buffer bytes = encoded(b);
    assert_encodes_as(a, wr_buffer_text(&bytes));
    wr_buffer_free(&bytes);
}
