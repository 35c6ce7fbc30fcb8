/* Lag from what a worker and Kafka tell, and the alarm that follows it. */
#include "engine/backlog.h"
#include "support/test.h"

enum { NOW_MS = 1000000 };

static wr_meter meter_at(int64_t next_offset) {
    return (wr_meter){.seen = {.stats = {.next_offset = next_offset, .end_offset = next_offset}},
                      .seen_ms = NOW_MS,
                      .assigned_ms = NOW_MS - 9000,
                      .first_offset = -1,
                      .end_offset = -1};
}

static void assert_lag(const wr_meter *meter, uint64_t records, uint64_t age_ms) {
    wr_partition_stats stats = wr_meter_read(meter, NOW_MS);
    assert_int_equal(stats.lag_records, records);
    assert_int_equal(stats.lag_ms, age_ms);
}

static void a_backlog_is_as_old_as_its_records_but_no_older_than_the_last_lull(void **) {
    wr_meter meter = meter_at(100);
    meter.seen.last_record_ms = NOW_MS - 60000;
    wr_meter_note_end(&meter, 130, NOW_MS - 3000);
    assert_lag(&meter, 30, 60000);
    meter.seen.stats.next_offset = 130;
    wr_meter_note_end(&meter, 130, NOW_MS - 2000);
    assert_lag(&meter, 0, 0);
    wr_meter_note_end(&meter, 135, NOW_MS - 1000);
    assert_lag(&meter, 5, 2000);
}

static void a_busy_partition_that_keeps_up_lags_little_however_old_its_timestamps(void **) {
    wr_meter meter = meter_at(0);
    wr_sighting seen = {.last_record_ms = 1};
    for (int64_t at_ms = NOW_MS - 5000; at_ms <= NOW_MS; at_ms += 500) {
        seen.stats.next_offset += 1000;
        wr_meter_note_sighting(&meter, seen, at_ms);
        wr_meter_note_end(&meter, seen.stats.next_offset + 20, at_ms);
    }
    assert_lag(&meter, 20, 500);
}

static void a_partition_that_was_never_read_lags_from_its_first_offset(void **) {
    wr_meter meter = meter_at(-1);
    assert_lag(&meter, 0, 0);
    meter.first_offset = 40;
    wr_meter_note_end(&meter, 100, NOW_MS);
    assert_lag(&meter, 60, 9000);
}

static void what_a_blocked_store_has_not_taken_is_lag_though_it_was_read(void **) {
    wr_meter meter = meter_at(100);
    meter.seen.is_at_end = true;
    meter.seen.stored_offset = 70;
    meter.caught_up_ms = NOW_MS;
    assert_lag(&meter, 0, 0);
    meter.seen.blocked_since_ms = NOW_MS - 4000;
    assert_lag(&meter, 30, 4000);
}

static void a_stuck_workers_word_that_it_is_at_the_end_expires(void **) {
    wr_meter meter = meter_at(100);
    meter.seen.is_at_end = true;
    meter.end_offset = 150;
    assert_lag(&meter, 0, 0);
    meter.caught_up_ms = meter.seen_ms = NOW_MS - 5000;
    assert_lag(&meter, 50, 5000);
}

static const wr_config limits = {.alarm_lag_records = 1000, .alarm_lag_ms = 10000};
static wr_alarm_state alarm;
static int64_t clock_ms = 1;

static int turns_during(int64_t duration_ms, uint64_t records, uint64_t age_ms, bool is_complete) {
    int turns = 0;
    for (int64_t until_ms = clock_ms + duration_ms; clock_ms < until_ms; clock_ms += 100)
        turns += wr_alarm_judge(&alarm, &limits, records, age_ms, is_complete, clock_ms);
    return turns;
}

static void an_alarm_is_raised_once_and_cleared_once_however_the_lag_wavers(void **) {
    assert_int_equal(turns_during(500, 5000, 0, true) + turns_during(9000, 999, 9999, true), 0);
    assert_int_equal(turns_during(1500, 1000, 0, false), 1);
    assert_true(alarm.is_raised);
    for (int i = 0; i < 10; i++)
        assert_int_equal(turns_during(3000, 500, 0, true) + turns_during(1500, 0, 0, true) +
                             turns_during(3000, 0, 5000, true) + turns_during(9000, 0, 0, false),
                         0);
    assert_int_equal(turns_during(9000, 499, 4999, true), 1);
    assert_false(alarm.is_raised);
    assert_int_equal(turns_during(9000, 1, 10000, true), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backlog_is_as_old_as_its_records_but_no_older_than_the_last_lull),
        cmocka_unit_test(a_busy_partition_that_keeps_up_lags_little_however_old_its_timestamps),
        cmocka_unit_test(a_partition_that_was_never_read_lags_from_its_first_offset),
        cmocka_unit_test(what_a_blocked_store_has_not_taken_is_lag_though_it_was_read),
        cmocka_unit_test(a_stuck_workers_word_that_it_is_at_the_end_expires),
        cmocka_unit_test(an_alarm_is_raised_once_and_cleared_once_however_the_lag_wavers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
