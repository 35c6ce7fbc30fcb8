#include "json/run.h"

#include <stdio.h>

static void assert_rows(const char *settings, const char *record, const char *rows) {
    run result = run_record(settings, record);
    assert_string_equal(result.reasons, "");
    assert_string_equal(result.rows, rows);
}

static void assert_rejects(const char *settings, const char *record, const char *reason) {
    run result = run_record(settings, record);
    assert_contains(result.reasons, reason);
    assert_int_equal(result.dead_letters, 1);
    assert_string_equal(result.rows, "");
}

static void dotted_paths_find_every_nesting(void **) {
    assert_rows("json.sum=a.b.c",
                "[{\"a\":{\"b\":{\"c\":1}}}, {\"a.b\":{\"c\":2}}, {\"a\":{\"b.c\":4}}, "
                "{\"a.b.c\":8,\"a\":{\"b.c\":null}},"
                " {\"\\u0061.b.c\":16}, {\"a\":7,\"c\":32,\"b\":{\"c\":64}}]",
                "k/a.b.c{} 5 31\nk/events{} 6 6\n");
}

static void more_metrics_than_one_lookup_takes_all_count(void **) {
    for (int count = WR_FIND_AT_ONCE - 1; count <= WR_FIND_AT_ONCE + 1; count++) {
        char settings[1024] = "json.sum=absent\n", members[512] = "", rows[1024] = "k/events{} 2 2\n";
        for (int i = 10; i < 10 + count; i++) {
            sprintf(settings + strlen(settings), "json.sum=n%d\n", i);
            sprintf(members + strlen(members), ",\"n%d\":%d", i, i);
            sprintf(rows + strlen(rows), "k/n%d{} 2 %d\n", i, 2 * i);
        }
        char record[2048];
        snprintf(record, sizeof record, "[{%s},{%s}]", members + 1, members + 1);
        assert_rows(settings, record, rows);
    }
}

static void quoted_numbers_count_and_blanks_are_left_out(void **) {
    assert_rows("json.histogram=n",
                "[{\"n\":\"1\"},{\"n\":\" +2.5 \"},{\"n\":\"-1e1\"},{\"n\":[20,\"40\"]},"
                "{\"n\":null},{\"n\":\"\"},{\"n\":\"-\"},{}]",
                "k/events{} 8 8\nk/n{} 5 53.5\n");
}

static void what_is_not_a_number_rejects_the_whole_event(void **) {
    const char *values[] = {"\"12ms\"", "\"1,234\"", "\"NaN\"", "\"inf\"",
                            "\"0x10\"", "\"1e999\"", "true",    "{}"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char record[64];
        snprintf(record, sizeof record, "{\"good\":1,\"n\":%s}", values[i]);
        assert_rejects("json.sum=good\njson.gauge=n", record, "the field \"n\" is");
    }
}

static void keep_row_n(void *user, const wr_row *row) {
    if (row->name.size == 1) *(wr_row *)user = *row;
}

static void assert_total(const char *record, int64_t high, uint64_t low) {
    run self;
    run_start(&self, "json.sum=n");
    run_feed(&self, wr_str(record));
    run_store(&self);
    wr_row row = {0};
    wr_driver_rows(self.driver, keep_row_n, &row);
    assert_int_equal(row.count, 2);
    assert_int_equal(row.whole_high, high);
    assert_int_equal(row.whole_low, low);
    run_end(&self);
}

static void integers_keep_all_64_bits(void **) {
    assert_total("[{\"n\":9007199254740993},{\"n\":\"9007199254740993\"}]", 0, 18014398509481986);
    assert_total("[{\"n\":-9223372036854775808},{\"n\":\"-9223372036854775807\"}]", -1, 1);
    assert_total("[{\"n\":18446744073709551615},{\"n\":\"9223372036854775809\"}]", 1, UINT64_C(1) << 63);
    assert_rows("json.distinct=u",
                "[{\"u\":18446744073709551615},{\"u\":18446744073709551614},"
                "{\"u\":\"18446744073709551614\"}]",
                "k/events{} 3 3\nk/u{} 3 2\n");
}

static void wider_integers_keep_their_digits(void **) {
    assert_rows("json.sum=n\njson.tag=t\njson.tag=s",
                "{\"id\":340282366920938463463374607431768211455,\"n\":2,\"t\":-9223372036854775809,"
                "\"s\":\"\\\"18446744073709551616\",\"f\":1.00000000000000000000001}",
                "k/events{s=\"18446744073709551616,t=-9223372036854775809} 1 1\n"
                "k/n{s=\"18446744073709551616,t=-9223372036854775809} 1 2\n");
}

static void tags_come_from_any_scalar_or_array(void **) {
    assert_rows("json.tag=t",
                "[{\"t\":200},{\"t\":\"200\"},{\"t\":2e2},{\"t\":-0.1},{\"t\":true},{\"t\":\"\"},"
                "{\"t\":[\"b\",1,null]},{\"t\":[1,\"b\"]},{\"t\":null},{\"t\":[]},{}]",
                "k/events{t=-0.1} 1 1\nk/events{t=1,t=b} 2 2\nk/events{t=200} 3 3\nk/events{t=true} 1 1\n"
                "k/events{t=} 1 1\nk/events{} 3 3\n");
    assert_rows("json.tag=a\njson.tag=b\njson.tag=a", "[{\"a\":1},{\"b\":1}]",
                "k/events{a=1} 1 1\nk/events{b=1} 1 1\n");
    assert_rejects("json.tag=t", "{\"t\":{}}", "the field \"t\" is an object");
    assert_rejects("json.tag=t", "{\"t\":\"a\\u0000\"}", "NUL");
}

static void limits_are_named(void **) {
    char record[70000];
    snprintf(record, sizeof record, "{\"t\":\"%066000d\"}", 0);
    assert_rejects("json.tag=t", record, "limit of 8192");
    assert_rejects("json.key=t", record, "limit of 1024");
    char *at = stpcpy(record, "{\"t\":[0");
    for (int i = 1; i <= WR_MAX_TAGS; i++) at += snprintf(at, 8, ",%d", i);
    memcpy(at, "]}", 3);
    assert_rejects("json.tag=t", record, "limit of 128");
}

static void the_key_is_the_records_a_fields_or_none(void **) {
    const char *record = "[{\"id\":\"a\"},{\"id\":7},{}]";
    assert_rows("", record, "k/events{} 3 3\n");
    assert_rows("json.key=none", record, "/events{} 3 3\n");
    assert_rows("json.key=id", record, "/events{} 1 1\n7/events{} 1 1\na/events{} 1 1\n");
}

static void events_must_pass_every_filter(void **) {
    assert_rows("json.where=s=200\njson.where=q=a=b\njson.sum=n",
                "[{\"s\":200,\"q\":\"a=b\",\"n\":1},{\"s\":\"200\",\"q\":[\"c\",\"a=b\"],\"n\":2},"
                "{\"s\":200,\"q\":\"a\",\"n\":4},{\"q\":\"a=b\",\"n\":\"not a number\"}]",
                "k/events{} 2 2\nk/n{} 2 3\n");
    assert_rows("json.where=v=1.50", "[{\"v\":1.5},{\"v\":\"1.50\"},{\"v\":\"1.5\"}]", "k/events{} 2 2\n");
    assert_rows("json.where=ok=true\njson.time=t", "{\"ok\":false}", "");
}

static void assert_last_second_of_window(const char *settings, const char *time) {
    char record[128];
    snprintf(record, sizeof record, "{\"t\":%s}", time);
    run result = run_record(settings, record);
    assert_string_equal(result.reasons, "");
    if (result.window_start_ms != INT64_C(1772582400000)) fail_msg("%s is in another window", time);
}

static void times_in_every_unit_find_their_window(void **) {
    const char *times[] = {"1772582459",
                           "1772582459999",
                           "1772582459999999",
                           "1772582459999999999",
                           "1772582459.9999997",
                           "1772582459999.9",
                           "1.772582459e9",
                           "1.772582459e18",
                           "\"1772582459\"",
                           "\"1772582459999999999\"",
                           "\"1772582459.999999999\"",
                           "\"2026-03-04T05:45:59.9999999999+05:45\""};
    for (size_t i = 0; i < COUNT_OF(times); i++) assert_last_second_of_window("json.time=t", times[i]);
    assert_last_second_of_window("json.time=t\njson.time_format=%m/%d/%Y %T", "\"03/04/2026 00:00:59\"");
    assert_last_second_of_window("json.time=t\njson.time_format=%m/%d/%Y %T", "\"2026-03-04 00:00:59\"");
    assert_last_second_of_window("json.time=t\njson.time_format=%Y%m%d%H%M%S", "20260304000059");
}

static void unusable_times_name_the_cause(void **) {
    assert_rejects("json.time=t", "{}", "the field \"t\" is missing");
    assert_rejects("json.time=t", "{\"t\":null}", "needs its --time field");
    assert_rejects("json.time=t", "{\"t\":\"03/04/2026\"}", "ambiguous; give it with --time-format");
    assert_rejects("json.time=t", "{\"t\":\"yesterday\"}", "--time-format");
    assert_rejects("json.time=t\njson.time_format=%d/%m/%Y", "{\"t\":\"04/25/2026\"}",
                   "matches --time-format");
    assert_rejects("json.time=t", "{\"t\":18446744073709551615}", "too large");
    const char *wild[] = {"{\"t\":0}",
                          "{\"t\":-1.5}",
                          "{\"t\":-9223372036854775808}",
                          "{\"t\":9223372036854775807}",
                          "{\"t\":1e300}",
                          "{\"t\":\"0001-01-01T00:00:00Z\"}",
                          "{\"t\":\"9999-12-31\"}"};
    for (size_t i = 0; i < COUNT_OF(wild); i++) assert_rejects("json.time=t", wild[i], "time");
}

static void a_field_that_never_appears_is_reported_once(void **) {
    run self;
    run_start(&self, "json.sum=byts\njson.tag=status\njson.tag=rare\njson.gauge=empty");
    for (int i = 1; i <= 2000; i++) {
        assert_int_equal(self.warnings[0] != '\0', i > 1000);
        run_feed(&self,
                 wr_str(i == 999 ? "{\"rare\":1}" : "{\"bytes\":1,\"http\":{\"status\":2},\"empty\":null}"));
    }
    run_end(&self);
    assert_contains(self.warnings, "\"byts\" (json.sum) never appears in the first 1000 events; the nearest "
                                   "name that does is \"bytes\"\n");
    assert_contains(self.warnings, "is \"http.status\"\n");
    assert_string_equal(strchr(strchr(self.warnings, '\n') + 1, '\n'), "\n");
}

static void a_short_run_is_reported_as_it_ends(void **) {
    assert_string_equal(run_record("json.time=Time", "[{\"time\":1},{\"x\":2}]").warnings,
                        "the field \"Time\" (json.time) never appears in the first 2 events; the nearest "
                        "name that does is \"time\"\n");
}

static void unusable_settings_are_refused(void **) {
    const char *cases[][2] = {{"json.where=a", "FIELD=VALUE"},
                              {"json.where=a!=b", "FIELD=VALUE"},
                              {"json.where==b", "field name"},
                              {"json.sum=events", "json.gauge"},
                              {"json.time_format=%F", "needs json.time"},
                              {"json.time=t\njson.time_format=dd/MM/yyyy", "strptime"},
                              {"json.time=t\njson.time_format=%F %Q", "%Q"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        wr_config *config = config_of(cases[i][0]);
        wr_processor processor;
        wr_error error;
        assert_int_equal(wr_json_processor_create(&processor, config, &error), WR_MISUSE);
        assert_contains(error.message, cases[i][1]);
        wr_config_destroy(config);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dotted_paths_find_every_nesting),
        cmocka_unit_test(more_metrics_than_one_lookup_takes_all_count),
        cmocka_unit_test(quoted_numbers_count_and_blanks_are_left_out),
        cmocka_unit_test(what_is_not_a_number_rejects_the_whole_event),
        cmocka_unit_test(integers_keep_all_64_bits),
        cmocka_unit_test(wider_integers_keep_their_digits),
        cmocka_unit_test(tags_come_from_any_scalar_or_array),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(the_key_is_the_records_a_fields_or_none),
        cmocka_unit_test(events_must_pass_every_filter),
        cmocka_unit_test(times_in_every_unit_find_their_window),
        cmocka_unit_test(unusable_times_name_the_cause),
        cmocka_unit_test(a_field_that_never_appears_is_reported_once),
        cmocka_unit_test(a_short_run_is_reported_as_it_ends),
        cmocka_unit_test(unusable_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
