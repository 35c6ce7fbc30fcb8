/* Retention, compaction and roll-ups. */
#include "postgres/fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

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

/* The series from s0 on, in `count` windows one after another. */
static void commit_windows(writer *to, int64_t start_ms, size_t count, size_t series_count) {
    wr_batch *batch = batch_of_many(to, start_ms, series_count);
    wr_batch_window windows[count];
    for (size_t i = 0; i < count; i++) {
        windows[i] = *batch->windows;
        windows[i].start_ms += (int64_t)i * windows[i].size_ms;
    }
    batch->windows = windows;
    batch->window_count = count;
    commit(to, batch);
}

static void compaction_leaves_the_view_unchanged(void **) {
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

typedef struct compactor {
    writer *by;
    atomic_bool stop;
    wr_status status;
} compactor;

static void *compact_until_stopped(void *user) {
    compactor *self = user;
    wr_store *store = self->by->store;
    for (bool more; !self->stop && self->status == WR_OK;)
        self->status = store->ops->maintain(store, self->by->config, wr_wall_ms() + HOUR, &more, NULL);
    return NULL;
}

static void compaction_beside_flushes_never_shows(void **) {
    enum { SERIES = 2100 }; /* more than one slice */
    writer *to = writer_for(config_with(NULL), 0);
    compactor other = {.by = writer_for(to->config, 1)};
    wr_batch *batch = batch_of_many(to, NOON, SERIES);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, compact_until_stopped, &other), 0);
    int flushes = 0, overlaps = 0;
    bool right = true;
    while (right && overlaps < 10 && flushes < 200) {
        batch->sequence = ++flushes;
        right = try_commit(to, batch) == WR_OK &&
                strcmp(ask("SELECT count, sum, count(*) FROM windrow.metrics GROUP BY 1, 2"),
                       format("%1$d|%1$d|%2$d", flushes, SERIES)) == 0;
        overlaps += *ask(format("SELECT count(*) < %d FROM windrow.window_rows", flushes * SERIES)) == 't';
    }
    other.stop = true;
    pthread_join(thread, NULL);
    assert_true(right);
    assert_ok(other.status);
    assert_int_equal(overlaps, 10);
    settle(to, wr_wall_ms() + HOUR);
    assert_sql(ROWS, format("%d", SERIES));
}

static void fractions_add_up_as_decimals_across_rows(void **) {
    const char *sums = "SELECT sum FROM windrow.metrics ORDER BY name";
    writer *to = writer_for(config_with(NULL), 0);
    commit_one(to, NOON, counter("a", 0.1));
    commit_one(to, NOON, counter("a", 0.2));
    commit_one(to, NOON, with_value(counter("b", 0.1), 0.2, 1, 1));
    commit_one(to, NOON, with_value(counter("c", 1e18), 0.25, 1, 1));
    commit_one(to, NOON, counter("c", 1234567890123.45));
    assert_sql(sums, "0.3\n0.3\n1000001234567890123.70");
    settle(to, wr_wall_ms() + HOUR);
    assert_sql(sums, "0.3\n0.3\n1000001234567890123.70");
}

static void a_narrow_query_reads_few_rows_of_many_shelves(void **) {
    const char *read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables "
                       "WHERE relname ~ '^window_rows_'";
    writer *to = writer_for(config_with("retention", "8h", NULL), 0);
    settle(to, NOON);
    commit_windows(to, NOON - 4 * HOUR, 240, 200);
    for (int analysed = 0; analysed < 2; analysed++) {
        if (analysed) execute("ANALYZE");
        execute("BEGIN; SET LOCAL max_parallel_workers_per_gather = 0");
        long before = strtol(ask(read), NULL, 10);
        const char *sum =
            ask("SELECT sum(sum) FROM windrow.metrics WHERE (pipeline, name, key) = ('p', 's7', 'k') "
                "AND window_start >= '2023-11-15 11:00Z'");
        long after = strtol(ask(read), NULL, 10);
        execute("COMMIT");
        assert_string_equal(sum, "60");
        assert_in_range(after - before, 60, 600);
    }
}

static void retention_drops_shelves_and_deletes_strays(void **) {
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

static void the_documented_grants_suffice(void **) {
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

static void a_dashboard_can_slide_a_window_with_the_documented_grants(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    commit_one(to, NOON, counter("c", 1));
    commit_one(to, NOON + 2 * MINUTE, counter("c", 10));
    PGconn *dashboard = another_connection();
    assert_string_equal(
        ask_on(
            dashboard,
            format("BEGIN; CREATE ROLE %1$s; GRANT USAGE ON SCHEMA windrow TO %1$s;"
                   "GRANT SELECT ON windrow.metrics, windrow.windows, windrow.topics, windrow.window_sizes, "
                   "windrow.checkpoints TO %1$s; SET LOCAL ROLE %1$s; SELECT windrow.complete_through('p')",
                   ask("SELECT current_database()"))),
        "");
    assert_string_equal(ask_on(dashboard,
                               "SELECT sum(sum) OVER (PARTITION BY key, tags, kind ORDER BY bucket_start "
                               "RANGE '4 minutes' PRECEDING) FROM windrow.rollup('p', 'c', '1 minute', "
                               "'2023-11-15 12:00Z', '2023-11-15 12:08Z', zero_rows => true)"),
                        "1\n1\n11\n11\n11\n10\n10\n0");
}

static void a_newer_schema_is_refused(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    execute("UPDATE windrow.schema_version SET version = 9999");
    assert_int_equal(to->store->ops->prepare(to->store, config_with("pipeline", "q", NULL), &to->error),
                     WR_FAILED);
    assert_contains(to->error.message, "9999");
    assert_sql("SELECT pipeline FROM windrow.topics", "p");
}

static void rollups_follow_the_local_calendar(void **) {
    writer *to = writer_for(config_with("window", "15m", NULL), 0);
    commit_windows(to, NOON - 12 * DAY - 12 * HOUR, 384, 1); /* four days from 3 November */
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

static void rollups_do_not_hide_what_only_another_size_holds(void **) {
    commit_windows(writer_for(config_with("window", "1h", NULL), 0), NOON, 2, 1);
    writer *to = writer_for(config_with("window", "1m", "window", "1h", NULL), 0);
    commit_windows(to, NOON + HOUR, 1, 1);
    assert_sql(ROLLUP("'1 day', '2023-11-15Z', '2023-11-16Z'"), "2023-11-15 00:00:00+00|2");
    assert_sql(ROLLUP("'30 minutes', '2023-11-15 13:00Z', '2023-11-16Z'"), "2023-11-15 13:00:00+00|1");
    assert_contains(ask(ROLLUP("'30 minutes', '2023-11-15Z', '2023-11-16Z'")), "only from 2023-11-15 13:00");
    assert_sql(ROLLUP("'30 minutes', '2023-11-15Z', '2023-11-16Z', window_size => '1 minute'"),
               "2023-11-15 13:00:00+00|1");

    writer_for(config_with("window", "5m", NULL), 0);
    assert_sql(ROLLUP("'1 day', '2023-11-15Z', '2023-11-16Z'"), "2023-11-15 00:00:00+00|2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(compaction_leaves_the_view_unchanged),
        STORE_TEST(compaction_beside_flushes_never_shows),
        STORE_TEST(fractions_add_up_as_decimals_across_rows),
        STORE_TEST(a_narrow_query_reads_few_rows_of_many_shelves),
        STORE_TEST(retention_drops_shelves_and_deletes_strays),
        STORE_TEST(the_documented_grants_suffice),
        STORE_TEST(a_dashboard_can_slide_a_window_with_the_documented_grants),
        STORE_TEST(a_newer_schema_is_refused),
        STORE_TEST(rollups_follow_the_local_calendar),
        STORE_TEST(rollups_do_not_hide_what_only_another_size_holds),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
