/* Seeded histories of changes, lookups and outages, held against the shelf itself. */
#include "cache/shelf.h"
#include "support/allocations.h"

enum { KEYS = 40, SETTLE_MS = 2000 };

static int below(uint64_t *seed, int limit) {
    return (int)(next_random(seed) % (uint64_t)limit);
}

/* Whole seconds, so that entries share instants and lookups meet them. */
static int64_t some_time(uint64_t *seed, int64_t now_ms) {
    return (now_ms / 1000 + below(seed, 60) - 30) * 1000;
}

static void change(uint64_t *seed, int64_t now_ms) {
    int key = below(seed, KEYS), row = below(seed, SHELF_ROWS);
    int64_t start_ms = below(seed, 3) ? some_time(seed, now_ms) : WR_NO_START;
    int64_t end_ms = below(seed, 3) ? some_time(seed, now_ms) : WR_NO_END;
    put(key, row, (int64_t)below(seed, 4) << 8 * row, start_ms, end_ms);
    wr_cache_invalidate(cache, key_of(key));
}

/* Any lookup may fail, but one that succeeds is right. */
static void look_up(uint64_t *seed, int64_t now_ms) {
    int key = below(seed, KEYS);
    int64_t at_ms = some_time(seed, now_ms) - below(seed, 2);
    const wr_cache_value *value;
    if (wr_cache_get(reader, key_of(key), at_ms, below(seed, 2), &value) == WR_OK)
        assert_int_equal(total_of(value), expected_total(key, at_ms));
    wr_cache_release(reader);
}

static void settle(int64_t *now_ms) {
    wr_cache_tend(cache, *now_ms += SETTLE_MS);
    wr_cache_tend(cache, *now_ms += SETTLE_MS);
}

static void live(uint64_t seed, int steps, bool has_outages) {
    int64_t now_ms = START_MS;
    for (int step = 0; step < steps; step++) {
        if (below(&seed, 2)) {
            shelf.is_away = false;
            change(&seed, now_ms);
            settle(&now_ms);
        }
        shelf.is_away = has_outages && below(&seed, 5) == 0;
        for (int i = 0; i < 8; i++) look_up(&seed, now_ms);
        wr_cache_tend(cache, now_ms += below(&seed, 3000));
    }
}

static void assert_all_is_right(void) {
    int64_t later_ms = START_MS + DAY_MS;
    shelf.is_away = false;
    settle(&later_ms);
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(total_at(key, START_MS), expected_total(key, START_MS));
}

static void every_answer_is_what_the_source_holds_for_that_instant(void **state) {
    for (uint64_t seed = 1; seed <= 60; seed++) {
        open_cache(
            (wr_cache_options){.is_manual = true, .max_bytes = seed % 3 * 5000, .batch_keys = seed % 7});
        live(seed, 400, true);
        assert_all_is_right();
        assert_true(cache_stats().hits > 100);
        assert_int_equal(close_cache(state), 0);
    }
}

static void no_failed_allocation_gives_a_wrong_answer_or_leaks(void **state) {
    uint64_t nth = 1;
    for (bool has_failed = true; has_failed; nth++) {
        memset(shelf.rows, 0, KEYS * sizeof *shelf.rows);
        for (int key = 0; key < KEYS; key++) put(key, 0, 1, key % 2 ? START_MS : WR_NO_START, WR_NO_END);
        fail_allocation_once(nth);
        wr_status status = try_open_cache((wr_cache_options){.is_manual = true, .max_bytes = 8000});
        if (status == WR_OK) live(1, 10, false);
        has_failed = stop_failing_allocations() > 0;
        if (status == WR_OK)
            assert_all_is_right();
        else
            assert_int_equal(status, WR_NO_MEMORY);
        assert_int_equal(close_cache(state), 0);
    }
    assert_true(nth > 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CACHE_TEST(every_answer_is_what_the_source_holds_for_that_instant),
        CACHE_TEST(no_failed_allocation_gives_a_wrong_answer_or_leaks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
