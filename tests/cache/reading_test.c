/* A reader on a manual cache, so that every instant is exact. */
#include "cache/shelf.h"

#define MANUAL(...) open_cache((wr_cache_options){.is_manual = true, __VA_ARGS__})

static void load_keys(int count) {
    for (int key = 0; key < count; key++) wr_cache_prefetch(reader, key_of(key));
    wr_cache_tend(cache, START_MS);
}

static void misses_load_together_and_wake_the_reader_once(void **) {
    MANUAL(.batch_keys = 100);
    put_for_ever(7, 70);
    for (int i = 0; i < 500; i++) assert_int_equal(try_get(i % 250, 0), WR_RETRY);
    assert_int_equal(wakes, 0);
    wr_cache_tend(cache, START_MS);
    assert_int_equal(wakes, 1);
    for (int key = 0; key < 250; key++) assert_int_equal(total_at(key, START_MS), key == 7 ? 70 : 0);
    assert_int_equal(shelf.keys_asked, 250);
    assert_int_equal(cache_stats().loads, 3);
    assert_int_equal(cache_stats().misses, 500);
    assert_int_equal(cache_stats().hits, 250);
    assert_int_equal(cache_stats().keys, 250);
}

static void ten_thousand_entries_switch_at_one_instant_with_no_work(void **) {
    const int64_t midnight_ms = START_MS + 30000;
    MANUAL(.refresh_ms = DAY_MS);
    for (int key = 0; key < SHELF_KEYS; key++) {
        put(key, 0, 1, WR_NO_START, midnight_ms);
        put(key, 1, 20, midnight_ms, WR_NO_END);
        put(key, 2, 300, WR_NO_START, WR_NO_END);
    }
    load_keys(SHELF_KEYS);
    for (int64_t now_ms = START_MS; now_ms <= midnight_ms - 5000; now_ms += 500) {
        int before = shelf.combined;
        wr_cache_tend(cache, now_ms);
        assert_in_range(shelf.combined - before, 0, SHELF_KEYS / 5);
    }
    assert_int_equal(shelf.combined, 2 * SHELF_KEYS);
    for (int key = 0; key < SHELF_KEYS; key++) {
        assert_int_equal(total_at(key, midnight_ms - 1), 301);
        assert_int_equal(total_at(key, midnight_ms), 320);
    }
    int objects = shelf.objects;
    wr_cache_tend(cache, midnight_ms + MINUTE_MS);
    assert_int_equal(shelf.objects, objects - SHELF_KEYS);
    assert_int_equal(shelf.combined, 2 * SHELF_KEYS);
    assert_int_equal(cache_stats().late_builds, 0);
    assert_int_equal(total_at(0, midnight_ms - 1), 301);
    assert_int_equal(cache_stats().late_builds, 1);
    assert_int_equal(shelf.keys_asked, SHELF_KEYS);
}

static void a_refresh_is_spread_out_in_full_batches_and_keeps_unchanged_objects(void **) {
    MANUAL(.refresh_ms = REFRESH_MS);
    for (int key = 0; key < SHELF_KEYS; key++) put_for_ever(key, 1);
    load_keys(SHELF_KEYS);
    put_for_ever(3, 2);
    put_for_ever(4, 0);
    for (int64_t now_ms = START_MS; shelf.keys_asked < 2 * SHELF_KEYS; now_ms += 1000) {
        assert_true(now_ms < START_MS + 2 * REFRESH_MS);
        uint64_t before = cache_stats().refreshes;
        wr_cache_tend(cache, now_ms);
        assert_in_range(cache_stats().refreshes - before, 0, now_ms >= START_MS + REFRESH_MS * 3 / 4);
    }
    assert_int_equal(cache_stats().refreshes, 10);
    assert_int_equal(shelf.combined, SHELF_KEYS + 1);
    assert_int_equal(total_at(3, START_MS), 2);
    assert_int_equal(total_at(4, START_MS), 0);
}

static void the_last_good_value_serves_while_the_source_is_away(void **) {
    MANUAL(.refresh_ms = 1000);
    put_for_ever(1, 10);
    assert_int_equal(total_at(1, START_MS), 10);
    shelf.is_away = true;
    put_for_ever(1, 11);
    assert_int_equal(try_get(2, 0), WR_RETRY);
    wr_cache_tend(cache, START_MS);
    assert_int_equal(wakes, 1);
    assert_int_equal(try_get(2, 0), WR_FAILED);
    assert_int_equal(try_get(3, 1000), WR_FAILED);
    for (int ms = 0; ms < 20000; ms += 10) {
        wr_cache_tend(cache, START_MS + ms);
        assert_int_equal(total_at(1, START_MS), 10);
    }
    assert_in_range(cache_stats().failures, 10, 20);
    assert_in_range(shelf.warnings, 1, 4);
    shelf.is_away = false;
    wr_cache_tend(cache, START_MS + 22000);
    assert_int_equal(total_at(1, START_MS), 11);
    assert_ok(try_get(2, 1000));
}

static void a_bad_key_or_value_spoils_no_other(void **) {
    MANUAL();
    put_for_ever(1, 10);
    put_for_ever(2, -1);
    wr_cache_prefetch(reader, key_of(-1));
    load_keys(100);
    assert_int_equal(try_get(-1, 0), WR_BAD_RECORD);
    assert_int_equal(try_get(2, 0), WR_BAD_RECORD);
    for (int key = 3; key < 100; key++) assert_ok(try_get(key, 0));
    put_for_ever(1, -1);
    put_for_ever(2, 20);
    wr_cache_invalidate(cache, key_of(1));
    wr_cache_invalidate(cache, key_of(2));
    wr_cache_tend(cache, START_MS + 1000);
    assert_int_equal(total_at(1, START_MS), 10);
    assert_int_equal(total_at(2, START_MS), 20);
    assert_int_equal(cache_stats().failures, 3);
}

static void change_the_first_key(void) {
    shelf.after_reading = NULL;
    put_for_ever(0, 2);
    wr_cache_invalidate(cache, key_of(0));
}

static void a_change_during_a_load_is_not_missed(void **) {
    MANUAL();
    put_for_ever(0, 1);
    shelf.after_reading = change_the_first_key;
    wr_cache_invalidate(cache, key_of(5));
    load_keys(1);
    assert_int_equal(total_at(0, START_MS), 2);
    assert_int_equal(cache_stats().keys, 1);
}

static void a_value_lasts_until_it_is_released(void **) {
    MANUAL();
    put_for_ever(0, 1);
    const wr_cache_value *value;
    assert_ok(wr_cache_get(reader, key_of(0), START_MS, 1, &value));
    change_the_first_key();
    wr_cache_tend(cache, START_MS);
    assert_int_equal(shelf.objects, 4);
    assert_int_equal(*(const int64_t *)value->entries[0].object, 1);
    wr_cache_release(reader);
    wr_cache_tend(cache, START_MS);
    assert_int_equal(shelf.objects, 2);
}

static void a_flood_of_keys_stays_within_the_bound_and_spares_those_in_use(void **) {
    enum { BOUND = 100000, HOT = 20 };
    MANUAL(.max_bytes = BOUND);
    load_keys(HOT);
    for (int key = HOT; key < 20000; key++) {
        assert_ok(try_get(key % HOT, 0));
        assert_ok(try_get(key, 1));
        assert_in_range(cache_stats().bytes, 1, BOUND);
    }
    assert_int_equal(cache_stats().keys + cache_stats().evictions, 20000);
    for (int key = 20000; key < 40000; key++) assert_int_equal(try_get(key, 0), WR_RETRY);
    assert_in_range(cache_stats().bytes, BOUND, BOUND * 5 / 4 + 200);
}

static void wrong_options_are_refused_and_an_endless_key_is_absent(void **) {
    assert_int_equal(try_open_cache((wr_cache_options){.refresh_ms = -1}), WR_MISUSE);
    wr_config *config = config_of("");
    wr_error error;
    assert_int_equal(wr_cache_create(&cache, config, &(wr_cache_options){0}, &error), WR_MISUSE);
    assert_contains(error.message, "WR_CACHE_VERSION");
    wr_cache_options without_source = {.version = WR_CACHE_VERSION};
    assert_int_equal(wr_cache_create(&cache, config, &without_source, &error), WR_MISUSE);
    assert_contains(error.message, "`load`");
    wr_config_destroy(config);

    MANUAL();
    static const char endless[WR_MAX_KEY_BYTES + 1];
    const wr_cache_value *value;
    assert_ok(wr_cache_get(reader, wr_span(endless, sizeof endless), START_MS, 0, &value));
    assert_int_equal(value->count + cache_stats().keys, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CACHE_TEST(misses_load_together_and_wake_the_reader_once),
        CACHE_TEST(ten_thousand_entries_switch_at_one_instant_with_no_work),
        CACHE_TEST(a_refresh_is_spread_out_in_full_batches_and_keeps_unchanged_objects),
        CACHE_TEST(the_last_good_value_serves_while_the_source_is_away),
        CACHE_TEST(a_bad_key_or_value_spoils_no_other),
        CACHE_TEST(a_change_during_a_load_is_not_missed),
        CACHE_TEST(a_value_lasts_until_it_is_released),
        CACHE_TEST(a_flood_of_keys_stays_within_the_bound_and_spares_those_in_use),
        CACHE_TEST(wrong_options_are_refused_and_an_endless_key_is_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
