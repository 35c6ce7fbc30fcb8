#include "support/sketches.h"
#include "support/test.h"

#include <math.h>
#include <stdlib.h>

enum { HISTOGRAMS = 4 * SHAPES, SAMPLES = HISTOGRAMS + 4 };

/* One of each layout. */
static wr_sketch *sample(size_t number, wr_kind *kind) {
    static const uint64_t members[] = {1, 128, 129, 200000};
    *kind = number < HISTOGRAMS ? WR_HISTOGRAM : WR_DISTINCT;
    if (*kind == WR_DISTINCT) return distinct_of(0, members[number - HISTOGRAMS]);
    size_t count = number & 1 ? 5 : 500;
    weighted *values = draw_values((shape)(number / 4), count, number & 2, number + 1);
    wr_sketch *sketch = histogram_of(values, count);
    free(values);
    return sketch;
}

static void decoding_restores_the_sketch_and_only_as_its_kind(void **) {
    for (size_t number = 0; number < SAMPLES; number++) {
        wr_kind kind;
        wr_sketch *sketch = sample(number, &kind), *copy;
        wr_buffer bytes = encoded(sketch);
        size_t heap_bytes = 0;
        wr_kind other = kind == WR_DISTINCT ? WR_HISTOGRAM : WR_DISTINCT;
        assert_int_equal(wr_sketch_decode(&copy, other, wr_buffer_text(&bytes), &heap_bytes), WR_FAILED);
        assert_ok(wr_sketch_decode(&copy, kind, wr_buffer_text(&bytes), &heap_bytes));
        assert_true(heap_bytes > 0);
        assert_same_sketch(copy, sketch);
        wr_sketch_free(copy);

        bytes.data[0] = 2;
        assert_int_equal(wr_sketch_decode(&copy, kind, wr_buffer_text(&bytes), &heap_bytes), WR_FAILED);
        wr_sketch_free(sketch);
        wr_buffer_free(&bytes);
    }
}

/* Databases hold these bytes: a change here needs a new version. */
static void the_stored_bytes_do_not_change(void **) {
    wr_sketch *sketch = histogram_of((weighted[]){{1, 123}, {0, 1}, {-1, 2}}, 3);
    assert_encodes_as(sketch, wr_span("\x01\x01\x01\x02\x00"
                                      "\x00\xf0\x40\x00\x02"
                                      "\x02\x00\x00\x00\x01"
                                      "\x03\x0f\xc0\x01\x23",
                                      20));
    wr_sketch_free(sketch);

    /* XXH3's published value for no input: column 0x2d0, then one zero bit, so level 1. */
    uint64_t hash = wr_distinct_hash(wr_str(""));
    assert_int_equal(hash, 0x2d06800538d394c2);
    size_t heap_bytes = 0;
    sketch = NULL;
    assert_ok(wr_distinct_add(&sketch, hash, &heap_bytes));
    assert_encodes_as(sketch, wr_span("\x01\x02\x09\x68\x00\x05\x38\xd3\x94\xc2", 10));
    wr_sketch_free(sketch);
}

static void no_bytes_are_the_empty_sketch(void **) {
    wr_sketch *sketch;
    size_t heap_bytes = 0;
    assert_int_equal(encoded_size(NULL), 0);
    assert_ok(wr_sketch_decode(&sketch, WR_HISTOGRAM, wr_span(NULL, 0), &heap_bytes));
    assert_ok(wr_sketch_merge(&sketch, NULL, &heap_bytes));
    assert_null(sketch);
}

static bool is_refused_else_usable(wr_kind kind, wr_text bytes) {
    wr_sketch *sketch, *again;
    size_t heap_bytes = 0;
    wr_status status = wr_sketch_decode(&sketch, kind, bytes, &heap_bytes);
    if (status != WR_OK) {
        assert_int_equal(status, WR_FAILED);
        assert_null(sketch);
        assert_int_equal(heap_bytes, 0);
        return true;
    }
    assert_true(kind == WR_HISTOGRAM ? isfinite(wr_sketch_quantile(sketch, 1))
                                     : wr_sketch_distinct_count(sketch) > 0);
    wr_buffer rewritten = encoded(sketch);
    assert_ok(wr_sketch_decode(&again, kind, wr_buffer_text(&rewritten), &heap_bytes));
    wr_buffer_free(&rewritten);
    wr_sketch_free(sketch);
    wr_sketch_free(again);
    return false;
}

static void damaged_bytes_are_refused_or_usable(void **) {
    uint64_t seed = 5;
    for (size_t number = 0; number < SAMPLES; number++) {
        wr_kind kind;
        wr_sketch *sketch = sample(number, &kind);
        wr_buffer bytes = encoded(sketch);
        int refused = 0;
        for (int trial = 0; trial < 600; trial++) {
            size_t size = trial % 3 ? bytes.size : 1 + next_random(&seed) % bytes.size;
            char *damaged = malloc(size);
            assert_non_null(damaged);
            memcpy(damaged, bytes.data, size);
            damaged[next_random(&seed) % (trial % 2 && size > 8 ? 8 : size)] = (char)next_random(&seed);
            refused += is_refused_else_usable(kind, wr_span(damaged, size));
            free(damaged);
        }
        assert_in_range(refused, 1, 599);
        wr_sketch_free(sketch);
        wr_buffer_free(&bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_restores_the_sketch_and_only_as_its_kind),
        cmocka_unit_test(the_stored_bytes_do_not_change),
        cmocka_unit_test(no_bytes_are_the_empty_sketch),
        cmocka_unit_test(damaged_bytes_are_refused_or_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
