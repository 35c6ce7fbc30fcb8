/* Memory stays within the budget, and does not grow with history. */
#include "support/rig.h"

#include <stdio.h>

enum { BUDGET = 16 << 20 };

static uint64_t rows_flushed, sum_flushed, most_bytes;

static void note_memory(void) {
    uint64_t bytes = stats().memory_bytes;
    if (bytes > most_bytes) most_bytes = bytes;
}

static void add_row(void *, const wr_row *row) {
    rows_flushed++;
    sum_flushed += row->whole_low;
}

static void start_small(void) {
    wr_processor processor = wr_statsd_processor();
    processor.window_closed = add_row;
    rows_flushed = sum_flushed = most_bytes = 0;
    start(processor, "memory=16MiB");
}

static void too_many_series_spill_and_totals_stay_exact(void **) {
    enum { SERIES = 150000 };
    start_small();
    for (int i = 0; i < 2 * SERIES; i++) {
        feed(START_MS, "series.%d:3|c", i % SERIES);
        if (i % 997 == 0) note_memory();
    }
    assert_in_range(stats().spills, 2, 6);
    assert_in_range(most_bytes, BUDGET / 2, BUDGET);
    advance(2 * MINUTE_MS);
    totals all = totals_of(MINUTE_MS);
    assert_int_equal(all.rows, SERIES);
    assert_true(all.count == 2 * SERIES && all.sum == 6 * SERIES && sum_flushed == 6 * SERIES);
}

static void the_largest_partition_spills_first(void **) {
    start_small();
    assert_ok(wr_driver_assign(driver, 1));
    assert_ok(
        wr_driver_feed(driver, 1, &(wr_record){.value = wr_str("small:1|c"), .timestamp_ms = START_MS}));
    for (int i = 0; rows_flushed == 0 && i < 500000; i++) feed(START_MS, "series.%d:0|c", i);
    assert_true(rows_flushed > 0);
    assert_int_equal(sum_flushed, 0);
}

static void dead_letters_spill_too(void **) {
    static char junk[100000];
    memset(junk, 'x', sizeof junk);
    start_small();
    for (int i = 0; i < 500; i++) {
        assert_ok(try_feed(START_MS, wr_span(junk, sizeof junk)));
        note_memory();
    }
    assert_int_equal(stats().rejects, 500);
    assert_true(most_bytes <= BUDGET);
}

static void scattered_times_do_not_pile_up_windows(void **) {
    start_small();
    for (int64_t i = 0; i < 40000; i++) {
        feed(START_MS - i * MINUTE_MS, "m:1|c");
        if (i % 997 == 0) note_memory();
    }
    assert_ok(wr_driver_spill(driver));
    assert_int_equal(sum_flushed, 40000);
    assert_true(most_bytes <= BUDGET);
}

/* Each window brings series that never return. Returns the most memory held in the last third. */
static uint64_t churn(int64_t first, int64_t windows, int64_t apart_ms, const char *suffix) {
    for (int64_t window = first; window < first + windows; window++) {
        if (window == first + windows * 2 / 3) most_bytes = 0;
        for (int i = 0; i < 1000; i++)
            feed(START_MS + window * apart_ms, "series.%04d.%03d:%s", (int)window, i, suffix);
        note_memory();
        advance(apart_ms);
    }
    return most_bytes;
}

static void memory_levels_off_when_series_never_return(void **) {
    const struct {
        int64_t apart_ms;
        const char *suffix;
    } cases[] = {{MINUTE_MS, "1|c"}, {6 * HOUR_MS, "+1|g"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_small();
        uint64_t early_bytes = churn(0, 30, cases[i].apart_ms, cases[i].suffix);
        assert_true(churn(30, 45, cases[i].apart_ms, cases[i].suffix) <= early_bytes + early_bytes / 10);
        assert_int_equal(stats().spills, 0);
        restart();
        assert_true(stats().series <= 1000 && stats().memory_bytes < early_bytes);
        advance(MINUTE_MS);
        assert_int_equal(sum_flushed, 75000);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(too_many_series_spill_and_totals_stay_exact),
        DRIVEN(the_largest_partition_spills_first),
        DRIVEN(dead_letters_spill_too),
        DRIVEN(scattered_times_do_not_pile_up_windows),
        DRIVEN(memory_levels_off_when_series_never_return),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
