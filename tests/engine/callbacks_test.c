/* The order of a processor's callbacks, and its saved state. */
#include "support/rig.h"

#include <stdlib.h>

/* Each call adds a letter: assigned, restore (o), save, window_closed, flushed, revoked, lost. */
static char calls[256];
static char failing_call;
static wr_status failure;
static wr_flush last_flush;
static totals closed;

static wr_status note(char call) {
    *strchr(calls, '\0') = call;
    if (call != failing_call) return WR_OK;
    failing_call = 0;
    return failure;
}

static void assert_calls(const char *expected) {
    assert_string_equal(calls, expected);
    memset(calls, 0, sizeof calls);
}

static wr_status assigned(void **state, const wr_assignment *assignment, void *user) {
    assert_ptr_equal(user, calls);
    assert_string_equal(assignment->pipeline, "tally");
    assert_string_equal(assignment->topic, "clicks");
    wr_status status = note('a');
    if (status == WR_OK) *state = calloc(1, sizeof(int64_t));
    return status;
}

static void revoked(void *state) {
    note('r');
    free(state);
}

static void lost(void *state) {
    note('l');
    free(state);
}

/* The gauge shows how many records the state has seen. */
static wr_status number(wr_partition *out, const wr_record *, void *state) {
    return wr_gauge(out, wr_str("seen"), NULL, 0, (double)++*(int64_t *)state);
}

static wr_status save(wr_saver *saver, void *state) {
    assert_ok(wr_save(saver, state, 3));
    assert_ok(wr_save(saver, (char *)state + 3, sizeof(int64_t) - 3));
    return note('s');
}

static wr_status restore(wr_text saved, void *state) {
    assert_int_equal(saved.size, sizeof(int64_t));
    memcpy(state, saved.data, saved.size);
    return note('o');
}

static void window_closed(void *, const wr_row *row) {
    note('w');
    add_to_totals(&closed, row);
}

static void flushed(const wr_flush *flush, void *) {
    note('f');
    last_flush = *flush;
}

static const wr_processor processor = {.version = WR_PROCESSOR_VERSION,
                                       .user = calls,
                                       .record = number,
                                       .assigned = assigned,
                                       .revoked = revoked,
                                       .lost = lost,
                                       .save = save,
                                       .restore = restore,
                                       .window_closed = window_closed,
                                       .flushed = flushed};

/* Leaves two records in a snapshot, and the partition revoked. */
static int store_two_records(void **) {
    memset(calls, 0, sizeof calls);
    closed = (totals){0};
    start(processor, "pipeline=tally\ntopic=clicks");
    feed(START_MS, "x");
    feed(START_MS, "x");
    assert_ok(wr_driver_revoke(driver, 0));
    assert_calls("asfr");
    return 0;
}

static void fail_next(char call, wr_status status) {
    failing_call = call;
    failure = status;
}

static void each_partitions_state_comes_back_with_its_offset(void **) {
    assert_int_equal(last_flush.next_offset, 2);
    assert_ok(wr_driver_assign(driver, 1));
    assert_ok(wr_driver_assign(driver, 0));
    assert_calls("aao");
    feed(START_MS, "x");
    assert_ok(wr_driver_feed(driver, 1, &(wr_record){.timestamp_ms = START_MS + MINUTE_MS}));
    assert_rows(spilt(), "gauge seen +60 count=1 last=1; gauge seen count=3 last=3");
}

static void a_partition_is_revoked_once_stored_and_otherwise_lost(void **) {
    assert_ok(wr_driver_assign(driver, 0));
    restart();
    assert_calls("aorao");
    feed(START_MS, "x");
    stop_driver(NULL);
    assert_calls("l");
}

static void closed_rows_are_shown_before_their_commit(void **) {
    assert_ok(wr_driver_assign(driver, 0));
    feed(START_MS + 1, "x");
    assert_int_equal(closed.rows, 0);
    advance(MINUTE_MS);
    assert_calls("aosf"); /* a checkpoint, within the grace period */
    advance(10000);
    assert_calls("swf");
    assert_true(closed.count == 3 && closed.sum == 6 && closed.last_row.window_start_ms == START_MS);
    assert_true(last_flush.windows == 1 && last_flush.rows == 1 && last_flush.next_offset == 3);
    assert_int_equal(last_flush.watermark_ms, START_MS + 66000);
}

static void a_passing_failure_to_take_the_partition_is_tried_again(void **) {
    const struct {
        char call;
        const char *calls;
    } cases[] = {{'a', "aaor"}, {'o', "aolaor"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fail_next(cases[i].call, WR_RETRY);
        assert_ok(wr_driver_assign(driver, 0));
        assert_int_equal(try_feed(START_MS, wr_str("x")), WR_RETRY);
        advance(100);
        assert_ok(wr_driver_revoke(driver, 0));
        assert_calls(cases[i].calls);
    }
    assert_ok(wr_driver_assign(driver, 0));
    assert_rows(spilt(), "gauge seen count=2 last=2");
}

static void a_state_that_cannot_be_restored_stops_the_partition_and_writes_nothing(void **) {
    fail_next('o', WR_BAD_RECORD);
    assert_int_equal(wr_driver_assign(driver, 0), WR_FAILED);
    assert_contains(wr_driver_error(driver), "clicks[0]");
    assert_int_equal(wr_driver_advance(driver, HOUR_MS), WR_FAILED);
    assert_int_equal(wr_driver_revoke(driver, 0), WR_FAILED);
    assert_calls("aol");
    assert_int_equal(stats().flushes, 1);
}

static void a_passing_failure_to_save_delays_the_flush(void **) {
    assert_ok(wr_driver_assign(driver, 0));
    feed(START_MS, "x");
    fail_next('s', WR_RETRY);
    restart();
    assert_calls("aossfrao");
    fail_next('s', WR_RETRY);
    assert_int_equal(wr_driver_spill(driver), WR_RETRY);
    advance(100);
    assert_calls("sswf");
    assert_rows(stored(), "gauge seen count=3 last=3");
}

static void a_state_that_cannot_be_saved_is_lost_with_its_records(void **) {
    assert_ok(wr_driver_assign(driver, 0));
    feed(START_MS, "x");
    fail_next('s', WR_FAILED);
    assert_int_equal(wr_driver_revoke(driver, 0), WR_FAILED);
    assert_contains(wr_driver_error(driver), "cannot save");
    assert_calls("aosl");
    assert_int_equal(last_flush.next_offset, 2);
}

static void the_driver_refuses_a_partition_in_the_wrong_state(void **) {
    assert_int_equal(try_feed(START_MS, wr_str("x")), WR_MISUSE);
    assert_int_equal(wr_driver_revoke(driver, 0), WR_MISUSE);
    assert_int_equal(wr_driver_assign(driver, 2), WR_MISUSE);
    assert_int_equal(wr_driver_assign(driver, -1), WR_MISUSE);
    assert_int_equal(wr_driver_advance(driver, -1), WR_MISUSE);
    assert_int_equal(wr_driver_advance(driver, INT64_MAX), WR_MISUSE);
    assert_ok(wr_driver_assign(driver, 0));
    assert_int_equal(wr_driver_assign(driver, 0), WR_MISUSE);
    assert_contains(wr_driver_error(driver), "already");
}

#define AFTER_TWO_RECORDS(test) cmocka_unit_test_setup_teardown(test, store_two_records, stop_driver)

int main(void) {
    const struct CMUnitTest tests[] = {
        AFTER_TWO_RECORDS(each_partitions_state_comes_back_with_its_offset),
        AFTER_TWO_RECORDS(a_partition_is_revoked_once_stored_and_otherwise_lost),
        AFTER_TWO_RECORDS(closed_rows_are_shown_before_their_commit),
        AFTER_TWO_RECORDS(a_passing_failure_to_take_the_partition_is_tried_again),
        AFTER_TWO_RECORDS(a_state_that_cannot_be_restored_stops_the_partition_and_writes_nothing),
        AFTER_TWO_RECORDS(a_passing_failure_to_save_delays_the_flush),
        AFTER_TWO_RECORDS(a_state_that_cannot_be_saved_is_lost_with_its_records),
        AFTER_TWO_RECORDS(the_driver_refuses_a_partition_in_the_wrong_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
