/* Readers on several threads, beside the cache's own. */
#include "base/clock.h"
#include "cache/shelf.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, KEYS = 200, PATIENCE_MS = 60000 };

#define AWAIT(condition)                                                                                     \
    for (int64_t until_ms = wr_steady_ms() + PATIENCE_MS; !(condition); usleep(1000))                        \
    assert_true(wr_steady_ms() < until_ms)

static atomic_bool is_stuck, has_stuck, is_done;
static atomic_int wrong_answers;
static _Atomic int64_t switch_ms;
static _Atomic uint64_t last_seed;
static pthread_t threads[THREADS];

static void stick(void) {
    for (; is_stuck; usleep(1000)) has_stuck = true;
}

static void start_threads(void *(*run)(void *)) {
    is_done = false;
    for (size_t i = 0; i < THREADS; i++) assert_ok(pthread_create(&threads[i], NULL, run, NULL));
}

static void join_threads(void) {
    is_done = true;
    for (size_t i = 0; i < THREADS; i++) assert_ok(pthread_join(threads[i], NULL));
    assert_int_equal(wrong_answers, 0);
}

static void *wait_for_one_key(void *unused) {
    wr_cache_reader *own;
    const wr_cache_value *value;
    wrong_answers += wr_cache_reader_create(&own, cache, NULL, NULL) != WR_OK ||
                     wr_cache_get(own, key_of(1), START_MS, PATIENCE_MS, &value) != WR_OK ||
                     total_of(value) != 10;
    wr_cache_reader_destroy(own);
    return unused;
}

static void concurrent_misses_make_one_load(void **) {
    open_cache((wr_cache_options){.refresh_ms = DAY_MS});
    put_for_ever(1, 10);
    shelf.after_reading = stick;
    is_stuck = true;
    start_threads(wait_for_one_key);
    AWAIT(cache_stats().misses == THREADS);
    assert_int_equal(try_get(1, 5), WR_RETRY);
    is_stuck = false;
    join_threads();
    AWAIT(wakes == 1);
    assert_ok(try_get(1, 0));
    assert_int_equal(shelf.keys_asked, 1);
}

static void stick_once(void) {
    if (!has_stuck) stick();
}

static void neither_hits_nor_misses_wait_for_a_refresh(void **) {
    open_cache((wr_cache_options){.refresh_ms = DAY_MS});
    put_for_ever(1, 10);
    put_for_ever(2, 20);
    shelf.after_reading = stick_once;
    assert_int_equal(total_at(1, START_MS), 10);
    has_stuck = false;
    is_stuck = true;
    shelf.rows[1][0].amount = 11;
    wr_cache_invalidate(cache, key_of(1));
    AWAIT(has_stuck);
    assert_int_equal(total_at(2, START_MS), 20);
    assert_int_equal(total_at(1, START_MS), 10);
    is_stuck = false;
    AWAIT(total_at(1, START_MS) == 11);
}

/* A total's last digit tells the side of the switch, and its entries must add up to it. */
static void *read_until_done(void *unused) {
    wr_cache_reader *own;
    wrong_answers += wr_cache_reader_create(&own, cache, NULL, NULL) != WR_OK;
    for (uint64_t seed = ++last_seed; own && !is_done;) {
        uint64_t random = next_random(&seed);
        int64_t at_ms = switch_ms - (int64_t)(random >> 20 & 1);
        const wr_cache_value *value;
        wr_status status = wr_cache_get(own, key_of((int)(random % KEYS)), at_ms, random >> 21 & 1, &value);
        if (status == WR_OK)
            wrong_answers += value->count != 2 || total_of(value) % 10 != (at_ms < switch_ms ? 1 : 2) ||
                             total_of(value) - total_of(value) % 10 != *(int64_t *)value->entries[1].object;
        else
            wrong_answers += status != WR_RETRY;
        wr_cache_release(own);
    }
    wr_cache_reader_destroy(own);
    return unused;
}

static void values_stay_whole_through_changes_refreshes_and_evictions(void **) {
    open_cache((wr_cache_options){.refresh_ms = 5, .max_bytes = 80000, .batch_keys = 16});
    switch_ms = wr_wall_ms() + HOUR_MS;
    for (int key = 0; key < KEYS; key++) {
        put(key, 0, 1, WR_NO_START, switch_ms);
        put(key, 1, 2, switch_ms, WR_NO_END);
        put(key, 2, 10, WR_NO_START, WR_NO_END);
    }
    start_threads(read_until_done);
    for (int round = 0; round < 20; round++) {
        wr_cache_stats before = cache_stats();
        for (int key = 0; key < KEYS; key++) {
            shelf.rows[key][2].amount += 10;
            wr_cache_invalidate(cache, key_of(key));
        }
        AWAIT(cache_stats().hits > before.hits + 2000 && cache_stats().evictions > before.evictions);
    }
    join_threads();
    for (int key = 0; key < KEYS; key++) AWAIT(total_at(key, switch_ms) == 212);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CACHE_TEST(concurrent_misses_make_one_load),
        CACHE_TEST(neither_hits_nor_misses_wait_for_a_refresh),
        CACHE_TEST(values_stay_whole_through_changes_refreshes_and_evictions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
