#include "json/run.h"

#include <stdio.h>
#include <stdlib.h>

/* Each event's `n` is a different power of two, so the sum says which ones counted. */
static void assert_splits(const char *record, int events, int sum, const char *dead) {
    char expected[128] = "";
    if (events)
        snprintf(expected, sizeof expected, "k/events{} %d %d\nk/n{} %d %d\n", events, events, events, sum);
    run result = run_record("json.sum=n", record);
    assert_string_equal(result.payloads, dead);
    assert_string_equal(result.rows, expected);
}

static void every_layout_gives_the_same_events(void **) {
    const char *records[] = {
        "{\"n\":1}\n{\"n\":2}\n",
        "\xEF\xBB\xBF{\"n\":1}\r\n\r\n  \r\n\xEF\xBB\xBF{\"n\":2}",
        "{\"n\":1}{\"n\":2}",
        "[{\"n\":1},{\"n\":2}]",
        "[{\"n\":1}]\n[]\n[{\"n\":2}]",
        "\xEF\xBB\xBF[\r\n  {\r\n    \"n\": 1\r\n  },\r\n  {\r\n    \"n\": 2\r\n  }\r\n]\r\n",
        "{\n  \"n\": 1\n}\n{\n\"n\": 2,\n\"a\": [\n{\"n\": 4}\n]\n}",
        "[{\"n\":1,\"s\":\"},{\\\"]\\\\\"},{\"n\":2,\"a\":[1,{\"n\":4}]}]",
    };
    for (size_t i = 0; i < COUNT_OF(records); i++) assert_splits(records[i], 2, 3, "");
}

static void a_bad_event_fails_alone(void **) {
    assert_splits("{\"n\":1}\nnonsense\n[INFO] up\n7\n{\"n\":2}", 2, 3, "nonsense|[INFO] up|7|");
    assert_splits("{\"n\":\n{\"n\":1}\r\n{\"n\":\"ab\r\n{\"n\":2}", 2, 3, "{\"n\":|{\"n\":\"ab|");
    assert_splits("{\"n\":4} x\n{\"n\":4}}\n {\"n\":1}", 1, 1, "{\"n\":4} x|{\"n\":4}}|");
    assert_splits("[{\"n\":1}, {\"n\":NaN}, null, [{\"n\":4}], {\"n\":2}]", 2, 3,
                  "{\"n\":NaN}|null|[{\"n\":4}]|");
    assert_splits("{\"n\":4,\"s\":\"\xFF\"}\n{\"n\":1}", 1, 1, "{\"n\":4,\"s\":\"\xFF\"}|");
}

static void objects_inside_a_broken_event_are_not_events(void **) {
    assert_splits("{\n  \"a\": [\n    {\"n\":4}\n  ],\n}\n{\"n\":1}", 1, 1,
                  "{\n  \"a\": [\n    {\"n\":4}\n  ],\n}|");
    assert_splits("[\n  {\"n\":4},\n  {\"n\":8}", 0, 0, "[\n  {\"n\":4},\n  {\"n\":8}|");
}

static void records_without_events_leave_nothing(void **) {
    assert_splits("", 0, 0, "");
    assert_splits(" \r\n", 0, 0, "");
    assert_splits("[ ]", 0, 0, "");
}

static void schema_registry_framing_is_skipped(void **) {
    run self;
    run_start(&self, "json.sum=n");
    run_feed(&self, wr_span("\0\0\0\1\n{\"n\":5}", 12));
    run_store(&self);
    assert_string_equal(self.rows, "k/events{} 1 1\nk/n{} 1 5\n");
    run_end(&self);
}

static run run_nested(size_t depth) {
    char *record = malloc(2 * depth + 64), *at = stpcpy(record, "[{},{\"a\":");
    memset(at, '[', depth - 1);
    at[depth - 1] = '0';
    memset(at + depth, ']', depth - 1);
    memcpy(at + 2 * depth - 1, "}]", 3);
    run result = run_record("", record);
    free(record);
    return result;
}

static void depth_is_limited(void **) {
    assert_string_equal(run_nested(64).rows, "k/events{} 2 2\n");
    for (size_t depth = 65; depth < 2000000; depth *= 160) {
        run result = run_nested(depth);
        assert_string_equal(result.rows, "k/events{} 1 1\n");
        assert_contains(result.reasons, "depth is over the limit of 64");
    }
}

static void a_flood_of_bad_events_ends_in_one_dead_letter(void **) {
    static char record[1000000];
    char *at = stpcpy(record, "{}\n");
    while (at < record + sizeof record - 3) at = stpcpy(at, "x\n");
    run result = run_record("", record);
    assert_string_equal(result.rows, "");
    assert_int_equal(result.dead_letters, 1);
    assert_contains(result.reasons, "limit of 32 MiB");
}

/* Whatever comes before them, lines that start at the margin and are whole must count. */
static void damage_never_reaches_the_next_line(void **) {
    const char event[] = "{\"n\":0,\"a\":[{\"b\":\"x\\\"y\"},[1,2]],\"c\":{\"d\":null}}";
    enum { RECORDS = 3000 };
    uint64_t seed = 7;
    run self;
    run_start(&self, "json.where=n=1");
    for (int i = 0; i < RECORDS; i++) {
        char record[256];
        int cut = 1 + (int)(next_random(&seed) % (sizeof event - 2));
        int second_cut = 1 + (int)(next_random(&seed) % (sizeof event - 2));
        snprintf(record, sizeof record, "%.*s\n{\"n\":1}\n%.*s", cut, event, second_cut, event);
        run_feed(&self, wr_str(record));
    }
    run_store(&self);
    assert_string_equal(self.rows, "k/events{} 3000 3000\n");
    assert_int_equal(self.dead_letters, 2 * RECORDS);
    run_end(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_the_same_events),
        cmocka_unit_test(a_bad_event_fails_alone),
        cmocka_unit_test(objects_inside_a_broken_event_are_not_events),
        cmocka_unit_test(records_without_events_leave_nothing),
        cmocka_unit_test(schema_registry_framing_is_skipped),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(a_flood_of_bad_events_ends_in_one_dead_letter),
        cmocka_unit_test(damage_never_reaches_the_next_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
