#include "postgres/fixture.h"
#include "support/allocations.h"

#include <stdlib.h>
#include <unistd.h>
#include <windrow/scan.h>

enum { ROWS = 6000, PATIENCE_MS = 60000 };

/* Callbacks run on the scan's threads, where cmocka must not fail, so they only take notes. */
static struct notes {
    wr_scan *scan;
    wr_error error;
    int times_seen[ROWS];
    size_t sizes[ROWS];
    int rows, strangers, reports, reports_out_of_order;
    wr_scan_progress progress;
    void (*at_start)(void);
    int fail_at_row, cancel_at_row;
    PGconn *rival;
} notes;

static wr_status note_row(void *, const wr_text *values) {
    long id = strtol(values[0].data, NULL, 10);
    if (id >= 0 && id < ROWS) {
        notes.times_seen[id]++;
        notes.sizes[id] = values[1].size;
    } else {
        notes.strangers++;
    }
    if (++notes.rows == notes.cancel_at_row) wr_scan_cancel(notes.scan);
    return notes.rows == notes.fail_at_row ? WR_BAD_RECORD : WR_OK;
}

/* The first call is on the test's own thread, before any further connection is made. */
static void note_progress(void *, const wr_scan_progress *progress) {
    if (notes.reports++ == 0 && notes.at_start) notes.at_start();
    notes.reports_out_of_order += progress->blocks_done < notes.progress.blocks_done ||
                                  progress->blocks_done > progress->blocks_total ||
                                  progress->rows != (uint64_t)notes.rows;
    notes.progress = *progress;
}

static wr_scan_options options_for(const char *table) {
    static const char *const columns[] = {"id", "body"};
    return (wr_scan_options){.version = WR_SCAN_VERSION,
                             .table = table,
                             .columns = columns,
                             .column_count = COUNT_OF(columns),
                             .row = note_row,
                             .progress = note_progress};
}

static wr_status scan_with(const wr_config *config, wr_scan_options options) {
    wr_status status = wr_scan_create(&notes.scan, config, &options, &notes.error);
    if (status == WR_OK) status = wr_scan_run(notes.scan, &notes.error);
    wr_scan_destroy(notes.scan);
    return status;
}

static wr_status scan(wr_scan_options options) {
    return scan_with(config_with(NULL), options);
}

static void assert_each_row_once(wr_scan_options options) {
    if (scan(options) != WR_OK) fail_msg("%s", notes.error.message);
    for (int id = 0; id < ROWS; id++) assert_int_equal(notes.times_seen[id], 1);
    assert_int_equal(notes.strangers, 0);
    assert_int_equal(notes.reports_out_of_order, 0);
    assert_int_equal(notes.progress.rows, ROWS);
    assert_int_equal(notes.progress.blocks_done, notes.progress.blocks_total);
}

static void wait_for(const char *condition) {
    for (int64_t until_ms = wr_steady_ms() + PATIENCE_MS; strcmp(ask(condition), "t") != 0; usleep(5000))
        assert_true(wr_steady_ms() < until_ms);
}

static void fill(const char *table) {
    execute(
        format("INSERT INTO %s SELECT i, repeat('x', 900) FROM generate_series(0, %d) i", table, ROWS - 1));
}

/* Some 750 blocks: several ranges, of which the last is short. */
static int make_table(void **) {
    notes = (struct notes){0};
    execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE t (id int, body text)");
    fill("t");
    return 0;
}

static void any_number_of_connections_gives_each_row_once(void **) {
    static const int connections[] = {1, 2, 5, WR_SCAN_MAX_CONNECTIONS};
    for (size_t i = 0; i < COUNT_OF(connections); i++) {
        notes = (struct notes){0};
        wr_scan_options options = options_for("t");
        options.connections = connections[i];
        assert_each_row_once(options);
    }
}

static void a_large_table_is_read_in_longer_ranges(void **) {
    execute("CREATE UNLOGGED TABLE sparse (LIKE t) WITH (fillfactor = 10); INSERT INTO sparse TABLE t");
    wr_scan_options options = options_for("sparse");
    options.connections = 1;
    assert_each_row_once(options);
    assert_true(notes.progress.blocks_total >= ROWS);
}

#define SCANNING "FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ '^windrow'"

static wr_status note_row_once_three_have_read(void *user, const wr_text *values) {
    for (int64_t until_ms = wr_steady_ms() + PATIENCE_MS; notes.rows == 0; usleep(5000)) {
        PGresult *readers = PQexec(notes.rival, "SELECT " SCANNING " AND query ~ 'string_agg'");
        int count = PQntuples(readers);
        PQclear(readers);
        if (count == 3) break;
        if (wr_steady_ms() > until_ms) return WR_TIMEOUT;
    }
    return note_row(user, values);
}

static void connections_read_side_by_side_and_then_leave(void **) {
    wait_for("SELECT count(*) = 0 " SCANNING);
    notes.rival = another_connection();
    wr_scan_options options = options_for("t");
    options.connections = 3;
    options.row = note_row_once_three_have_read;
    assert_each_row_once(options);
    wait_for("SELECT count(*) = 0 " SCANNING);
}

static void move_every_row(void) {
    execute("DELETE FROM t WHERE id % 3 = 0; UPDATE t SET id = -1 - id; INSERT INTO t SELECT * FROM t");
    execute("VACUUM t");
}

static void later_writes_are_not_seen(void **) {
    notes.at_start = move_every_row;
    assert_each_row_once(options_for("t"));
}

static const char *rewrite;

static void queue_a_rewrite(void) {
    assert_true(PQsendQuery(notes.rival, rewrite));
    wait_for("SELECT count(*) = 1 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted");
}

static void a_rewrite_waits_for_the_scan_without_deadlock(void **state) {
    static const char *const rewrites[] = {"VACUUM FULL t", "TRUNCATE t"};
    for (size_t i = 0; i < COUNT_OF(rewrites); i++) {
        make_table(state);
        rewrite = rewrites[i];
        notes.rival = another_connection();
        notes.at_start = queue_a_rewrite;
        assert_each_row_once(options_for("t"));
        assert_contains(logged(), "one connection less");
        assert_string_equal(ask_on(notes.rival, "SELECT 1"), "1");
    }
}

static void a_scan_that_waited_for_a_rewrite_sees_its_rows(void **) {
    PGconn *rival = another_connection();
    assert_string_equal(ask_on(rival, "BEGIN; CREATE TEMP TABLE kept AS TABLE t; TRUNCATE t"), "");
    assert_true(PQsendQuery(rival, "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND"
                                   " relation = 't'::regclass) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$;"
                                   "INSERT INTO t TABLE kept; COMMIT"));
    assert_each_row_once(options_for("t"));
}

static void partitions_at_any_depth_are_read(void **) {
    execute("CREATE TABLE p (id int, body text) PARTITION BY RANGE (id);"
            "CREATE TABLE empty PARTITION OF p FOR VALUES FROM (-9) TO (0);"
            "CREATE TABLE \"Low\" (body text, id int); ALTER TABLE p ATTACH PARTITION \"Low\""
            " FOR VALUES FROM (0) TO (2000);"
            "CREATE TABLE high PARTITION OF p DEFAULT PARTITION BY HASH (id);"
            "CREATE TABLE even PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
            "CREATE TABLE odd PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1)");
    fill("p");
    assert_each_row_once(options_for("p"));
}

static void heirs_are_read_once(void **) {
    execute("CREATE TABLE a () INHERITS (t); CREATE TABLE b () INHERITS (t, a);"
            "WITH moved AS (DELETE FROM t WHERE id < 99 RETURNING *) INSERT INTO b TABLE moved");
    assert_each_row_once(options_for("t"));
}

static void empty_tables_give_nothing(void **) {
    execute("DELETE FROM t; CREATE TABLE fresh (LIKE t); CREATE TABLE bare (LIKE t) PARTITION BY HASH (id)");
    assert_ok(scan(options_for("fresh")));
    assert_ok(scan(options_for("bare")));
    assert_ok(scan(options_for("t")));
    assert_int_equal(notes.rows, 0);
}

static void long_values_arrive_whole(void **) {
    execute("UPDATE t SET body = repeat('y', id * 10) WHERE id % 50 = 0 OR id BETWEEN 190 AND 210");
    assert_each_row_once(options_for("t"));
    for (int id = 0; id < ROWS; id++)
        assert_int_equal(notes.sizes[id], id % 50 == 0 || (id >= 190 && id <= 210) ? id * 10 : 900);
}

static wr_status spell_out(void *user, const wr_text *values) {
    char *end = stpcpy((char *)user + strlen(user), values[0].data ? values[0].data : "NULL");
    memcpy(end, "|", 2);
    return WR_OK;
}

static void any_name_and_any_value_is_only_text(void **) {
    execute("CREATE TABLE \"a\"\"; B.c\" (\"x\"\" %s'\" text, gone int, \"y\"\" z\" point);"
            "ALTER TABLE \"a\"\"; B.c\" DROP gone; INSERT INTO \"a\"\"; B.c\""
            " VALUES (''), (NULL), ('ÿþ'), (E'tab\\tline\\n\\\\'), ('')");
    char spelt[100] = "";
    wr_scan_options options = options_for("a\"; B.c");
    options.schema = "public";
    options.columns = (const char *[]){"x\" %s'"};
    options.column_count = 1;
    options.row = spell_out;
    options.user = spelt;
    assert_ok(scan(options));
    assert_string_equal(spelt, "|NULL|ÿþ|tab\tline\n\\||");
}

static void the_rate_is_not_exceeded(void **) {
    wr_scan_options options = options_for("t");
    options.rows_per_second = ROWS * 2;
    int64_t began_ms = wr_steady_ms();
    assert_each_row_once(options);
    assert_true(wr_steady_ms() - began_ms >= 499);
}

static void the_callback_or_a_cancel_ends_it(void **) {
    notes.fail_at_row = 1500;
    assert_int_equal(scan(options_for("t")), WR_BAD_RECORD);
    assert_int_equal(notes.rows, 1500);

    notes = (struct notes){.cancel_at_row = 2};
    wr_scan_options slow = options_for("t");
    slow.rows_per_second = 20;
    assert_int_equal(scan(slow), WR_RETRY);
    assert_string_equal(notes.error.message, "the scan was cancelled");
    assert_int_equal(notes.rows, 2);
    wait_for("SELECT count(*) = 0 " SCANNING);
}

static void end_its_sessions(void) {
    ask("SELECT pg_terminate_backend(pid, 60000) " SCANNING);
}

static void a_lost_connection_or_a_lasting_lock_fails_it(void **) {
    notes.at_start = end_its_sessions;
    assert_int_not_equal(scan(options_for("t")), WR_OK);

    assert_string_equal(ask_on(another_connection(), "BEGIN; LOCK t"), "");
    assert_int_equal(scan_with(config_with("store_timeout", "300ms", NULL), options_for("t")), WR_RETRY);
    assert_int_equal(notes.rows, 0);
}

static void mistakes_are_named(void **) {
    execute("CREATE VIEW v AS TABLE t; CREATE TABLE narrow (id int)");
    static const char *const mistakes[][2] = {
        {"T", "\"T\" does not exist"}, {"v", "not an ordinary table"}, {"narrow", "body does not exist"}};
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        assert_int_equal(scan(options_for(mistakes[i][0])), WR_FAILED);
        assert_contains(notes.error.message, mistakes[i][1]);
    }
    assert_int_equal(scan(options_for(NULL)), WR_MISUSE);
    wr_scan_options crowd = options_for("t");
    crowd.connections = WR_SCAN_MAX_CONNECTIONS + 1;
    assert_int_equal(scan(crowd), WR_MISUSE);
}

static void every_failed_allocation_is_reported(void **) {
    execute("CREATE TABLE few AS SELECT id, repeat('x', id * 2500) body FROM generate_series(0, 2) id");
    const wr_config *config = config_with(NULL);
    for (uint64_t nth = 1, failed = 1; failed > 0; nth++) {
        notes = (struct notes){0};
        fail_allocation_once(nth);
        wr_status status = scan_with(config, options_for("few"));
        failed = stop_failing_allocations();
        assert_int_equal(status, failed ? WR_NO_MEMORY : WR_OK);
    }
    assert_int_equal(notes.rows, 3);
}

#define SCAN_TEST(test) cmocka_unit_test_setup_teardown(test, make_table, clean_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCAN_TEST(any_number_of_connections_gives_each_row_once),
        SCAN_TEST(a_large_table_is_read_in_longer_ranges),
        SCAN_TEST(connections_read_side_by_side_and_then_leave),
        SCAN_TEST(later_writes_are_not_seen),
        SCAN_TEST(a_rewrite_waits_for_the_scan_without_deadlock),
        SCAN_TEST(a_scan_that_waited_for_a_rewrite_sees_its_rows),
        SCAN_TEST(partitions_at_any_depth_are_read),
        SCAN_TEST(heirs_are_read_once),
        SCAN_TEST(empty_tables_give_nothing),
        SCAN_TEST(long_values_arrive_whole),
        SCAN_TEST(any_name_and_any_value_is_only_text),
        SCAN_TEST(the_rate_is_not_exceeded),
        SCAN_TEST(the_callback_or_a_cancel_ends_it),
        SCAN_TEST(a_lost_connection_or_a_lasting_lock_fails_it),
        SCAN_TEST(mistakes_are_named),
        SCAN_TEST(every_failed_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
