#include "support/sketches.h"
#include "support/test.h"

#include <math.h>

static void up_to_128_members_count_exactly(void **) {
    for (uint64_t count = 1; count <= 128; count++) {
        wr_sketch *sketch = distinct_of(1000 * count, count);
        absorb(&sketch, distinct_of(1000 * count, count / 2));
        assert_int_equal(wr_sketch_distinct_count(sketch), count);
        assert_int_equal(encoded_size(sketch), 2 + 8 * count);
        wr_sketch_free(sketch);
    }
}

static void a_repeated_member_changes_nothing(void **) {
    for (uint64_t count = 1; count <= 200; count++) {
        wr_sketch *once = distinct_of(0, count), *twice = distinct_of(0, count);
        size_t heap_bytes = 0;
        for (uint64_t member = 0; member < count; member++)
            assert_ok(
                wr_distinct_add(&twice, wr_distinct_hash(wr_span(&member, sizeof member)), &heap_bytes));
        assert_int_equal(heap_bytes, 0);
        assert_same_sketch(once, twice);
        wr_sketch_free(once);
        wr_sketch_free(twice);
    }
}

static void the_standard_error_is_about_one_percent(void **) {
    enum { TRIALS = 60 };
    static const uint64_t counts[] = {129, 1000, 10000, 100000, 500000};
    for (size_t size = 0; size < COUNT_OF(counts); size++) {
        double sum = 0, squares = 0;
        for (uint64_t trial = 0; trial < TRIALS; trial++) {
            wr_sketch *sketch = distinct_of(trial << 32 | size << 24, counts[size]);
            double error = (double)wr_sketch_distinct_count(sketch) / (double)counts[size] - 1;
            sum += error;
            squares += error * error;
            wr_sketch_free(sketch);
        }
        print_message("%7d members: bias %+.2f%%, standard error %.2f%%\n", (int)counts[size],
                      100 * sum / TRIALS, 100 * sqrt(squares / TRIALS));
        assert_true(fabs(sum / TRIALS) < 0.004);
        assert_true(sqrt(squares / TRIALS) < 0.0125);
    }
}

static void every_level_fits_in_16_kib(void **) {
    wr_sketch *sketch = NULL;
    size_t heap_bytes = 0;
    for (uint64_t column = 0; column < 4096; column += 3)
        for (int zeros = 0; zeros <= 52; zeros++)
            assert_ok(wr_distinct_add(&sketch, column << 52 | (UINT64_C(1) << 51) >> zeros, &heap_bytes));
    assert_in_range(heap_bytes, 15872, 16384);
    assert_in_range(encoded_size(sketch), 15872, 16384);
    wr_sketch_free(sketch);
}

static void order_split_and_overlap_do_not_matter(void **) {
    static const uint64_t counts[] = {3, 128, 129, 250, 100000};
    uint64_t seed = 3;
    for (size_t trial = 0; trial < 10 * COUNT_OF(counts); trial++) {
        uint64_t count = counts[trial / 10];
        wr_sketch *whole = distinct_of(0, count), *merged = NULL;
        for (uint64_t end = count, size; end > 0; end -= size) {
            size = 1 + next_random(&seed) % end;
            absorb(&merged, distinct_of(end - size, size + (count - end) / 2));
        }
        assert_same_sketch(whole, merged);
        wr_sketch_free(whole);
        wr_sketch_free(merged);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(up_to_128_members_count_exactly),
        cmocka_unit_test(a_repeated_member_changes_nothing),
        cmocka_unit_test(the_standard_error_is_about_one_percent),
        cmocka_unit_test(every_level_fits_in_16_kib),
        cmocka_unit_test(order_split_and_overlap_do_not_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
