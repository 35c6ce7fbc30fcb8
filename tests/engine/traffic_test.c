#include "engine/traffic.h"
#include "support/test.h"

#include <stdio.h>

static wr_traffic traffic;
static wr_hot_key hottest[WR_HOT_KEYS];
static uint64_t samples;

static int reset(void **) {
    traffic = (wr_traffic){0};
    samples = 0;
    return 0;
}

static void offer(wr_text key) {
    if (!wr_traffic_wants_sample(&traffic)) return;
    wr_traffic_sample(&traffic, key);
    samples++;
}

static void assert_hot(size_t place, const char *key, double share) {
    wr_traffic_name_hottest(&traffic, hottest);
    assert_string_equal(hottest[place].key, key);
    assert_float_equal(hottest[place].share, share, 0.03);
}

static void hot_keys_that_come_in_turn_are_found_among_a_million_from_few_samples(void **) {
    enum { RECORDS = 2000000 };
    for (int i = 0; i < RECORDS; i++)
        offer(i % 4 == 1 ? wr_str("whale") : i % 8 == 2 ? wr_str("seal") : wr_span(&i, sizeof i));
    assert_hot(0, "whale", 0.25);
    assert_hot(1, "seal", 0.125);
    assert_true(hottest[2].share < 0.01 && samples < RECORDS / 100);
}

static void a_key_that_cools_gives_way(void **) {
    for (int i = 0; i < 100000; i++) offer(wr_str("old"));
    for (int period = 0; period < 12; period++) {
        wr_traffic_fade(&traffic);
        for (int i = 0; i < 10000; i++) offer(wr_str(i % 2 ? "new" : ""));
    }
    assert_hot(0, "new", 0.5);
}

static void any_key_is_named_in_printable_text(void **) {
    char long_key[500];
    memset(long_key, 0xFF, sizeof long_key);
    for (int i = 0; i < 3; i++) offer(wr_span("a\0\x1b\\\n", 5));
    offer(wr_span(long_key, sizeof long_key));
    assert_hot(0, "a\\x00\\x1b\\x5c\\x0a", 0.75);
    assert_contains(hottest[1].key, "\\xff\\xff...");
    assert_true(hottest[2].share == 0 && !hottest[2].key[0]);
}

static void shares_of_one_key_from_several_workers_add_up(void **) {
    wr_hot_key merged[WR_HOT_KEYS] = {0};
    for (int i = 0; i < 2 * WR_HOT_KEYS; i++)
        wr_hot_keys_add(merged, (wr_hot_key){{(char)('a' + i)}, i / 1000.0});
    wr_hot_keys_add(merged, (wr_hot_key){"k", 0.5});
    assert_true(strcmp(merged[0].key, "k") == 0 && merged[0].share > 0.505);
    assert_string_equal(merged[1].key, "p");
    assert_string_equal(merged[WR_HOT_KEYS - 1].key, "i");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(hot_keys_that_come_in_turn_are_found_among_a_million_from_few_samples, reset),
        cmocka_unit_test_setup(a_key_that_cools_gives_way, reset),
        cmocka_unit_test_setup(any_key_is_named_in_printable_text, reset),
        cmocka_unit_test(shares_of_one_key_from_several_workers_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
