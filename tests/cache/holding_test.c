/* Lookups from a processor: under the driver as users have it, and with records held as under an engine. */
#include "cache/shelf.h"
#include "flush/headers.h"
#include "flush/lane.h"
#include "support/allocations.h"

static wr_lane *lane; /* of the first partition */
static int64_t offset;
static int worker_wakes;

/* Looks up the record's key, or else each word of its value. Each byte of the header "times" adds the amount
 * once more. It overlooks failures. */
static wr_status add_amounts(wr_partition *out, const wr_record *record, void *) {
    if (out->assignment.partition == 0) lane = (wr_lane *)out;
    if (!record->key.data && !record->value.data) return WR_OK;
    wr_text words = record->key.data ? record->key : record->value;
    int64_t total = 0;
    for (size_t start = 0, end = 0; end <= words.size; end++) {
        if (end < words.size && words.data[end] != ' ') continue;
        const wr_cache_value *value;
        if (wr_lookup(out, cache, wr_span(words.data + start, end - start), &value) == WR_OK)
            total += total_of(value);
        start = end + 1;
    }
    total *= (int64_t)wr_header(out, "times").size + 1;
    wr_set_key(out, wr_str(""));
    wr_count(out, wr_str("amount"), NULL, 0, total);
    return WR_OK;
}

static void start_driven(wr_cache_options options, const char *settings) {
    options.is_manual = true;
    open_cache(options);
    for (int key = 0; key < SHELF_KEYS; key++) put_for_ever(key, key);
    start_with(add_amounts, settings);
}

static wr_status feed_key(int32_t partition, int key, int64_t time_ms) {
    return wr_driver_feed(driver, partition, &(wr_record){key_of(key), wr_str("x"), 0, time_ms});
}

static void assert_stored(int64_t count, int64_t sum) {
    assert_ok(wr_driver_spill(driver));
    assert_int_equal(totals_of(MINUTE_MS).count, count);
    assert_int_equal((int64_t)totals_of(MINUTE_MS).sum, sum);
}

static void a_lookup_is_as_of_the_events_time(void **) {
    start_driven((wr_cache_options){0}, "");
    put(1, 0, 1, WR_NO_START, START_MS - DAY_MS);
    put(1, 1, 100, START_MS - DAY_MS, START_MS);
    for (int64_t ago_ms = 0; ago_ms <= DAY_MS; ago_ms += DAY_MS) {
        assert_ok(feed_key(0, 1, START_MS - ago_ms - 1));
        assert_ok(feed_key(0, 1, START_MS - ago_ms));
    }
    assert_stored(4, 201);
    assert_int_equal(cache_stats().loads, 1);
}

static void a_revoked_partition_takes_only_its_own_keys_along(void **) {
    start_driven((wr_cache_options){0}, "");
    assert_ok(wr_driver_assign(driver, 1));
    for (int key = 0; key < 10; key++) assert_ok(feed_key(key % 2, key, START_MS));
    assert_ok(feed_key(1, 0, START_MS));
    assert_ok(try_get(2, 0));
    assert_ok(wr_driver_revoke(driver, 0));
    assert_int_equal(cache_stats().keys, 7);
    assert_ok(wr_driver_revoke(driver, 1));
    assert_int_equal(cache_stats().keys, 1);
    assert_int_equal(cache_stats().loads, 10);
}

static void among_many_partitions_a_revoke_makes_no_other_load_again(void **) {
    enum { MANY = 200 };
    start_driven((wr_cache_options){.refresh_ms = REFRESH_MS}, "");
    stop_driver(NULL);
    wr_config *config = config_of("");
    wr_processor processor = {.version = WR_PROCESSOR_VERSION, .record = add_amounts};
    assert_ok(wr_driver_create(&driver, config, &processor, MANY, START_MS, NULL));
    wr_config_destroy(config);
    for (int i = 0; i < MANY; i++) assert_ok(wr_driver_assign(driver, i));
    for (int i = 0; i < MANY; i++) assert_ok(feed_key(i, i, START_MS));
    for (int i = 0; i < MANY / 2; i++) assert_ok(wr_driver_revoke(driver, i));
    for (int i = MANY / 2; i < MANY; i++) assert_ok(feed_key(i, i, START_MS));
    assert_int_equal(cache_stats().loads, MANY);
    wr_cache_tend(cache, START_MS + REFRESH_MS);
    assert_int_equal(cache_stats().keys, MANY / 2);
    for (int i = MANY / 2; i < MANY; i++) assert_ok(wr_driver_revoke(driver, i));
    assert_int_equal(cache_stats().keys, 0);
}

static void the_driver_takes_no_record_that_it_cannot_look_up(void **) {
    start_driven((wr_cache_options){0}, "");
    shelf.is_away = true;
    assert_int_equal(feed_key(0, 5, START_MS), WR_RETRY);
    shelf.is_away = false;
    advance(1000);
    assert_ok(feed_key(0, 5, START_MS));
    assert_stored(1, 5);
}

static void count_wake(void *) {
    worker_wakes++;
}

/* From here on the test plays the source, and the worker believes that it has a thread. */
static void start_holding(wr_cache_options options, const char *settings) {
    start_driven(options, settings);
    assert_ok(wr_driver_feed(driver, 0, &(wr_record){.timestamp_ms = START_MS}));
    lane->crew->context.wake = count_wake;
    offset = 1;
    worker_wakes = 0;
}

static void arrive(int key) {
    wr_lane_read(lane, &(wr_record){key_of(key), wr_str("x"), offset++, START_MS});
}

static void arrive_keyless(wr_text words) {
    wr_lane_read(lane, &(wr_record){{0}, words, offset++, START_MS});
}

static void load_and_resume(int64_t after_ms) {
    wr_cache_tend(cache, START_MS + after_ms);
    while (wr_lane_can_resume(lane)) advance(0);
}

static void held_records_load_in_one_batch_and_delay_no_other_partition(void **) {
    start_holding((wr_cache_options){0}, "");
    assert_ok(wr_driver_assign(driver, 1));
    assert_ok(try_get(1, 1));
    uint64_t bytes = stats().memory_bytes;
    for (int i = 0; i < 3000; i++) arrive(i % 1000);
    wr_lane_reach_end(lane, offset + 1);
    assert_true(stats().memory_bytes > bytes + 3000 * sizeof(wr_record));
    assert_ok(feed_key(1, 1, START_MS));
    assert_int_equal(stats().records, 2);
    assert_true(lane->is_reading && !lane->at_end);

    load_and_resume(0);
    assert_int_equal(worker_wakes, 1);
    assert_true(lane->at_end);
    assert_int_equal(lane->partition.position.next_offset, offset + 1);
    assert_int_equal(cache_stats().loads, 2);
    assert_int_equal(stats().retries, 0);
    assert_stored(3001, 3 * 999 * 500 + 1);
}

static void copy_headers(wr_source *, wr_buffer *to) {
    if (offset % 2) wr_headers_append(to, "times", wr_span("xxxxxxxx", (size_t)offset));
}

static void held_records_keep_their_own_headers(void **) {
    start_holding((wr_cache_options){0}, "");
    lane->crew->source->copy_headers = copy_headers;
    for (int key = 1; key <= 1000; key *= 10) arrive(key);
    load_and_resume(0);
    arrive(1);
    assert_stored(5, 1 + 4 * 10 + 100 + 6 * 1000 + 1);
}

static void want_the_value(wr_cache_reader *ahead, const wr_record *record, void *) {
    wr_cache_prefetch(ahead, record->value);
}

static void a_look_ahead_finds_keys_again_after_an_outage(void **) {
    start_holding((wr_cache_options){.look_ahead = want_the_value}, "");
    shelf.is_away = true;
    for (int key = 0; key < 100; key++) arrive_keyless(key_of(key));
    load_and_resume(0);
    assert_int_equal(stats().records, 1);
    shelf.is_away = false;
    load_and_resume(1000);
    load_and_resume(1000);
    assert_in_range(cache_stats().loads, 2, 3);
    assert_stored(100, 99 * 50);
}

static void a_value_that_cannot_be_parsed_makes_dead_letters_until_it_is_mended(void **) {
    start_holding((wr_cache_options){.refresh_ms = REFRESH_MS}, "");
    put_for_ever(5, -1);
    for (int key = 5; key <= 7; key++) arrive(key);
    load_and_resume(0);
    arrive(5);
    load_and_resume(1000);
    assert_int_equal(stats().rejects, 2);
    assert_int_equal(cache_stats().loads, 1);
    put_for_ever(5, 50);
    load_and_resume(REFRESH_MS);
    arrive(5);
    assert_stored(3, 6 + 7 + 50);
}

static void a_cache_too_small_for_one_records_keys_still_serves_it(void **) {
    start_holding((wr_cache_options){.max_bytes = 1, .batch_keys = 1}, "");
    arrive_keyless(wr_str("1 2 3"));
    arrive_keyless(wr_str("3 40 500"));
    for (int round = 0; round < 3; round++) load_and_resume(0);
    assert_stored(2, 549);
}

static void reading_pauses_at_the_bound_and_goes_on_after_the_held_records(void **) {
    start_holding((wr_cache_options){0}, "memory=16MiB");
    while (lane->is_reading && offset < 1000000) arrive(1);
    advance(1000);
    assert_false(lane->is_reading);
    assert_in_range(stats().memory_bytes, 1 << 20, 2 << 20);
    load_and_resume(0);
    assert_true(lane->is_reading && !lane->is_verified);
    offset--;
    arrive(1);
    assert_true(lane->is_verified);
    assert_stored(offset - 1, offset - 1);
    assert_in_range(stats().memory_bytes, 0, 1 << 19);
}

static void held_records_stop_at_the_write_budget(void **) {
    start_holding((wr_cache_options){0}, "");
    lane->crew->allowance = 10;
    for (int i = 1; i <= 100; i++)
        wr_lane_read(lane, &(wr_record){key_of(1), wr_str("x"), offset++, START_MS - i * HOUR_MS});
    wr_cache_tend(cache, START_MS);
    wr_lane_resume(lane);
    assert_in_range(lane->partition.unsealed_records, 5, 20);
    assert_false(wr_lane_can_resume(lane));
    lane->crew->allowance = 0;
    advance(0);
    load_and_resume(0);
    assert_stored(100, 100);
}

static void a_revoke_leaves_held_records_to_the_next_owner(void **) {
    start_holding((wr_cache_options){0}, "");
    for (int key = 0; key < 10; key++) arrive(key);
    assert_ok(wr_driver_revoke(driver, 0));
    assert_int_equal(stats().memory_bytes + stats().lost_partitions, 0);
    wr_cache_tend(cache, START_MS);
    assert_int_equal(cache_stats().keys + cache_stats().loads + (uint64_t)worker_wakes, 0);
    assert_ok(wr_driver_assign(driver, 0));
    assert_ok(wr_driver_feed(driver, 0, &(wr_record){.timestamp_ms = START_MS}));
    assert_int_equal(lane->partition.position.last_offset, 1);
}

static void a_bounded_run_ends_only_after_its_held_records(void **state) {
    (void)state;
    static wr_goal goal = {.end = 4};
    start_holding((wr_cache_options){0}, "");
    lane->goal = &goal;
    while (lane->is_reading && offset < 100) arrive((int)offset);
    assert_int_equal(lane->state, WR_LANE_RUNNING);
    load_and_resume(0);
    assert_int_equal(lane->state, WR_LANE_FINISHED);
    assert_stored(3, 6);
}

static void records_that_the_log_has_lost_are_not_applied(void **) {
    start_holding((wr_cache_options){0}, "");
    for (int way = 0; way < 3; way++) {
        offset = 1;
        for (int i = 0; i < 3; i++) arrive(way + 1);
        offset = 2;
        if (way == 0) arrive(9);
        if (way == 1) wr_lane_reach_end(lane, 2);
        if (way == 2) wr_lane_out_of_range(lane, 0, 2);
        assert_false(lane->is_reading);
        load_and_resume(0);
        advance(5000);
        assert_true(lane->is_reading);
    }
    assert_stored(0, 0);
}

static void records_that_retention_took_while_they_were_held_still_count(void **) {
    start_holding((wr_cache_options){0}, "");
    arrive(7);
    wr_lane_out_of_range(lane, offset, offset);
    load_and_resume(0);
    assert_stored(1, 7);
}

static void no_failed_allocation_skips_a_record(void **state) {
    enum { RECORDS = 30 };
    for (uint64_t nth = 1, failed = 1; failed; nth++) {
        start_holding((wr_cache_options){0}, "");
        fail_allocation_once(nth);
        for (int round = 0; round < 4; round++) {
            offset = wr_holding_has_records(&lane->holding) ? offset : lane->partition.position.next_offset;
            while (lane->is_reading && offset <= RECORDS) arrive((int)offset);
            wr_cache_tend(cache, START_MS + round * 5000);
            wr_lane_resume(lane);
            spare_allocations(true); /* the driver's store does not survive a failure */
            advance(5000);
            spare_allocations(false);
        }
        failed = stop_failing_allocations();
        assert_stored(RECORDS, RECORDS * (RECORDS + 1) / 2);
        assert_int_equal(close_cache(state), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CACHE_TEST(a_lookup_is_as_of_the_events_time),
        CACHE_TEST(a_revoked_partition_takes_only_its_own_keys_along),
        CACHE_TEST(among_many_partitions_a_revoke_makes_no_other_load_again),
        CACHE_TEST(the_driver_takes_no_record_that_it_cannot_look_up),
        CACHE_TEST(held_records_load_in_one_batch_and_delay_no_other_partition),
        CACHE_TEST(held_records_keep_their_own_headers),
        CACHE_TEST(a_look_ahead_finds_keys_again_after_an_outage),
        CACHE_TEST(a_value_that_cannot_be_parsed_makes_dead_letters_until_it_is_mended),
        CACHE_TEST(a_cache_too_small_for_one_records_keys_still_serves_it),
        CACHE_TEST(reading_pauses_at_the_bound_and_goes_on_after_the_held_records),
        CACHE_TEST(held_records_stop_at_the_write_budget),
        CACHE_TEST(a_revoke_leaves_held_records_to_the_next_owner),
        CACHE_TEST(a_bounded_run_ends_only_after_its_held_records),
        CACHE_TEST(records_that_the_log_has_lost_are_not_applied),
        CACHE_TEST(records_that_retention_took_while_they_were_held_still_count),
        CACHE_TEST(no_failed_allocation_skips_a_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
