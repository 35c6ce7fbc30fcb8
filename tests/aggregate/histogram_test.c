#include "support/sketches.h"
#include "support/test.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static void quantiles_are_within_one_percent_at_any_rank(void **) {
    static const size_t counts[] = {1, 2, 100, 20000};
    for (shape kind = 0; kind < SHAPES; kind++) {
        for (size_t trial = 0; trial < 2 * COUNT_OF(counts); trial++) {
            size_t count = counts[trial / 2];
            weighted *values = draw_values(kind, count, trial % 2, trial + 1);
            wr_sketch *sketch = histogram_of(values, count);
            sort_values(values, count);
            for (int rank = 0; rank <= 200; rank++)
                assert_quantile(values, count, rank / 200.0, wr_sketch_quantile(sketch, rank / 200.0));
            assert_quantile(values, count, 0.9999, wr_sketch_quantile(sketch, 0.9999));
            wr_sketch_free(sketch);
            free(values);
        }
    }
}

static double alone(double value) {
    wr_sketch *sketch = histogram_of(&(weighted){value, 1}, 1);
    double answer = wr_sketch_quantile(sketch, 0.5);
    wr_sketch_free(sketch);
    return answer;
}

static void small_integers_are_exact(void **) {
    for (int value = -128; value <= 128; value++) assert_true(alone(value) == value);
    assert_true(alone(-0.0) == 0);
}

static void the_extremes_keep_their_accuracy(void **) {
    for (int units = 1; units < 2000; units++)
        assert_quantile(&(weighted){units * DBL_TRUE_MIN, 1}, 1, 0.5, alone(units * DBL_TRUE_MIN));
    static const double edges[] = {DBL_MIN, -DBL_MIN, DBL_MIN - DBL_TRUE_MIN, WR_MAX_MAGNITUDE,
                                   -WR_MAX_MAGNITUDE};
    for (size_t at = 0; at < COUNT_OF(edges); at++)
        assert_quantile(&(weighted){edges[at], 1}, 1, 0.5, alone(edges[at]));
}

static void huge_and_tiny_weights_are_kept(void **) {
    weighted values[1002] = {{1, 1e-30}, {4, 1e-30}};
    for (size_t at = 2; at < COUNT_OF(values); at++) values[at] = (weighted){at < 300 ? 2 : 3, WR_MAX_WEIGHT};
    wr_sketch *sketch = histogram_of(values, COUNT_OF(values));
    assert_true(wr_sketch_quantile(sketch, 0) == 1);
    assert_true(wr_sketch_quantile(sketch, 0.29) == 2);
    assert_true(wr_sketch_quantile(sketch, 0.31) == 3);
    assert_true(wr_sketch_quantile(sketch, 1) == 4);
    wr_sketch_free(sketch);
}

static void order_and_split_do_not_matter(void **) {
    enum { COUNT = 5000 };
    for (shape kind = 0; kind < SHAPES; kind++) {
        uint64_t seed = 7;
        weighted *values = draw_values(kind, COUNT, false, seed);
        for (size_t at = 0; at < COUNT; at++) values[at].weight = 1 / (0.1 + 0.2 * (double)(at % 5));
        wr_sketch *whole = histogram_of(values, COUNT), *merged = NULL;
        sort_values(values, COUNT);
        for (size_t end = COUNT, size; end > 0; end -= size) {
            size = 1 + next_random(&seed) % (end < 400 ? end : 400);
            absorb(&merged, histogram_of(values + end - size, size));
        }
        assert_same_sketch(whole, merged);
        wr_sketch_free(whole);
        wr_sketch_free(merged);
        free(values);
    }
}

static void few_values_take_few_bytes(void **) {
    weighted *values = draw_values(EVERY_MAGNITUDE, 10, false, 1);
    wr_sketch *sketch = NULL;
    size_t heap_bytes = 0;
    for (size_t count = 1; count <= 10; count++) {
        assert_ok(wr_histogram_add(&sketch, values[count - 1].value, 1, &heap_bytes));
        assert_int_equal(encoded_size(sketch), 5 + 4 * count);
        assert_in_range(heap_bytes, 1, 32 + 32 * count);
    }
    wr_sketch_free(sketch);
    free(values);
}

static void a_question_without_an_answer_gives_nan(void **) {
    wr_sketch *histogram = histogram_of(&(weighted){1, 1}, 1), *distinct = distinct_of(0, 1);
    assert_true(isnan(wr_sketch_quantile(NULL, 0.5)));
    assert_true(isnan(wr_sketch_quantile(distinct, 0.5)));
    assert_true(isnan(wr_sketch_quantile(histogram, 95)));
    assert_true(isnan(wr_sketch_quantile(histogram, -0.1)));
    assert_true(isnan(wr_sketch_quantile(histogram, NAN)));
    assert_true(wr_sketch_distinct_count(histogram) == -1);
    assert_true(wr_sketch_distinct_count(NULL) == -1);
    wr_sketch_free(histogram);
    wr_sketch_free(distinct);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_within_one_percent_at_any_rank),
        cmocka_unit_test(small_integers_are_exact),
        cmocka_unit_test(the_extremes_keep_their_accuracy),
        cmocka_unit_test(huge_and_tiny_weights_are_kept),
        cmocka_unit_test(order_and_split_do_not_matter),
        cmocka_unit_test(few_values_take_few_bytes),
        cmocka_unit_test(a_question_without_an_answer_gives_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
