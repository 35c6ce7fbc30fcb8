/* Sums, extremes and last values. */
#include "support/rig.h"

#include <math.h>

static wr_kind kind;

static wr_status update(wr_partition *out, const wr_record *record, void *) {
    return wr_update(out, kind, wr_str("m"), NULL, 0, (const wr_value *)record->value.data);
}

static void start_for(wr_kind tested) {
    kind = tested;
    start_with(update, "");
}

#define PUT(time_ms, ...) assert_ok(try_feed(time_ms, wr_span(&(wr_value){__VA_ARGS__}, sizeof(wr_value))))

static void assert_whole(int64_t high, uint64_t low) {
    wr_row row = only_row();
    assert_int_equal(row.whole_high, high);
    assert_int_equal(row.whole_low, low);
}

static void integer_sums_are_exact_past_64_bits(void **) {
    start_for(WR_COUNTER);
    for (int i = 0; i < 3; i++) PUT(START_MS, .integer = INT64_MAX);
    restart();
    for (int i = 0; i < 3; i++) PUT(START_MS, .integer = INT64_MAX);
    assert_whole(2, UINT64_MAX - 5); /* 3 * 2^64 - 6 */
    for (int i = 0; i < 8; i++) PUT(START_MS, .integer = INT64_MIN);
    restart();
    assert_whole(-2, UINT64_MAX - 5);
    PUT(START_MS, .integer = -1, .is_unsigned = true);
    assert_whole(-1, UINT64_MAX - 6);
}

static void whole_reals_and_weighted_integers_are_exact(void **) {
    start_for(WR_COUNTER);
    PUT(START_MS, .real = 0x1p62);
    PUT(START_MS, .real = 1);
    PUT(START_MS, .integer = (INT64_C(1) << 53) + 1, .weight = 4);
    PUT(START_MS, .real = 0.5, .weight = 2);
    assert_whole(0, (UINT64_C(1) << 62) + (UINT64_C(1) << 55) + 6);
    assert_int_equal(only_row().count, 4);
}

static void fractions_do_not_drift(void **) {
    start_for(WR_COUNTER);
    for (int i = 1; i <= 100000; i++) {
        PUT(START_MS, .real = 0.1);
        if (i % 30000 == 0) restart();
        if (i % 45000 == 0) spilt();
    }
    assert_true(only_row().sum == 10000);
}

static void a_huge_value_does_not_swallow_a_small_one(void **) {
    start_for(WR_COUNTER);
    PUT(START_MS, .real = WR_MAX_MAGNITUDE);
    PUT(START_MS, .real = 0.25);
    PUT(START_MS, .integer = 3);
    PUT(START_MS, .real = -WR_MAX_MAGNITUDE);
    assert_true(only_row().sum == 3.25);
}

static void values_that_are_not_finite_are_dead_letters(void **) {
    for (wr_kind tested = WR_COUNTER; tested <= WR_HISTOGRAM; tested++) {
        start_for(tested);
        PUT(START_MS, .real = 2);
        PUT(START_MS, .real = NAN);
        PUT(START_MS, .real = INFINITY);
        PUT(START_MS, .real = 3);
        wr_row row = only_row();
        assert_true(row.sum == 5 && row.count == 2 && row.min == 2 && row.max == 3);
        assert_int_equal(stored()->letter_count, 2);
    }
}

static void magnitudes_and_weights_have_limits(void **) {
    start_for(WR_HISTOGRAM);
    PUT(START_MS, .real = -WR_MAX_MAGNITUDE, .weight = WR_MAX_WEIGHT);
    PUT(START_MS, .real = nextafter(-WR_MAX_MAGNITUDE, -INFINITY));
    const double weights[] = {nextafter(WR_MAX_WEIGHT, INFINITY), -1, NAN, INFINITY};
    for (size_t i = 0; i < COUNT_OF(weights); i++) PUT(START_MS, .integer = 1, .weight = weights[i]);
    assert_int_equal(only_row().count, WR_MAX_WEIGHT);
    const outcome *result = stored();
    assert_int_equal(result->letter_count, 1 + COUNT_OF(weights));
    assert_contains(result->letters[0].reason, "1e+200");
    for (size_t i = 1; i < result->letter_count; i++) assert_contains(result->letters[i].reason, "weight");
}

static void a_weight_scales_a_histograms_count_but_not_its_values(void **) {
    start_for(WR_HISTOGRAM);
    PUT(START_MS, .integer = 10, .weight = 2.5);
    PUT(START_MS, .integer = 100, .weight = 7.5);
    wr_row row = only_row();
    assert_true(row.count == 10 && row.sum == 775 && row.min == 10 && row.max == 100);
    assert_true(fabs(wr_sketch_quantile(row.sketch, 0.3) - 100) <= 1);
}

static void carry_on(void) {
}

static void spill(void) {
    spilt();
}

static void last_is_the_newest_and_a_tie_goes_to_the_later_offset(void **) {
    void (*interruptions[])(void) = {carry_on, restart, spill};
    const struct {
        int at_ms, value;
    } points[] = {{5, -4}, {9, -2}, {9, -7}, {8, -1}, {0, -9}};
    for (size_t way = 0; way < COUNT_OF(interruptions); way++) {
        start_for(WR_GAUGE);
        for (size_t i = 0; i < COUNT_OF(points); i++) {
            PUT(START_MS + points[i].at_ms, .integer = points[i].value);
            interruptions[way]();
        }
        wr_row row = only_row();
        assert_true(row.last == -7 && row.min == -9 && row.max == -1 && row.sum == -23);
    }
}

static void members_count_once_across_restarts_and_spills(void **) {
    start_for(WR_DISTINCT);
    for (int i = 0; i < 30; i++) {
        PUT(START_MS, .member = wr_span(&"abcdefg"[i % 7], 1));
        if (i % 4 == 0) restart();
        if (i % 9 == 0) spilt();
    }
    assert_rows(spilt(), "distinct m count=30 distinct=7");
}

#define CHANGE(time_ms, amount) PUT(time_ms, .integer = (amount), .level = WR_LEVEL_CHANGE)

static void a_level_outlives_windows_spills_and_restarts(void **) {
    start_for(WR_GAUGE);
    CHANGE(START_MS, 3);
    advance(2 * MINUTE_MS);
    restart();
    CHANGE(START_MS + 2 * MINUTE_MS, 4);
    spilt();
    CHANGE(START_MS + 3 * MINUTE_MS, -10);
    PUT(START_MS + 4 * MINUTE_MS, .integer = 50, .level = WR_LEVEL_SET);
    CHANGE(START_MS + 4 * MINUTE_MS, 1);
    assert_rows(spilt(), "gauge m +120 count=1 last=7; gauge m +180 count=1 last=-3; "
                         "gauge m +240 count=2 last=51; gauge m count=1 last=3");
}

static void a_days_silence_forgets_a_level_live_or_replayed(void **) {
    for (int is_replay = 0; is_replay < 2; is_replay++) {
        start_for(WR_GAUGE);
        if (is_replay) advance(30 * DAY_MS);
        CHANGE(START_MS, 3);
        if (!is_replay) advance(DAY_MS - 1);
        restart();
        CHANGE(START_MS + DAY_MS - 1, 3);
        if (!is_replay) advance(DAY_MS);
        restart();
        CHANGE(START_MS + 2 * DAY_MS - 1, 1);
        assert_rows(spilt(),
                    "gauge m +172740 count=1 last=1; gauge m +86340 count=1 last=6; gauge m count=1 last=3");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(integer_sums_are_exact_past_64_bits),
        DRIVEN(whole_reals_and_weighted_integers_are_exact),
        DRIVEN(fractions_do_not_drift),
        DRIVEN(a_huge_value_does_not_swallow_a_small_one),
        DRIVEN(values_that_are_not_finite_are_dead_letters),
        DRIVEN(magnitudes_and_weights_have_limits),
        DRIVEN(a_weight_scales_a_histograms_count_but_not_its_values),
        DRIVEN(last_is_the_newest_and_a_tie_goes_to_the_later_offset),
        DRIVEN(members_count_once_across_restarts_and_spills),
        DRIVEN(a_level_outlives_windows_spills_and_restarts),
        DRIVEN(a_days_silence_forgets_a_level_live_or_replayed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
