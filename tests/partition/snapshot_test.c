/* What a partition stores about itself, which later releases must still read. */
#include "support/bare_partition.h"

#include <math.h>
#include <stdio.h>

#define SIZES "window=1m\nwindow=1h"

static bare_partition writer, reader;

static wr_status save_greeting(wr_saver *saver, void *) {
    return wr_save(saver, "hello", 5);
}

/* Every kind, in an open minute and in the hour that a closed minute was folded into. */
static wr_text sample_snapshot(void) {
    bare_open(&writer, SIZES);
    bare_feed(&writer, START_MS - 2 * MINUTE_MS, "hits:100|c|#a:b");
    bare_feed(&writer, START_MS, "hits:2.5|c|#a:b\nhits:-9|c|#a:b\nms:30|h\nms:10|h\nwho:x|s\nwho:y|s");
    writer.processor = wr_statsd_processor();
    writer.processor.save = save_greeting;
    bare_feed(&writer, START_MS, "depth:+4|g");
    return bare_seal(&writer, false);
}

static void describe(void *text, const wr_row *row) {
    double detail = row->kind == WR_HISTOGRAM  ? round(wr_sketch_quantile(row->sketch, 1))
                    : row->kind == WR_DISTINCT ? (double)wr_sketch_distinct_count(row->sketch)
                                               : row->last;
    sprintf(strchr(text, '\0'), "<%dm %s %d %g %g>", (int)(row->window_size_ms / MINUTE_MS), row->name.data,
            (int)row->count, row->sum, detail);
}

static void assert_sealed_rows(const char *const *expected, size_t count) {
    char text[1024] = "";
    for (const wr_window *window = reader.sealed.windows; window; window = window->next)
        wr_window_visit_rows(window, describe, text);
    for (size_t i = 0; i < count; i++) assert_contains(text, expected[i]);
    assert_int_equal(reader.sealed.summary.rows, count);
}

static const char *const sample_rows[] = {"<1m hits 2 -6.5 -9>",  "<1m ms 2 40 30>",  "<1m who 2 0 2>",
                                          "<1m depth 1 4 4>",     "<60m ms 2 40 30>", "<60m who 2 0 2>",
                                          "<60m hits 3 93.5 -9>", "<60m depth 1 4 4>"};

static void assert_is_the_sample(wr_text snapshot) {
    bare_open(&reader, SIZES);
    assert_ok(bare_restore(&reader, snapshot));
    assert_true(wr_text_equal(reader.saved_state, wr_str("hello")));
    bare_seal(&reader, true);
    assert_sealed_rows(sample_rows, COUNT_OF(sample_rows));
    reader.processor = wr_statsd_processor();
    bare_feed(&reader, START_MS, "depth:+1|g");
    bare_seal(&reader, true);
    assert_sealed_rows((const char *[]){"<1m depth 1 5 5>", "<60m depth 1 5 5>"}, 2);
    bare_close(&reader);
}

static void a_snapshot_brings_back_windows_levels_and_state(void **) {
    assert_is_the_sample(sample_snapshot());
    bare_close(&writer);
}

/* The file is what the first release wrote. Never make it again. */
static void a_version_1_snapshot_still_opens(void **) {
    char bytes[4096];
    FILE *file = fopen(VERSION_1_SNAPSHOT, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    assert_is_the_sample(wr_span(bytes, size));
}

static void with_nothing_open_it_is_empty(void **) {
    bare_open(&writer, SIZES);
    bare_feed(&writer, START_MS, "hits:1|c");
    assert_int_equal(bare_seal(&writer, true).size, 0);
    bare_close(&writer);
}

static void after_a_change_of_sizes_the_old_windows_leave_whole(void **) {
    wr_text snapshot = sample_snapshot();
    const char *changes[] = {"window=1m", "window=7m", "window=1h", "window=1m\nwindow=5m\nwindow=1h"};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        bare_open(&reader, changes[i]);
        assert_ok(bare_restore(&reader, snapshot));
        bare_feed(&reader, START_MS, "new:1|c");
        bare_seal(&reader, false);
        assert_sealed_rows(sample_rows, COUNT_OF(sample_rows));
        bare_seal(&reader, true);
        assert_int_equal(reader.sealed.summary.rows, reader.config->windows.count);
        bare_close(&reader);
    }
    bare_close(&writer);
}

static void assert_refused(wr_text snapshot, const char *cause) {
    bare_open(&reader, SIZES);
    assert_int_equal(bare_restore(&reader, snapshot), WR_FAILED);
    assert_contains(reader.error.message, cause);
    bare_close(&reader);
}

static void a_changed_bit_or_a_cut_is_refused(void **) {
    wr_text snapshot = sample_snapshot();
    char copy[4096];
    for (size_t at = 1; at < snapshot.size; at++) {
        memcpy(copy, snapshot.data, snapshot.size);
        assert_refused(wr_span(copy, at), "damaged");
        copy[at] = (char)(copy[at] ^ 1 << at % 8);
        assert_refused(wr_span(copy, snapshot.size), "damaged");
        repair_checksum(copy, at);
        assert_refused(wr_span(copy, at), "damaged");
    }
    bare_close(&writer);
}

static void another_version_is_refused(void **) {
    wr_text snapshot = sample_snapshot();
    char copy[4096];
    memcpy(copy, snapshot.data, snapshot.size);
    for (char version = 0; version <= 2; version += 2) {
        copy[0] = version;
        repair_checksum(copy, snapshot.size);
        assert_refused(wr_span(copy, snapshot.size), version ? "newer windrow" : "damaged");
    }
    bare_close(&writer);
}

/* From Python, on the system's libxxhash:
 * XXH3(value[:240], seed = XXH3(key) + timestamp + (len(value) << 42)). */
static void fingerprints_never_change(void **) {
    char long_value[1000];
    memset(long_value, 'x', sizeof long_value);
    assert_int_equal(wr_fingerprint(&(wr_record){wr_str("app"), wr_str("hits:1|c"), 5, START_MS}),
                     0x9dd2a6ffb3aadf98);
    assert_int_equal(wr_fingerprint(&(wr_record){.timestamp_ms = -1}), 0x0572da2d630d997a);
    assert_int_equal(
        wr_fingerprint(&(wr_record){wr_str("k"), wr_span(long_value, sizeof long_value), 0, START_MS}),
        0xd94730caf32741a0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_brings_back_windows_levels_and_state),
        cmocka_unit_test(a_version_1_snapshot_still_opens),
        cmocka_unit_test(with_nothing_open_it_is_empty),
        cmocka_unit_test(after_a_change_of_sizes_the_old_windows_leave_whole),
        cmocka_unit_test(a_changed_bit_or_a_cut_is_refused),
        cmocka_unit_test(another_version_is_refused),
        cmocka_unit_test(fingerprints_never_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
