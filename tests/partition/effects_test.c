/* Keyed rows, messages and headers, through the test driver. */
#include "support/rig.h"

#include <stdio.h>

static const wr_column columns[] = {{"name", WR_TEXT, WR_KEY},
                                    {"times", WR_INTEGER, WR_ADD},
                                    {"oldest", WR_INTEGER, WR_FIRST},
                                    {"newest", WR_INTEGER, WR_LATEST}};
static const wr_table table = {.name = "names", .columns = columns, .column_count = COUNT_OF(columns)};

/* Each word is a part: NAME upserts, -NAME deletes, NAME? is a bad part, and NAME! spoils the record. */
static wr_status read_words(wr_partition *out, const wr_record *record, void *) {
    for (const char *at = record->value.data, *end = at + record->value.size; at < end; at++) {
        const char *space = memchr(at, ' ', (size_t)(end - at));
        wr_text word = wr_span(at, (size_t)((space ? space : end) - at));
        at += word.size;
        wr_datum offset = wr_integer(record->offset);
        wr_text rank = wr_header(out, "rank");
        if (rank.data) wr_set_rank(out, rank.size);
        if (word.data[0] == '-')
            wr_delete(out, 0, &wr_string(wr_span(word.data + 1, word.size - 1)), 1);
        else
            wr_upsert(out, 0, (wr_datum[]){wr_string(word), wr_integer(1), offset, offset},
                      word.data[0] == '#' ? 3 : 4);
        wr_emit(out, &(wr_message){.topic = word.data[0] == '/' ? "no good" : "out", .value = word});
        if (at[-1] == '!') return wr_reject(out, "a bad record");
        if (at[-1] == '?') wr_reject(out, "a bad part");
        wr_status status = wr_end_part(out, word);
        if (status != WR_OK) return status;
    }
    return WR_OK;
}

static const wr_processor words = {
    .version = WR_PROCESSOR_VERSION, .record = read_words, .tables = &table, .table_count = 1, .emits = true};
static char seen[256];

static void note_row(void *, const wr_keyed_row *row) {
    const wr_datum *values = row->values;
    snprintf(seen + strlen(seen), 64, "%.*s:%d,%d,%d ", (int)values[0].text.size, values[0].text.data,
             (int)values[1].integer, (int)values[2].integer, (int)values[3].integer);
}

static void note_message(void *, const wr_message *message) {
    snprintf(seen + strlen(seen), 64, "%.*s@%d ", (int)message->value.size, message->value.data,
             (int)message->offset);
}

static const char *rows(void) {
    assert_ok(wr_driver_spill(driver));
    seen[0] = '\0';
    assert_ok(wr_driver_keyed_rows(driver, note_row, NULL));
    return seen;
}

static void rows_and_messages_share_the_fate_of_their_part(void **) {
    start(words, "");
    feed(START_MS, "x? a y? /z a");
    feed(START_MS, "a c d!");
    feed(START_MS, "b");
    assert_string_equal(rows(), "a:2,0,0 b:1,2,2 ");
    seen[0] = '\0';
    assert_ok(wr_driver_messages(driver, note_message, NULL));
    assert_string_equal(seen, "a@0 a@0 b@2 ");
    assert_int_equal(stats().rejects, 4);
    assert_int_equal(stats().rows, 2);
}

static void event_time_decides_across_restarts(void **) {
    start(words, "");
    feed(START_MS + 5, "a -b c -c -d d");
    restart();
    feed(START_MS + 1, "a b -d");
    feed(START_MS + 5, "a");
    assert_string_equal(rows(), "a:3,1,2 d:1,0,0 ");
}

static void a_rank_breaks_ties(void **) {
    start(words, "");
    const char *ranks[] = {"..", "...", "", "."};
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        assert_ok(wr_driver_feed_with_headers(driver, 0,
                                              &(wr_record){.value = wr_str("a"), .timestamp_ms = START_MS},
                                              &(wr_tag){wr_str("rank"), wr_str(ranks[i])}, 1));
    assert_string_equal(rows(), "a:4,2,1 ");
}

static void full_memory_seals_the_rows(void **) {
    enum { NAMES = 50000 };
    start(words, "memory=16MiB");
    for (int i = 0; i < NAMES; i++) feed(START_MS, "n%0200d", i);
    assert_true(stats().spills > 0 && stats().memory_bytes < 16 << 20);
    assert_ok(wr_driver_spill(driver));
    assert_int_equal(stats().rows, NAMES);
}

static void a_wrong_call_stops_the_partition(void **) {
    start(words, "");
    assert_int_equal(try_feed(START_MS, wr_str("#")), WR_FAILED);
    assert_contains(wr_driver_error(driver), "no table 0 with 3 columns");
    start_with(read_words, "");
    assert_int_equal(try_feed(START_MS, wr_str("a")), WR_FAILED);
}

static void a_wrong_declaration_is_refused(void **) {
    const struct {
        wr_column second;
        const char *reason;
    } cases[] = {
        {{"name", WR_TEXT, WR_LATEST}, "twice"},     {{"a", WR_TEXT, WR_ADD}, "cannot add"},
        {{"a", WR_REAL, WR_KEY}, "cannot be a key"}, {{"a", WR_JSON, WR_MAX}, "first or latest"},
        {{"a", WR_JSON, WR_LATEST}, "is_json"},      {{"wr_latest", WR_UUID, WR_LATEST}, "windrow's own"},
        {{"", WR_TEXT, WR_MIN}, "1 to 63"},          {{"a", WR_ARRAY, WR_MIN}, "no type"}};
    wr_config *config = config_of("");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        wr_column two[] = {columns[0], cases[i].second};
        wr_processor processor = words;
        processor.tables = &(wr_table){.name = "t", .columns = two, .column_count = 2};
        wr_driver *refused;
        wr_error error;
        assert_int_equal(wr_driver_create(&refused, config, &processor, 1, START_MS, &error), WR_MISUSE);
        assert_contains(error.message, cases[i].reason);
    }
    wr_config_destroy(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(rows_and_messages_share_the_fate_of_their_part),
        DRIVEN(event_time_decides_across_restarts),
        DRIVEN(a_rank_breaks_ties),
        DRIVEN(full_memory_seals_the_rows),
        DRIVEN(a_wrong_call_stops_the_partition),
        DRIVEN(a_wrong_declaration_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
