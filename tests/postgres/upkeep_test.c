/* Retention, compaction and roll-ups. */
#include "postgres/fixture.h"

#define VIEW "SELECT md5(string_agg(m::text, ',' ORDER BY window_start, name)) FROM windrow.metrics m"
#define ROWS "SELECT count(*) FROM windrow.window_rows"

static bool step(writer *by, int64_t now_ms) {
    bool more;
    if (by->store->ops->maintain(by->store, by->config, now_ms, &more, &by->error) != WR_OK)
        fail_msg("%s", by->error.message);
    return more;
}

static void settle(writer *by, int64_t now_ms) {
    for (int steps = 0; step(by, now_ms); steps++) assert_true(steps < 1000);
}

static void compaction_leaves_the_view_unchanged(void **state) {
    (void)state;
    writer *to = writer_for(config_with(NULL), 0);
    for (int i = 1; i <= 3; i++) {
        commit(to, batch_of_many(to, NOON, 2500));
        for (wr_kind kind = WR_GAUGE; kind <= WR_DISTINCT; kind++)
            commit_one(to, NOON, with_value(series(kind, format("k%d", kind), NULL), 1.0 / i, i % 3, i));
    }
    const char *before = ask(VIEW);
    settle(to, wr_wall_ms());
    assert_sql(ROWS, "7509");
    for (bool more = true; more;) {
        more = step(to, wr_wall_ms() + HOUR);
        assert_sql(VIEW, before);
    }
    assert_sql(ROWS, "2503");
}

static void retention_drops_shelves_and_deletes_strays(void **state) {
    (void)state;
    writer *to = writer_for(config_with("retention", "8h", NULL), 0);
    writer *other = writer_for(config_with("pipeline", "q", NULL), 0);
    commit_one(other, NOON, counter("kept", 1));
    commit(to, batch_of_many(to, NOON - HOUR, 5000));
    settle(to, NOON);
    commit(to, batch_of_many(to, NOON, 7));
    commit_one(to, NOON + 9000 * DAY, counter("wild", 1));
    assert_sql(ROWS " WHERE tableoid <> 'windrow.window_rows_0'::regclass", "7");

    PGconn *reader = another_connection();
    ask_on(reader, "BEGIN; " ROWS);
    settle(to, NOON + 9 * HOUR);
    assert_contains(logged(), "could not drop shelves");
    assert_sql(ROWS, "9");
    ask_on(reader, "COMMIT");
    settle(to, NOON + 9 * HOUR);
    assert_sql("SELECT name FROM windrow.metrics ORDER BY 1", "kept\nwild");
    assert_sql("SELECT count(*) FROM pg_tables WHERE tablename ~ '^window_rows_'", "11");
}

static void the_documented_grants_suffice(void **state) {
    (void)state;
    writer_for(config_with(NULL), 0);
    const char *role = ask("SELECT current_database()");
    execute(format("CREATE ROLE %1$s LOGIN PASSWORD 'x'; ALTER ROLE %1$s SET default_transaction_isolation = "
                   "serializable;"
                   "GRANT USAGE ON SCHEMA windrow TO %1$s;"
                   "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA windrow TO %1$s;"
                   "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA windrow TO %1$s",
                   role));
    writer *to = writer_for(
        config_with("postgres", format("%s user=%s password=x", conninfo(), role), "retention", "1h", NULL),
        0);
    settle(to, NOON);
    commit_one(to, NOON, counter("c", 1));
    assert_sql(ROWS, "1");
    settle(to, NOON + DAY);
    assert_sql(ROWS, "0");
    execute(format("DROP OWNED BY %1$s; DROP ROLE %1$s", role));
}

static void a_newer_schema_is_refused(void **state) {
    (void)state;
    writer *to = writer_for(config_with(NULL), 0);
    execute("UPDATE windrow.schema_version SET version = 9999");
    assert_int_equal(to->store->ops->prepare(to->store, config_with("pipeline", "q", NULL), &to->error),
                     WR_FAILED);
    assert_contains(to->error.message, "9999");
    assert_sql("SELECT pipeline FROM windrow.topics", "p");
}

static void rollups_follow_the_local_calendar(void **state) {
    (void)state;
    writer *to = writer_for(config_with("window", "15m", NULL), 0);
    wr_batch *batch = batch_of_many(to, 0, 1);
    wr_batch_window windows[4 * 96];
    for (int i = 0; i < 4 * 96; i++) {
        windows[i] = *batch->windows;
        windows[i].start_ms = NOON - 12 * DAY - 12 * HOUR + 15 * MINUTE * i; /* from 3 November */
    }
    batch->windows = windows;
    batch->window_count = COUNT_OF(windows);
    commit(to, batch);
#define ROLLUP(arguments) "SELECT bucket_start, sum FROM windrow.rollup('p', 's0', " arguments ")"
    assert_sql(ROLLUP("'1 day', '2023-11-04 12:00Z', '2023-11-06 05:00Z', 'America/New_York'"),
               "2023-11-04 04:00:00+00|96\n2023-11-05 04:00:00+00|100");
    assert_sql(ROLLUP("'1 hour', '2023-11-05 05:00Z', '2023-11-05 07:00Z', 'America/New_York'"),
               "2023-11-05 05:00:00+00|4\n2023-11-05 06:00:00+00|4");
    assert_sql(ROLLUP("'1 day', '2023-11-02Z', '2023-11-04Z', 'Asia/Kathmandu', zero_rows => true"),
               "2023-11-01 18:15:00+00|0\n2023-11-02 18:15:00+00|73\n2023-11-03 18:15:00+00|96");
    assert_sql(ROLLUP("'3 months', '2023-11-20Z', '2023-11-21Z', only_key => 'k'"),
               "2023-10-01 00:00:00+00|384");
    assert_contains(ask(ROLLUP("'20 minutes', '2023-11-04Z', '2023-11-05Z'")), "cannot fill");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(compaction_leaves_the_view_unchanged),
        STORE_TEST(retention_drops_shelves_and_deletes_strays),
        STORE_TEST(the_documented_grants_suffice),
        STORE_TEST(a_newer_schema_is_refused),
        STORE_TEST(rollups_follow_the_local_calendar),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
