/* Key 0 takes a chosen share, and a thousand others the rest. Key N's own partition is N modulo their number.
 */
#include "kafka/hot_keys.h"
#include "support/test.h"

#include <stdlib.h>

enum { PARTITIONS = 20, COLD_KEYS = 1000 };

static struct {
    wr_hot_keys *keys;
    int64_t now_ms;
    uint64_t random;
    int loads[PARTITIONS];
} the;

static void begin(int32_t max_width) {
    free(the.keys);
    memset(&the, 0, sizeof the);
    the.keys = wr_hot_keys_create(max_width);
}

static int draw(int below) {
    the.random = the.random * 6364136223846793005 + 1442695040888963407;
    return (int)((the.random >> 33) % below);
}

static wr_placement send_one(int number) {
    wr_text key = wr_span(&number, sizeof number);
    wr_hot_keys_count(the.keys, key, 1, PARTITIONS, the.now_ms);
    wr_placement place = wr_hot_keys_place(the.keys, key);
    the.loads[(number + place.step) % PARTITIONS]++;
    return place;
}

static void send_mix(int records, int hot_percent) {
    for (int i = 0; i < records; i++) {
        if (draw(100) < hot_percent)
            send_one(0);
        else
            assert_int_equal(send_one(1 + draw(COLD_KEYS)).width, 1);
    }
}

static void no_share_overloads_a_partition(void **) {
    enum { RECORDS = 200000 };
    static const int percents[] = {0, 1, 3, 5, 10, 25, 50, 80, 100};
    for (size_t i = 0; i < COUNT_OF(percents); i++) {
        begin(PARTITIONS);
        send_mix(RECORDS, percents[i]);
        for (int partition = 0; partition < PARTITIONS; partition++)
            assert_in_range(the.loads[partition], 0, RECORDS / PARTITIONS * 3 / 2);
        assert_int_equal(send_one(0).width > 1, percents[i] >= 3);
    }
}

static void a_key_takes_no_more_partitions_than_allowed(void **) {
    begin(4);
    send_mix(10000, 100);
    for (int partition = 0; partition < PARTITIONS; partition++)
        assert_int_equal(the.loads[partition] > 0, partition < 4);
}

static void assert_cooled(void) {
    wr_placement place = send_one(0);
    assert_true(place.width == 1 && place.step == 0);
}

static void a_key_returns_when_its_share_falls(void **) {
    begin(PARTITIONS);
    send_mix(50000, 80);
    assert_int_equal(send_one(0).width, PARTITIONS);
    send_mix(100000, 0);
    assert_cooled();
}

static void a_key_returns_when_traffic_ebbs(void **) {
    begin(PARTITIONS);
    send_mix(50000, 80);
    the.now_ms += 10000;
    assert_cooled();
}

static void a_trickle_is_never_spread(void **) {
    begin(PARTITIONS);
    for (; the.now_ms < 600000; the.now_ms += 10) assert_int_equal(send_one(0).width, 1);
}

static void hot_keys_are_found_among_a_million_others(void **) {
    enum { HOT_KEYS = 10 };
    begin(PARTITIONS);
    for (int i = 0; i < 2000000; i++) send_one(i % 2 ? HOT_KEYS + i : draw(HOT_KEYS));
    for (int key = 0; key < HOT_KEYS; key++) assert_in_range(send_one(key).width, 3, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_share_overloads_a_partition),
        cmocka_unit_test(a_key_takes_no_more_partitions_than_allowed),
        cmocka_unit_test(a_key_returns_when_its_share_falls),
        cmocka_unit_test(a_key_returns_when_traffic_ebbs),
        cmocka_unit_test(a_trickle_is_never_spread),
        cmocka_unit_test(hot_keys_are_found_among_a_million_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
