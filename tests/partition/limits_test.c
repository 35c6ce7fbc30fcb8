/* Keys, and the limits on a record and a series. */
#include "support/rig.h"

#include <stdio.h>

static char filler[WR_MAX_RECORD_BYTES + 1];
static size_t tested_size;

static wr_text text_of(size_t size) {
    return wr_span(filler, size);
}

static wr_status count_with(wr_partition *out, wr_tag tag) {
    return wr_count(out, wr_str("m"), &tag, 1, 1);
}

static wr_status long_key(wr_partition *out) {
    wr_set_key(out, text_of(tested_size));
    return wr_count(out, wr_str("m"), NULL, 0, 1);
}

static wr_status long_name(wr_partition *out) {
    return wr_count(out, text_of(tested_size), NULL, 0, 1);
}

static wr_status long_tag_name(wr_partition *out) {
    return count_with(out, (wr_tag){text_of(tested_size), text_of(0)});
}

static wr_status long_tag_value(wr_partition *out) {
    return count_with(out, (wr_tag){text_of(1), text_of(tested_size)});
}

static wr_status many_tags(wr_partition *out) {
    wr_tag tags[WR_MAX_TAGS + 1];
    for (size_t i = 0; i < tested_size; i++) tags[i] = (wr_tag){text_of(1), text_of(i)};
    return wr_count(out, wr_str("m"), tags, tested_size, 1);
}

/* The most tags too, which makes the longest identity that there can be. */
static wr_status long_series(wr_partition *out) {
    wr_tag tags[WR_MAX_TAGS];
    size_t left = tested_size - strlen("app") - strlen("m");
    for (size_t i = 0; i < WR_MAX_TAGS; i++) {
        size_t size = i + 1 < WR_MAX_TAGS ? i + 150 : left - 1;
        tags[i] = (wr_tag){text_of(1), text_of(size)};
        left -= 1 + size;
    }
    return wr_count(out, wr_str("m"), tags, WR_MAX_TAGS, 1);
}

static wr_status (*stretch)(wr_partition *out);

static wr_status run_stretch(wr_partition *out, const wr_record *, void *) {
    return stretch(out);
}

static void assert_only_letter_names(size_t limit) {
    char phrase[64];
    snprintf(phrase, sizeof phrase, "limit of %zu", limit);
    assert_int_equal(stored()->letter_count, 1);
    assert_contains(stored()->letters[0].reason, phrase);
}

static void a_series_at_each_limit_counts_and_one_past_it_is_a_dead_letter(void **) {
    const struct {
        wr_status (*stretch)(wr_partition *out);
        size_t limit;
    } limits[] = {{long_key, WR_MAX_KEY_BYTES},       {long_name, WR_MAX_NAME_BYTES},
                  {long_tag_name, WR_MAX_NAME_BYTES}, {long_tag_value, WR_MAX_TAG_VALUE_BYTES},
                  {many_tags, WR_MAX_TAGS},           {long_series, WR_MAX_SERIES_BYTES}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        stretch = limits[i].stretch;
        start_with(run_stretch, "max_series_per_key=5");
        for (tested_size = limits[i].limit; tested_size <= limits[i].limit + 1; tested_size++)
            feed(START_MS, "x");
        restart();
        assert_int_equal(only_row().count, 1);
        assert_only_letter_names(limits[i].limit);
    }
}

static wr_status count(wr_partition *out, const wr_record *, void *) {
    return wr_count(out, wr_str("m"), NULL, 0, 1);
}

static void a_record_past_the_size_limit_never_reaches_the_processor(void **) {
    start_with(count, "");
    assert_ok(try_feed(START_MS, text_of(WR_MAX_RECORD_BYTES)));
    assert_ok(try_feed(START_MS, text_of(WR_MAX_RECORD_BYTES + 1)));
    assert_int_equal(only_row().count, 1);
    assert_only_letter_names(WR_MAX_RECORD_BYTES);
    assert_int_equal(stored()->letters[0].payload_size, WR_MAX_RECORD_BYTES);
}

static void feed_key(wr_text key) {
    assert_ok(wr_driver_feed(driver, 0, &(wr_record){key, wr_str("m:1|c"), 0, START_MS}));
}

static void list_key(void *list, const wr_row *row) {
    sprintf(strchr(list, '\0'), "<%.*s>%d", (int)row->key.size, row->key.data, (int)row->count);
}

static void odd_keys_are_kept_and_never_merge(void **) {
    const wr_text keys[] = {BYTES("ab"),          BYTES("ab\0c"),    BYTES("ab\0"), BYTES("ab\xFF"),
                            BYTES("\\x61620063"), BYTES("\xC3\xA9"), BYTES(""),     wr_span(NULL, 0)};
    const char *expected[] = {"<ab>2",        "<\\x61620063>2", "<\\x616200>2",
                              "<\\x6162ff>2", "<\xC3\xA9>2",    "<\\x5c783631363230303633>2",
                              "<>4"};
    /* The second remembers series by their spelling, under each key. */
    const wr_processor processors[] = {{.version = WR_PROCESSOR_VERSION, .record = count},
                                       wr_statsd_processor()};
    for (size_t which = 0; which < COUNT_OF(processors); which++) {
        start(processors[which], "");
        for (size_t i = 0; i < 2 * COUNT_OF(keys); i++) feed_key(keys[i % COUNT_OF(keys)]);
        restart();
        assert_int_equal(spilt()->row_count, COUNT_OF(expected));
        char list[512] = "";
        wr_driver_rows(driver, list_key, list);
        for (size_t i = 0; i < COUNT_OF(expected); i++) assert_contains(list, expected[i]);
    }
}

static void the_key_limit_holds_for_a_records_key_and_its_hex_form(void **) {
    static const char zeros[WR_MAX_KEY_BYTES / 2];
    const wr_text too_long[] = {text_of(WR_MAX_KEY_BYTES + 1), wr_span(zeros, sizeof zeros)};
    for (size_t i = 0; i < COUNT_OF(too_long); i++) {
        start_with(count, "");
        feed_key(too_long[i]);
        feed_key(wr_span(too_long[i].data, too_long[i].size - 1));
        assert_int_equal(only_row().key.size, WR_MAX_KEY_BYTES);
        assert_only_letter_names(WR_MAX_KEY_BYTES);
    }
}

static void series_past_the_cap_overflow_and_totals_stay(void **) {
    start(wr_dogstatsd_processor(), "max_series_per_key=2");
    for (int round = 0; round < 2; round++) {
        for (int i = 1; i <= 5; i++) feed(START_MS, "hits:%d|c|#user:%d", i, i);
        feed(START_MS, "load:7|g");
        feed_key(wr_str("modest"));
        restart();
    }
    feed(START_MS + MINUTE_MS, "hits:5|c|#user:5");
    assert_rows(spilt(), "counter hits user=1 count=2 sum=2; counter hits user=2 count=2 sum=4; "
                         "counter hits user=5 +60 count=1 sum=5; "
                         "counter hits windrow_overflow=true count=6 sum=24; counter m count=2 sum=2; "
                         "gauge load windrow_overflow=true count=2 last=7");
    assert_int_equal(stats().overflow_updates, 8);
    assert_string_equal(stats().overflow_key, "app");
}

static void the_cap_holds_in_coarser_windows(void **) {
    start(wr_dogstatsd_processor(), "max_series_per_key=3\nwindow=1m\nwindow=1h");
    for (int i = 0; i < 20; i++) feed(START_MS + i / 2 * MINUTE_MS, "hits:2|c|#user:%d", i);
    spilt();
    assert_int_equal(totals_of(MINUTE_MS).rows, 20);
    assert_int_equal(totals_of(HOUR_MS).rows, 4);
    assert_true(totals_of(HOUR_MS).sum == 40);
}

static void an_overflowing_key_is_cut_between_characters(void **) {
    char key[301] = "";
    for (char *end = key; end < key + 300;) end = stpcpy(end, "\xC3\xA9");
    start(wr_statsd_processor(), "max_series_per_key=1");
    assert_ok(wr_driver_feed(driver, 0, &(wr_record){wr_str(key), wr_str("a:1|c\nb:1|c"), 0, START_MS}));
    key[254] = '\0';
    assert_string_equal(stats().overflow_key, key);
}

int main(void) {
    memset(filler, 'x', sizeof filler);
    const struct CMUnitTest tests[] = {
        DRIVEN(a_series_at_each_limit_counts_and_one_past_it_is_a_dead_letter),
        DRIVEN(a_record_past_the_size_limit_never_reaches_the_processor),
        DRIVEN(odd_keys_are_kept_and_never_merge),
        DRIVEN(the_key_limit_holds_for_a_records_key_and_its_hex_form),
        DRIVEN(series_past_the_cap_overflow_and_totals_stay),
        DRIVEN(the_cap_holds_in_coarser_windows),
        DRIVEN(an_overflowing_key_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
