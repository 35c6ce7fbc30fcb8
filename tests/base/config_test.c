#include "base/config.h"
#include "base/nearest.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static wr_config *config;
static wr_error error;

static int create(void **) {
    return wr_config_create(&config);
}

static int destroy(void **) {
    wr_config_destroy(config);
    return 0;
}

static void set(const char *name, const char *value) {
    if (wr_config_set(config, name, value, &error) != WR_OK) fail_msg("%s", error.message);
}

static void assert_refused(const char *name, const char *value, const char *reason) {
    assert_int_equal(wr_config_set(config, name, value, &error), WR_MISUSE);
    assert_contains(error.message, reason);
}

static wr_status load_bytes(wr_text bytes) {
    char path[] = P_tmpdir "/windrow-settings-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, bytes.data, bytes.size), bytes.size);
    close(fd);
    wr_status status = wr_config_load(config, path, &error);
    unlink(path);
    return status;
}

static void defaults_are_parsed(void **) {
    assert_int_equal(config->memory_bytes, 256 << 20);
    assert_int_equal(config->windows.count, 1);
    assert_int_equal(config->windows.ms[0], 60000);
    assert_int_equal(wr_config_get_number(config, "stop_timeout"), 20000);
    assert_int_equal(wr_config_get_number(config, "window"), -1);
    assert_string_equal(config->postgres, "");
    assert_null(config->pipeline);
    assert_null(wr_config_get(config, "topic", 0));
    assert_int_equal(wr_config_retention_ms(config, 60000), 0);
}

static void quantities_take_the_usual_spellings(void **) {
    static const struct {
        const char *name, *text;
        int64_t value;
    } cases[] = {
        {"grace", "500ms", 500},
        {"GRACE", "60S", 60000},
        {"grace", "1m", 60000},
        {"grace", "1.5 hours", 5400000},
        {"grace", "1h30m", 5400000},
        {"grace", "7d", 604800000},
        {"grace", "0", 0},
        {"Store-Timeout", ".1s", 100},
        {"memory", "256MiB", 268435456},
        {"memory", "1gb", 1000000000},
        {"memory", "1.5 G", 1610612736},
        {"threads", "08", 8},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set(cases[i].name, cases[i].text);
        assert_int_equal(wr_config_get_number(config, cases[i].name), cases[i].value);
    }
    set("until_end", "YES");
    assert_true(config->until_end);
    set("until_end", "Off");
    assert_false(config->until_end);
}

static void a_boolean_reads_as_a_number(void **) {
    assert_int_equal(wr_config_get_number(config, "until_end"), 0);
    set("until_end", "Yes");
    assert_int_equal(wr_config_get_number(config, "until_end"), 1);
}

static void a_wrong_value_names_its_cause_and_changes_nothing(void **) {
    assert_refused("window", "60", "with a unit");
    assert_refused("window", "99ms", "100ms to");
    assert_refused("grace", "0.5ms", "whole milliseconds");
    assert_refused("grace", "-1s", "grace '-1s'");
    assert_refused("grace", "999999999999999999999999999999999999999999999d", "out of range");
    assert_refused("retention", "1M", "minutes or months");
    assert_refused("memory", "15MiB", "16MiB to");
    assert_refused("memory", "18446744073977987072", "out of range");
    assert_refused("threads", "2.5", "whole number");
    assert_refused("threads", "", "whole number");
    assert_refused("format", "stats", "protobuf, statsd, dogstatsd, json");
    assert_refused("topic", "a,b", "once for each");
    assert_refused("topic", "^a.*", "not a topic's name");
    assert_int_equal(config->windows.ms[0], 60000);
    assert_int_equal(config->grace_ms, 5000);
    assert_string_equal(wr_config_get(config, "memory", 0), "256MiB");
    assert_int_equal(config->topics.count, 0);
}

static void a_pipeline_name_is_short_printable_text(void **) {
    set("pipeline", "z\xC3\xA4hler \xF0\x9F\x8C\xBE'; --");
    const char *unprintable[] = {"a\nb",     "\x1B[2J",      "a\xFF",   "cut\xC3",
                                 "\xC2\x9B", "\xED\xA0\x80", "\xC0\xAF"};
    for (size_t i = 0; i < COUNT_OF(unprintable); i++)
        assert_refused("pipeline", unprintable[i], "pipeline: it must be printable");
    assert_refused("pipeline", "", "empty");
    char name[202] = "";
    assert_refused("pipeline", memset(name, 'x', 201), "200 bytes");
    set("pipeline", name + 1);
}

static void a_misspelt_name_suggests_the_nearest(void **) {
    assert_refused("windwo", "1s", "did you mean 'window'");
    assert_refused("json.tags", "a", "did you mean 'json.tag'");
    assert_refused("security.protocol", "ssl", "'kafka.security.protocol'");
    wr_nearest nearest = wr_nearest_to(wr_str("kitten"));
    assert_true(wr_nearest_offer(&nearest, wr_str("sitting")));
    assert_int_equal(nearest.distance, 3);
    assert_false(wr_nearest_offer(&nearest, wr_str("")));
    assert_true(wr_nearest_offer(&nearest, wr_str("IKTTEN")));
    assert_int_equal(nearest.distance, 1);
}

static void window_sizes_are_sorted_and_must_divide(void **) {
    const char *sizes[] = {"1h", "10s", "60m", "1m"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) set("window", sizes[i]);
    assert_int_equal(config->windows.count, 3);
    assert_memory_equal(config->windows.ms, ((int64_t[]){10000, 60000, 3600000}), 3 * sizeof(int64_t));
    assert_ok(wr_config_check_windows(config, &error));
    const char *more[] = {"15s", "2m", "3m", "4m", "5m"};
    for (size_t i = 0; i < COUNT_OF(more); i++) set("window", more[i]);
    assert_refused("window", "6m", "at most 8");
    assert_int_equal(wr_config_check_windows(config, &error), WR_MISUSE);
    assert_contains(error.message, "15s is not a multiple");
}

static void retention_of_one_size_overrides_that_of_all(void **) {
    set("retention", "1m = 7d");
    set("retention", "30d");
    assert_int_equal(wr_config_retention_ms(config, 60000), INT64_C(7) * 86400000);
    assert_int_equal(wr_config_retention_ms(config, 3600000), INT64_C(30) * 86400000);
    assert_ok(wr_config_check_windows(config, &error));
    set("retention", "1h=0");
    assert_int_equal(wr_config_retention_ms(config, 3600000), 0);
    assert_int_equal(wr_config_check_windows(config, &error), WR_MISUSE);
    assert_contains(error.message, "no window of 3600s");
}

static void a_copy_outlives_its_original(void **) {
    set("pipeline", "p");
    set("topic", "a");
    set("topic", "b");
    set("kafka.Client.Id", "first");
    set("kafka.client.id", "second");
    wr_config *original = config;
    assert_ok(wr_config_copy(&config, original));
    wr_config_destroy(original);
    assert_string_equal(config->pipeline, "p");
    assert_string_equal(config->topics.items[1], "b");
    assert_string_equal(config->kafka_names.items[0], "client.id");
    assert_string_equal(wr_config_get(config, "kafka.client.id", 0), "second");
    set("window", "1s");
    assert_int_equal(config->windows.count, 1);
}

static void a_file_reads_as_people_save_it(void **) {
    assert_ok(load_bytes(wr_str("\xEF\xBB\xBF# settings\r\n\r\n  Window\t=\t1m  # fine\r\nwindow=1h\r"
                                "postgres = host=db password=a#b\n; old\njson.where = 'note=a # b' # c\n"
                                "pipeline =\xC2\xA0\"web\"")));
    assert_int_equal(config->windows.count, 2);
    assert_string_equal(config->postgres, "host=db password=a#b");
    assert_string_equal(wr_config_get(config, "json.where", 0), "note=a # b");
    assert_string_equal(config->pipeline, "web");
    set("window", "5s");
    set("window", "10s");
    assert_int_equal(config->windows.count, 2);
    assert_int_equal(config->windows.ms[1], 10000);
}

static void a_bad_file_names_the_line(void **) {
    assert_int_equal(load_bytes(wr_str("grace = 1s\r\n\r\ngrase = 2s\r\n")), WR_MISUSE);
    assert_contains(error.message, ":3: unknown setting 'grase'");
    assert_int_equal(load_bytes(wr_span("\xFF\xFEg\0r\0", 6)), WR_MISUSE);
    assert_contains(error.message, "UTF-16");
    assert_int_equal(wr_config_load(config, "/", &error), WR_MISUSE);
    assert_contains(error.message, "cannot read /");
}

static void no_message_shows_a_secret(void **) {
    const char *lines[] = {"hunter2",
                           "postgres: host=db password=hunter2",
                           "postgres://me:hunter2@db/app?sslmode=require",
                           "postgre = password=hunter2",
                           "postgres = \"password=hunter2",
                           "kafka.sasl.password hunter2 = x",
                           "sasl.password = hunter2",
                           "topic = postgres://me:hunter2@db"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_int_equal(load_bytes(wr_str(lines[i])), WR_MISUSE);
        assert_null(strstr(error.message, "hunter2"));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(defaults_are_parsed),
        TEST(quantities_take_the_usual_spellings),
        TEST(a_boolean_reads_as_a_number),
        TEST(a_wrong_value_names_its_cause_and_changes_nothing),
        TEST(a_pipeline_name_is_short_printable_text),
        TEST(a_misspelt_name_suggests_the_nearest),
        TEST(window_sizes_are_sorted_and_must_divide),
        TEST(retention_of_one_size_overrides_that_of_all),
        TEST(a_copy_outlives_its_original),
        TEST(a_file_reads_as_people_save_it),
        TEST(a_bad_file_names_the_line),
        TEST(no_message_shows_a_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
