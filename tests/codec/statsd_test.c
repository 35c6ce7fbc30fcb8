#include "support/outcome.h"

#include <stdio.h>

static const outcome *statsd(const char *lines) {
    return run_record(wr_statsd_processor(), wr_str(lines));
}

static const outcome *dogstatsd(const char *lines) {
    return run_record(wr_dogstatsd_processor(), wr_str(lines));
}

static void assert_clean(const outcome *result, const char *rows) {
    if (result->letter_count) fail_msg("%s: %s", result->letters[0].payload, result->letters[0].reason);
    assert_rows(result, rows);
}

static void assert_both(const char *lines, const char *rows) {
    assert_clean(statsd(lines), rows);
    assert_clean(dogstatsd(lines), rows);
}

static void each_type_has_its_kind(void **) {
    assert_both("a:2|c\na:3|C", "counter a count=2 sum=5");
    assert_both("a:2|g\na:0.5|g", "gauge a count=2 last=0.5");
    assert_both("a:2|ms\na:3|h\na:-1.5|d\na:1|MS", "histogram a count=4 sum=4.5");
    assert_both("a:x|s\na:y|s\na:x|s\na:1|s\na:01|s\na:x:y|s", "distinct a count=6 distinct=5");
    assert_both("a:1|c\na:1|g", "counter a count=1 sum=1; gauge a count=1 last=1");
}

static void numbers_keep_their_value(void **) {
    assert_both("disk:2.5e+9|g", "gauge disk count=1 last=2500000000");
    assert_both("a:9007199254740993|c", "counter a count=1 sum=9007199254740993");
    assert_both("a:9223372036854775807|c\na:-9223372036854775808|c", "counter a count=2 sum=-1");
    assert_both("a:+2|c\na:-.5|c\na:1.|c\na:1E2|c", "counter a count=4 sum=102.5");
}

static void values_that_are_not_finite_fail_alone(void **) {
    const outcome *result = dogstatsd("a:2|c\na:NaN|c\na:+Inf|c\na:3|c");
    assert_rows(result, "counter a count=2 sum=5");
    assert_int_equal(result->letter_count, 2);
}

static void rates_scale_counters_and_histograms(void **) {
    const outcome *result =
        statsd("hits:2|c|@0\nhits:2|c|@-0.5\nhits:2|c|@nan\nhits:2|c|@inf\nhits:2|c|@0.25");
    assert_rows(result, "counter hits count=1 sum=8");
    assert_int_equal(result->letter_count, 4);
    assert_both("a:1|c|@0.1\na:1|c|@0.1\na:1|c\na:1|c|@1", "counter a count=4 sum=22");
    assert_both("a:3|c|@1e-05", "counter a count=1 sum=300000");
    assert_both("a:3|ms|#t|@0.5", "histogram a t= count=2 sum=6");
    assert_both("a:3|g|@0.5\nb:x|s|@0.5", "distinct b count=1 distinct=1; gauge a count=1 last=3");
}

static void a_line_may_hold_several_values(void **) {
    assert_both("a:1:2:3.5|d|@0.5|#t:v\na:1:1|d|@0.5|#t:v", "histogram a t=v count=10 sum=17");
    assert_both("a:1|c:2|ms\na:1|c:2|ms", "counter a count=2 sum=2; histogram a count=2 sum=4");
    assert_both("a:1|c|@0.5:3|c|#t:v", "counter a t=v count=2 sum=5");
}

static void tags_name_one_series_however_spelt(void **) {
    assert_both("a:1|c|#x:1,y:2\na:1|c|#y:2,x:1\na:1|c|#,y:2,,x:1,\na:1|c|#x:1|#y:2",
                "counter a x=1,y=2 count=4 sum=4");
    assert_both("a:1|c|#bare\na:1|c|#bare:", "counter a bare= count=2 sum=2");
    assert_both("a:1|c|#r:2,r:1\na:1|c|#r:1,r:2", "counter a r=1,r=2 count=2 sum=2");
    assert_both("req:1|c|#peer:db1:5432", "counter req peer=db1:5432 count=1 sum=1");
    assert_both("a:1|c|#\na:1|c|\na:1|c", "counter a count=3 sum=3");
}

static void unknown_fields_are_skipped(void **) {
    assert_both("req:1|c|c:abc123\nreq:1|c|e:it-false,cn-app|card:low", "counter req count=2 sum=2");
}

static void a_time_holds_for_its_line_wherever_it_stands(void **) {
    static const char *const endings[] = {"|#t|T%s", "|T%s|#t", "|#t|T%s|c:abc", "|#t|c:abc|T%s",
                                          "|#t|T%s.5"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char format[128], lines[256];
        snprintf(format, sizeof format, "a:1|c%s\na:2|c%s\na:4|c|#t\na:8|c%s", endings[i], endings[i],
                 endings[i]);
        snprintf(lines, sizeof lines, format, "1699999980", "1699999920", "1699999981");
        assert_both(lines, "counter a t= -120 count=1 sum=2; counter a t= -60 count=2 sum=9; "
                           "counter a t= count=1 sum=4");
    }
    assert_both("a:1|c|T1699999980|@0.5\na:1|c", "counter a -60 count=1 sum=2; counter a count=1 sum=1");
}

static void events_checks_and_empty_records_are_ignored(void **) {
    wr_text values[] = {wr_str("_e{5,4}:title|text|#a:b\n_sc|db|0|#a:b\na:1|c"), wr_span(NULL, 0), wr_str(""),
                        wr_str(" \r\n\n")};
    const outcome *result = run_records(wr_dogstatsd_processor(), 1, wr_str("app"), values, COUNT_OF(values));
    assert_clean(result, "counter a count=1 sum=1");
    assert_int_equal(result->ignored, 5);
}

static void line_endings_and_marks_change_nothing(void **) {
    assert_both("\xEF\xBB\xBF"
                "a:1|c|#t:v\r\n\r\n\n  a:1|c|#t:v \t\r\n\xEF\xBB\xBF"
                "a:1|c|#t:v",
                "counter a t=v count=3 sum=3");
}

static void a_signed_gauge_is_a_value_or_a_change(void **) {
    assert_clean(dogstatsd("a:10|g\na:-3|g"), "gauge a count=2 last=-3");
    assert_clean(statsd("a:10|g\na:-3|g\na:+0.5|g"), "gauge a count=3 last=7.5");
    assert_clean(statsd("a:10|g\na:0|g\na:-3|g"), "gauge a count=3 last=-3");
    wr_text values[] = {wr_str("a:1.5|g"), wr_str("a:+2|g")};
    assert_clean(run_records(wr_statsd_processor(), 4, wr_str("app"), values, 2), "gauge a count=2 last=3.5");
}

static void a_change_that_no_partition_can_know_is_refused(void **) {
    wr_text values[] = {wr_str("a:0|g\na:-3|g"), wr_str("a:+2|g\nb:1|c")};
    const outcome *result = run_records(wr_statsd_processor(), 4, wr_span(NULL, 0), values, 2);
    assert_rows(result, "counter b count=1 sum=1; gauge a count=2 last=-3");
    assert_int_equal(result->letter_count, 1);
    assert_string_equal(result->letters[0].payload, "a:+2|g");
}

/* The line comes twice, after good ones, so that it also meets whatever they and it left known. */
static void assert_refused(const char *line, const char *reason) {
    char lines[8192];
    snprintf(lines, sizeof lines, "a:1|c\n%s\r\n%s\na:2|c", line, line);
    const outcome *result = dogstatsd(lines);
    assert_rows(result, "counter a count=2 sum=3");
    assert_int_equal(result->letter_count, 2);
    for (size_t i = 0; i < 2; i++) {
        assert_contains(result->letters[i].reason, reason);
        assert_int_equal(result->letters[i].payload_size, strlen(line));
        assert_int_equal(strncmp(result->letters[i].payload, line, KEPT_BYTES - 1), 0);
    }
}

static void a_bad_line_is_a_dead_letter_alone(void **) {
    static const char *const cases[][2] = {
        {"hello", "name:value|type"},
        {"a:1", "name:value|type"},
        {":1|c", "name:value|type"},
        {"a|b:1|c", "name:value|type"},
        {"a:1|c:2", "name:value|type"},
        {"{\"a\":1}", "name:value|type"},
        {"a:1|", "type \"\""},
        {"a:1|count", "type \"count\""},
        {"a:1|c:2|x", "type \"x\""},
        {"a:|c", "value \"\""},
        {"a:1:x|c", "value \"x\""},
        {"a:1,5|c", "value \"1,5\""},
        {"a:0x10|c", "value \"0x10\""},
        {"a:1e999|c", "finite"},
        {"a:1|c|@2", "at most 1"},
        {"a:1|c|Tnow", "time \"now\""},
        {"a:1|c|T1700000040000", "millisecond"},
        {"a:1|c|T0000000001", "1973"},
        {"a:1|c|T1e300", "2200"},
        {"a:1|c|#t\ra:1|c", "not CR"},
        {"a\xFF:1|c", "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_refused(cases[i][0], cases[i][1]);
}

static void tags_have_a_limit(void **) {
    char line[2048] = "b:1|c|#", *end = line + strlen(line);
    for (int i = 0; i < WR_MAX_TAGS; i++) end += sprintf(end, "t%d,", i);
    const outcome *result = dogstatsd(line);
    assert_int_equal(result->row_count, 1);
    sprintf(end, "another");
    assert_refused(line, "limit of 128 tags");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_has_its_kind),
        cmocka_unit_test(numbers_keep_their_value),
        cmocka_unit_test(values_that_are_not_finite_fail_alone),
        cmocka_unit_test(rates_scale_counters_and_histograms),
        cmocka_unit_test(a_line_may_hold_several_values),
        cmocka_unit_test(tags_name_one_series_however_spelt),
        cmocka_unit_test(unknown_fields_are_skipped),
        cmocka_unit_test(a_time_holds_for_its_line_wherever_it_stands),
        cmocka_unit_test(events_checks_and_empty_records_are_ignored),
        cmocka_unit_test(line_endings_and_marks_change_nothing),
        cmocka_unit_test(a_signed_gauge_is_a_value_or_a_change),
        cmocka_unit_test(a_change_that_no_partition_can_know_is_refused),
        cmocka_unit_test(a_bad_line_is_a_dead_letter_alone),
        cmocka_unit_test(tags_have_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
