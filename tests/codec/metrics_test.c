#include "codec/metrics.h"
#include "codec/metrics_writer.h"
#include "support/outcome.h"

#include <math.h>

#define MESSAGE(spelt, ...)                                                                                  \
    (Windrow__Metrics) {                                                                                     \
        PROTOBUF_C_MESSAGE_INIT(&windrow__metrics__descriptor), {sizeof(spelt) - 1, (uint8_t *)(spelt)},     \
            __VA_ARGS__                                                                                      \
    }
#define COLUMN(name, type, ...) .n_##name = COUNT_OF(((type[]){__VA_ARGS__})), .name = ((type[]){__VA_ARGS__})

/* series = "chits\0a\0b", integers = [3], as any Protobuf library writes them. */
#define THREE_HITS                                                                                           \
    "\x82\x01\x09"                                                                                           \
    "chits\0a\0b"                                                                                            \
    "\x92\x01\x01\x06"

static const outcome *read_bytes(wr_text value) {
    return run_record(wr_protobuf_processor(), value);
}

static const outcome *read_message(Windrow__Metrics metrics) {
    uint8_t packed[1024];
    return read_bytes(wr_span(packed, windrow__metrics__pack(&metrics, packed)));
}

static void framing_and_unknown_fields_change_nothing(void **) {
    wr_text values[] = {BYTES(THREE_HITS), BYTES("\0\0\0\0\x07\0" THREE_HITS),
                        BYTES("\0\0\0\0\x07\x04\x02\x00" THREE_HITS), BYTES(THREE_HITS "\xf8\x01\x01")};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_rows(read_bytes(values[i]), "counter hits a=b count=1 sum=3");
}

static void what_the_writer_packs_is_read_back(void **) {
    wr_tag tags[] = {{wr_str("z"), wr_str("1")}, {wr_str("bare"), wr_span(NULL, 0)}};
    wr_point points[] = {
        {.name = wr_str("zero")},
        {.name = wr_str("big"), .tags = tags, .tag_count = 2, .value.integer = INT64_MAX - 1},
        {.kind = WR_DISTINCT, .name = wr_str("users"), .value.member = wr_str("ann")},
        {.name = wr_str("cost"), .value = {.real = 0.25, .weight = 2}},
        {.kind = WR_GAUGE, .name = wr_str("depth"), .value.integer = -4, .time_ms = START_MS - 1},
        {.kind = WR_DISTINCT, .name = wr_str("users"), .value.member = BYTES("\0\xFF")},
        {.kind = WR_DISTINCT, .name = wr_str("users"), .value.member = wr_str("ann")},
        {.kind = WR_HISTOGRAM, .name = wr_str("wait"), .value = {.real = 1.5, .weight = 3}},
    };
    wr_metrics_writer writer = {0};
    wr_buffer packed = {0};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        assert_ok(wr_metrics_check(&points[i], NULL));
        assert_true(
            wr_metrics_writer_add(&writer, &points[i], points[i].time_ms ? points[i].time_ms : START_MS));
    }
    assert_true(wr_metrics_writer_pack(&writer, &packed));
    assert_rows(read_bytes(wr_buffer_text(&packed)),
                "counter big bare=,z=1 count=1 sum=9223372036854775806; counter cost count=1 sum=0.5; "
                "counter zero count=1 sum=0; distinct users count=3 distinct=2; "
                "gauge depth -60 count=1 last=-4; histogram wait count=3 sum=4.5");
    wr_metrics_writer_free(&writer);
    wr_buffer_free(&packed);
}

static void a_bad_point_is_a_dead_letter_of_its_own_message(void **) {
    const outcome *result = read_message(
        MESSAGE("cacacaca", COLUMN(sizes, uint32_t, 2, 2, 2, 2), COLUMN(reals, double, 2, NAN, INFINITY, 3),
                COLUMN(time_offsets_ms, int64_t, 0, 1, 2, 3), .time_ms = START_MS));
    assert_rows(result, "counter a count=2 sum=5");
    assert_int_equal(result->letter_count, 2);
    Windrow__Metrics *alone = windrow__metrics__unpack(NULL, result->letters[1].payload_size,
                                                       (const uint8_t *)result->letters[1].payload);
    assert_non_null(alone);
    assert_int_equal(alone->series.len, 2);
    assert_memory_equal(alone->series.data, "ca", 2);
    assert_true(alone->n_reals == 1 && isinf(alone->reals[0]));
    assert_int_equal(alone->time_ms + alone->time_offsets_ms[0], START_MS + 2);
    windrow__metrics__free_unpacked(alone, NULL);
}

static void each_fault_is_named(void **) {
    struct {
        Windrow__Metrics message;
        const char *reason;
    } cases[] = {
        {MESSAGE("", .time_ms = START_MS), "no series"},
        {MESSAGE("ca", COLUMN(integers, int64_t, 1, 2)), "one entry for each"},
        {MESSAGE("cacb", COLUMN(sizes, uint32_t, 2, 1)), "add up"},
        {MESSAGE("cacb", COLUMN(sizes, uint32_t, 2, UINT32_MAX, 3)), "add up"},
        {MESSAGE("cacb", COLUMN(sizes, uint32_t, 4, 0)), "above 0"},
        {MESSAGE("da", .time_ms = 0), "0 members for 1"},
        {MESSAGE("xa", .time_ms = 0), "its kind"},
        {MESSAGE("c", .time_ms = 0), "no name"},
        {MESSAGE("ca\0tag", .time_ms = 0), "followed by NUL"},
        {MESSAGE("ca\xFF", .time_ms = 0), "UTF-8"},
        {MESSAGE("ca", COLUMN(integers, int64_t, 1), COLUMN(reals, double, 1)), "both"},
        {MESSAGE("ca", COLUMN(weights, double, -1)), "weight"},
        {MESSAGE("ca", .time_ms = START_MS / 1000), "seconds"},
        {MESSAGE("ca", COLUMN(time_offsets_ms, int64_t, 1), .time_ms = INT64_MAX), "overflows"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const outcome *result = read_message(cases[i].message);
        assert_rows(result, "");
        assert_int_equal(result->letter_count, 1);
        assert_contains(result->letters[0].reason, cases[i].reason);
    }
}

static void text_never_passes_for_a_message(void **) {
    enum { TEXTS = 200, LONGEST = 24 };
    uint64_t seed = 3;
    for (int round = 0; round < 20; round++) {
        char texts[TEXTS][LONGEST];
        wr_text values[TEXTS];
        for (size_t i = 0; i < TEXTS; i++) {
            for (size_t at = 0; at < LONGEST; at++) texts[i][at] = (char)(1 + next_random(&seed) % 127);
            values[i] = wr_span(texts[i], 1 + next_random(&seed) % LONGEST);
        }
        const outcome *result = run_records(wr_protobuf_processor(), 1, wr_str("app"), values, TEXTS);
        assert_int_equal(result->letter_count, TEXTS);
    }
}

static void tombstones_and_empty_records_are_ignored(void **) {
    wr_text values[] = {wr_span(NULL, 0), wr_str("")};
    const outcome *result = run_records(wr_protobuf_processor(), 1, wr_str("app"), values, 2);
    assert_int_equal(result->letter_count, 0);
    assert_int_equal(result->ignored, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(framing_and_unknown_fields_change_nothing),
        cmocka_unit_test(what_the_writer_packs_is_read_back),
        cmocka_unit_test(a_bad_point_is_a_dead_letter_of_its_own_message),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(text_never_passes_for_a_message),
        cmocka_unit_test(tombstones_and_empty_records_are_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
