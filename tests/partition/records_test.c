/* A record, or a part of one, counts whole or not at all. */
#include "support/rig.h"

#include <math.h>
#include <stdio.h>

static int failures_left;
static wr_status failure;

/* Each character is a step: a letter counts under its own name. */
static wr_status obey(wr_partition *out, const wr_record *record, void *) {
    const char *part = record->value.data, *end = part + record->value.size;
    for (const char *at = part; at < end; at++) {
        switch (*at) {
        case '!':
            wr_reject(out, "refused at %d", (int)(at - record->value.data));
            break;
        case '?':
            wr_gauge(out, wr_str("unchecked"), NULL, 0, NAN);
            break;
        case '+':
            wr_set_time(out, START_MS + MINUTE_MS, WR_MILLISECONDS);
            break;
        case '=':
            wr_set_key(out, wr_str("other"));
            break;
        case '_':
            wr_ignore(out);
            break;
        case ';':
            assert_ok(wr_end_part(out, wr_span(part, (size_t)(at - part))));
            part = at + 1;
            break;
        case '~':
            if (failures_left-- > 0) return failure;
            break;
        default:
            wr_count(out, wr_span(at, 1), NULL, 0, 1);
        }
    }
    return WR_OK;
}

static void start_failing(wr_status status, int times) {
    failure = status;
    failures_left = times;
    start_with(obey, "");
}

static void a_rejected_record_leaves_only_its_dead_letter(void **) {
    start_with(obey, "");
    feed(START_MS, "a");
    feed(START_MS, "ab!c!");
    feed(START_MS, "ab?");
    feed(START_MS, "a");
    const outcome *result = spilt();
    assert_rows(result, "counter a count=2 sum=2");
    assert_int_equal(result->letter_count, 2);
    assert_string_equal(result->letters[0].payload, "ab!c!");
    assert_string_equal(result->letters[0].reason, "refused at 2");
    assert_contains(result->letters[1].reason, "finite");
    assert_int_equal(stats().records, 4);
    assert_int_equal(stats().rejects, 2);
    assert_int_equal(stats().updates, 2);
}

static void a_rejected_part_leaves_the_others(void **) {
    start_with(obey, "");
    feed(START_MS, "a;b!;a;c?;d");
    const outcome *result = spilt();
    assert_rows(result, "counter a count=2 sum=2; counter d count=1 sum=1");
    assert_int_equal(result->letter_count, 2);
    assert_string_equal(result->letters[0].payload, "b!");
    assert_string_equal(result->letters[1].payload, "c?");
}

static void a_rejected_record_takes_back_its_finished_parts(void **) {
    start_with(obey, "");
    feed(START_MS, "a;b!;c!");
    const outcome *result = spilt();
    assert_rows(result, "");
    assert_int_equal(result->letter_count, 1);
    assert_string_equal(result->letters[0].payload, "a;b!;c!");
    assert_int_equal(stats().rejects, 1);
}

static void time_and_key_last_until_the_part_ends(void **) {
    start_with(obey, "");
    feed(START_MS, "a+a;a;=b;b");
    assert_rows(spilt(), "counter a +60 count=1 sum=1; counter a count=2 sum=2; "
                         "counter b count=1 sum=1; counter b count=1 sum=1");
}

static void a_passing_failure_is_tried_again_and_counts_once(void **) {
    const wr_status passing[] = {WR_RETRY, WR_NO_MEMORY};
    for (size_t i = 0; i < COUNT_OF(passing); i++) {
        start_failing(passing[i], 3);
        for (int tries = 0; tries < 3; tries++) {
            assert_int_equal(try_feed(START_MS, wr_str("a;b!;_a~")), WR_RETRY);
            advance(1000);
        }
        feed(START_MS, "a;b!;_a~");
        const outcome *result = spilt();
        assert_rows(result, "counter a count=2 sum=2");
        assert_int_equal(result->letter_count, 1);
        assert_int_equal(result->ignored, 1);
        assert_int_equal(stats().retries, 3);
        assert_int_equal(stats().records, 1);
    }
}

static void a_passing_failure_outranks_a_rejection(void **) {
    start_failing(WR_RETRY, 1);
    assert_int_equal(try_feed(START_MS, wr_str("!~")), WR_RETRY);
    advance(1000);
    assert_int_equal(spilt()->letter_count, 0);
}

static void any_other_failure_stops_the_partition_and_keeps_what_came_before(void **) {
    start_failing(WR_FAILED, 1);
    feed(START_MS, "a");
    assert_int_equal(try_feed(START_MS, wr_str("a~")), WR_FAILED);
    assert_contains(wr_driver_error(driver), "at offset 1");
    assert_int_equal(stats().stopped_partitions, 1);
    assert_int_equal(wr_driver_spill(driver), WR_FAILED);
    assert_rows(stored(), "counter a count=1 sum=1");
}

static void a_bare_status_still_gives_a_reason(void **) {
    start_failing(WR_BAD_RECORD, 1);
    feed(START_MS, "a~");
    assert_contains(spilt()->letters[0].reason, "malformed");
}

static void keep_letter(void *kept, int32_t partition, const wr_dead_letter *letter) {
    assert_int_equal(partition, 0);
    *(wr_dead_letter *)kept = *letter;
}

static wr_dead_letter last_letter(void) {
    wr_dead_letter letter = {0};
    spilt();
    wr_driver_dead_letters(driver, keep_letter, &letter);
    return letter;
}

static void a_dead_letter_has_its_records_offset_key_and_time(void **) {
    start_with(obey, "");
    feed(START_MS, "a");
    feed(START_MS + 7, "=+!");
    wr_dead_letter letter = last_letter();
    assert_int_equal(letter.offset, 1);
    assert_int_equal(letter.timestamp_ms, START_MS + 7);
    assert_string_equal(letter.key.data, "app");
}

static wr_status quote(wr_partition *out, const wr_record *record, void *) {
    return wr_reject(out, "%.*s", (int)record->value.size, record->value.data);
}

static void a_long_reason_is_cut_between_characters(void **) {
    start_with(quote, "");
    for (size_t padding = 0; padding < 4; padding++) {
        char text[2048] = "xxx", *end = text + padding;
        for (int i = 0; i < 400; i++) end = stpcpy(end, "\xF0\x9F\x8C\xBE");
        assert_ok(try_feed(START_MS, wr_str(text)));
        wr_text reason = last_letter().reason;
        assert_int_equal(reason.size, padding + (sizeof(wr_error) - 1 - padding) / 4 * 4);
        assert_memory_equal(reason.data, text, reason.size);
    }
}

static void a_reason_that_quotes_bytes_is_still_text(void **) {
    start_with(quote, "");
    feed(START_MS, "\xC3\xA9 \xFF \xED\xA0\x80 \xC0\xAF \xC3");
    assert_string_equal(last_letter().reason.data, "\xC3\xA9 ? ??? ?? ?");
    assert_string_equal(last_letter().payload.data, "\xC3\xA9 \xFF \xED\xA0\x80 \xC0\xAF \xC3");
}

static void a_new_pipeline_that_only_rejects_stores_nothing(void **) {
    start_with(obey, "max_initial_rejects=3");
    feed(START_MS, "!");
    feed(START_MS, "!");
    assert_int_equal(try_feed(START_MS, wr_str("!")), WR_FAILED);
    assert_contains(wr_driver_error(driver), "refused at 0");
    assert_int_equal(stored()->letter_count, 0);

    start_with(obey, "max_initial_rejects=3");
    feed(START_MS, "!");
    feed(START_MS, "a");
    for (int i = 0; i < 5; i++) feed(START_MS, "!");
    assert_int_equal(spilt()->letter_count, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(a_rejected_record_leaves_only_its_dead_letter),
        DRIVEN(a_rejected_part_leaves_the_others),
        DRIVEN(a_rejected_record_takes_back_its_finished_parts),
        DRIVEN(time_and_key_last_until_the_part_ends),
        DRIVEN(a_passing_failure_is_tried_again_and_counts_once),
        DRIVEN(a_passing_failure_outranks_a_rejection),
        DRIVEN(any_other_failure_stops_the_partition_and_keeps_what_came_before),
        DRIVEN(a_bare_status_still_gives_a_reason),
        DRIVEN(a_dead_letter_has_its_records_offset_key_and_time),
        DRIVEN(a_long_reason_is_cut_between_characters),
        DRIVEN(a_reason_that_quotes_bytes_is_still_text),
        DRIVEN(a_new_pipeline_that_only_rejects_stores_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
