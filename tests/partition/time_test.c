/* Which window an update falls in, and when that window is stored. */
#include "support/rig.h"

#include <inttypes.h>
#include <stdio.h>

static void start_counting(const char *settings) {
    start(wr_statsd_processor(), settings);
}

static void a_quiet_stream_closes_its_window_after_the_grace_period(void **) {
    start_counting("");
    for (int i = 0; i < 3; i++) feed(START_MS + i, "m:1|c");
    advance(MINUTE_MS + 5000 - 1000 - 1);
    assert_rows(stored(), "");
    advance(1);
    assert_rows(stored(), "counter m count=3 sum=3");
    assert_int_equal(stats().rows, 1);
    uint64_t flushes = stats().flushes;
    advance(HOUR_MS);
    assert_int_equal(stats().flushes, flushes);
}

static void a_backlog_closes_windows_by_event_time_and_writes_each_once(void **) {
    start_counting("");
    for (int64_t i = 0; i < 6000; i++) feed(START_MS - 7 * DAY_MS + i * 100, "m:1|c");
    assert_int_equal(stats().rows, 9);
    spilt();
    assert_int_equal(totals_of(MINUTE_MS).count, 6000);
    assert_int_equal(stats().rows, 10);
    assert_int_equal(stats().late_updates, 0);
}

static void an_old_window_is_one_row_however_many_flushes_it_took(void **) {
    for (int pauses = 0; pauses < 2; pauses++) {
        start_counting("");
        for (int i = 0; i < 600; i++) {
            feed(START_MS - 7 * DAY_MS + i, "m:1|c");
            if (pauses && i % 100 == 0) advance(MINUTE_MS);
        }
        assert_rows(spilt(), "counter m -604800 count=600 sum=600");
        assert_true(pauses ? stats().rows > 1 : stats().rows == 1);
    }
}

static void a_late_record_adds_to_its_stored_window(void **) {
    start_counting("window=1m\nwindow=1h");
    feed(START_MS, "m:10|c");
    advance(2 * HOUR_MS);
    feed(START_MS, "m:1|c");
    advance(MINUTE_MS);
    assert_true(totals_of(MINUTE_MS).sum == 11 && totals_of(HOUR_MS).sum == 11);
    assert_int_equal(stored()->row_count, 2);
    assert_int_equal(stats().late_updates, 1);
}

static void restored_windows_close_without_another_record(void **) {
    start_counting("");
    for (int i = 0; i < 1000; i++) feed(START_MS, "m%d:1|c", i);
    restart();
    wr_stats open = stats();
    assert_int_equal(open.series, 1000);
    assert_int_equal(open.rows, 0);
    advance(MINUTE_MS + 4000);
    assert_int_equal(totals_of(MINUTE_MS).rows, 1000);
    assert_int_equal(stats().series, 0);
    assert_true(stats().memory_bytes < open.memory_bytes / 3);
}

static void a_future_time_closes_nothing_and_is_not_held(void **) {
    start_counting("");
    feed(START_MS, "m:1|c");
    feed(START_MS + 365 * DAY_MS, "m:5|c");
    assert_rows(stored(), "");
    feed(START_MS, "m:1|c");
    advance(2 * MINUTE_MS);
    assert_rows(stored(), "counter m +31536000 count=1 sum=5; counter m count=2 sum=2");
    assert_int_equal(stats().late_updates, 0);
}

static void a_record_without_a_timestamp_takes_its_arrival(void **) {
    start_counting("");
    advance(3 * MINUTE_MS);
    feed(-1, "m:1|c");
    assert_rows(spilt(), "counter m +180 count=1 sum=1");
}

static void impossible_timestamps_are_dead_letters_that_name_the_cause(void **) {
    const struct {
        int64_t time_ms;
        const char *cause;
    } cases[] = {{0, "unset"},
                 {-2, "unset"},
                 {INT64_MIN, "overflowed"},
                 {INT64_MAX, "overflowed"},
                 {START_MS / 1000, "looks like seconds"},
                 {START_MS * 1000, "looks like microseconds"},
                 {START_MS * 1000000, "looks like nanoseconds"}};
    start_counting("");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        feed(cases[i].time_ms, "m:1|c");
        assert_contains(spilt()->letters[i].reason, cases[i].cause);
    }
    assert_rows(stored(), "");
}

static wr_status count_at(wr_partition *out, const wr_record *record, void *) {
    char *rest;
    int64_t time = strtoimax(record->value.data, &rest, 10);
    wr_set_time(out, time, (wr_time_unit)strtoimax(rest, NULL, 10));
    return wr_count(out, wr_str("m"), NULL, 0, 1);
}

static void an_event_time_in_any_unit_overrides_the_records(void **) {
    start_with(count_at, "");
    int64_t edge = (START_MS + MINUTE_MS) / 1000;
    for (int unit = WR_SECONDS; unit <= WR_NANOSECONDS; unit++) {
        const int64_t times[] = {edge - 1, edge, 0, -1, INT64_MIN, INT64_MAX};
        for (size_t i = 0; i < COUNT_OF(times); i++) feed(0, "%" PRId64 " %d", times[i], unit);
        if (unit < WR_NANOSECONDS) edge *= 1000;
    }
    assert_rows(spilt(), "counter m +60 count=4 sum=4; counter m count=4 sum=4");
    assert_int_equal(stored()->letter_count, 16);
}

static void times_run_from_1973_through_2200(void **) {
    const int64_t first_ms = INT64_C(94694400000), end_ms = INT64_C(7289654400000);
    const int64_t times[] = {first_ms - 1, first_ms, end_ms - 1, end_ms};
    start_counting("window=366d");
    for (size_t i = 0; i < COUNT_OF(times); i++) feed(times[i], "m:%zu|c", i);
    restart();
    assert_int_equal(spilt()->letter_count, 2);
    assert_true(totals_of(366 * DAY_MS).sum == 3);
}

enum { MINUTES = 180 };

static void check_against_minutes(void *minutes, const wr_row *row) {
    int64_t expected = 0;
    assert_int_equal(row->window_start_ms % row->window_size_ms, 0);
    for (int64_t i = 0; i < MINUTES; i++) {
        int64_t after_ms = START_MS + i * MINUTE_MS - row->window_start_ms;
        if (after_ms >= 0 && after_ms < row->window_size_ms) expected += ((int64_t *)minutes)[i];
    }
    assert_int_equal(row->whole_low, expected);
}

static void every_window_size_holds_every_update(void **) {
    const int64_t sizes_ms[] = {MINUTE_MS, 2 * MINUTE_MS, 7 * MINUTE_MS, HOUR_MS};
    int64_t minutes[MINUTES] = {0};
    uint64_t random = 1;
    start_counting("window=1h\nwindow=1m\nwindow=7m\nwindow=2m");
    for (int64_t now = 0; now < MINUTES; now++) {
        for (int i = 0; i < 10; i++) {
            int64_t minute = i ? now : (int64_t)(next_random(&random) % MINUTES);
            int amount = (int)(next_random(&random) % 1000);
            minutes[minute] += amount;
            feed(START_MS + minute * MINUTE_MS + amount, "m:%d|c", amount);
        }
        if (now % 13 == 0) restart();
        advance(MINUTE_MS);
    }
    advance(2 * HOUR_MS);
    wr_driver_rows(driver, check_against_minutes, minutes);
    for (size_t i = 0; i < COUNT_OF(sizes_ms); i++)
        assert_int_equal(totals_of(sizes_ms[i]).count, MINUTES * 10);
}

static void updates_older_than_a_sizes_retention_are_counted_as_expired(void **) {
    start_counting("window=1m\nwindow=1h\nretention=1m=1d\nretention=30d");
    feed(START_MS - 40 * DAY_MS, "m:1|c");
    feed(START_MS - 2 * DAY_MS, "m:10|c");
    feed(START_MS - DAY_MS, "m:100|c");
    spilt();
    assert_true(totals_of(MINUTE_MS).sum == 100 && totals_of(HOUR_MS).sum == 110);
    assert_int_equal(stats().expired_updates, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(a_quiet_stream_closes_its_window_after_the_grace_period),
        DRIVEN(a_backlog_closes_windows_by_event_time_and_writes_each_once),
        DRIVEN(an_old_window_is_one_row_however_many_flushes_it_took),
        DRIVEN(a_late_record_adds_to_its_stored_window),
        DRIVEN(restored_windows_close_without_another_record),
        DRIVEN(a_future_time_closes_nothing_and_is_not_held),
        DRIVEN(a_record_without_a_timestamp_takes_its_arrival),
        DRIVEN(impossible_timestamps_are_dead_letters_that_name_the_cause),
        DRIVEN(an_event_time_in_any_unit_overrides_the_records),
        DRIVEN(times_run_from_1973_through_2200),
        DRIVEN(every_window_size_holds_every_update),
        DRIVEN(updates_older_than_a_sizes_retention_are_counted_as_expired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
