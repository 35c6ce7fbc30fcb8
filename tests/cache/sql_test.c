/* Caches on a real Postgres. They are manual, so each query happens where the test says. */
#include "postgres/fixture.h"

#include <windrow/cache.h>

static wr_cache *cache;
static wr_cache_reader *reader;
static int64_t now_ms;
static const wr_cache_options manual = {.version = WR_CACHE_VERSION, .is_manual = true, .refresh_ms = DAY};

static void close_cache(void) {
    wr_cache_reader_destroy(reader);
    wr_cache_destroy(cache);
    reader = NULL;
    cache = NULL;
}

static int tear_down(void **state) {
    close_cache();
    ask("DROP TABLE IF EXISTS t");
    return clean_up(state);
}

static void tend(void) {
    wr_cache_tend(cache, now_ms += 10 * SECOND);
}

static void open_cache(const char *query, const char *changes) {
    close_cache();
    assert_ok(wr_cache_create_sql(&cache, config_with(NULL), &manual, query, changes, NULL));
    assert_ok(wr_cache_reader_create(&reader, cache, NULL, NULL));
    now_ms = NOON;
    tend();
}

/* The entries' bytes, each followed by a semicolon. */
static const char *get_at(const char *key, int64_t at_ms) {
    const wr_cache_value *value;
    const char *all = wr_cache_get(reader, wr_str(key), at_ms, 1, &value) == WR_OK ? "" : "failed";
    for (size_t i = 0; i < value->count; i++) all = format("%s%s;", all, value->entries[i].bytes.data);
    wr_cache_release(reader);
    return all;
}

#define assert_value(key, expected) assert_string_equal(get_at(key, NOON), expected)

static wr_cache_stats stats(void) {
    wr_cache_stats now;
    wr_cache_read_stats(cache, &now);
    return now;
}

static void any_text_is_a_key_and_one_query_loads_them_all(void **) {
    const char *keys[] = {"", "NULL", "a,b", " {\"}\\", "'; DROP TABLE t; --", "größe"};
    execute("CREATE TABLE t (k text)");
    open_cache("SELECT k, k FROM t WHERE k = ANY($1)", NULL);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        execute(format("INSERT INTO t VALUES ($q$%s$q$)", keys[i]));
        wr_cache_prefetch(reader, wr_str(keys[i]));
    }
    wr_cache_prefetch(reader, wr_span("a\0b", 3));
    assert_value("\xff", "");
    for (size_t i = 0; i < COUNT_OF(keys); i++) assert_value(keys[i], format("%s;", keys[i]));
    assert_int_equal(stats().loads, 1);
}

static void numbers_and_uuids_are_keys_and_other_words_are_absent(void **) {
#define ID "0a1b2c3d-4e5f-6a7b-8c9d-aebfc0d1e2f3"
    execute("CREATE TABLE t AS SELECT -7 AS n, '" ID "'::uuid AS u, '{\"a\":1}'::jsonb AS j");
    open_cache("SELECT n, j FROM t WHERE n = ANY($1)", NULL);
    wr_cache_prefetch(reader, wr_str("seven"));
    wr_cache_prefetch(reader, wr_str("99999999999999999999"));
    assert_value("-7", "{\"a\": 1};");
    assert_value("seven", "");
    assert_value("99999999999999999999", "");
    assert_int_equal(stats().failures, 0);
    open_cache("SELECT u, n FROM t WHERE u = ANY($1)", NULL);
    assert_value(ID, "-7;");
    assert_value("7", "");
}

static void a_row_that_breaks_the_query_fails_its_key_alone(void **) {
    execute("CREATE TABLE t AS VALUES ('good', '1'), ('bad', '{'), ('none', NULL)");
    open_cache("SELECT column1, column2::json FROM t WHERE column1 = ANY($1)", NULL);
    wr_cache_prefetch(reader, wr_str("bad"));
    assert_value("good", "1;");
    assert_value("bad", "failed");
    assert_value("none", "");
    assert_contains(logged(), "\"bad\": Postgres: invalid input syntax for type json");
}

static void periods_come_from_timestamps(void **) {
    execute("CREATE TABLE t (v text, s timestamptz, e timestamptz);"
            "INSERT INTO t VALUES ('a', NULL, '2023-11-15 12:00Z'), ('b', '2023-11-15 13:00+01', 'infinity'),"
            "('c', '-infinity', '2023-11-15 12:00:00.0001Z')");
    open_cache("SELECT 'k', v, s, e FROM t WHERE 'k' = ANY($1) ORDER BY v", NULL);
    assert_string_equal(get_at("k", NOON - 1), "a;c;");
    assert_string_equal(get_at("k", NOON), "b;c;");
    assert_string_equal(get_at("k", NOON + 1), "b;");
}

static void changes_load_once_and_only_what_is_cached(void **) {
    execute("CREATE TABLE t AS SELECT k, 'old' AS v, now() - interval '1 day' AS at FROM generate_series(1, "
            "9) k");
    open_cache("SELECT k, v FROM t WHERE k = ANY($1)", "SELECT k, at FROM t WHERE at >= $1");
    assert_value("1", "old;");
    assert_value("10", "");
    execute("UPDATE t SET v = 'new', at = now(); INSERT INTO t VALUES (10, 'born', now())");
    for (int i = 0; i < 3; i++) tend();
    assert_value("1", "new;");
    assert_value("10", "born;");
    assert_int_equal(stats().keys, 2);
    assert_int_equal(stats().refreshes, 1);
    assert_int_equal(stats().polls, 3);
}

static void tend_both(wr_cache *other) {
    tend();
    wr_cache_tend(other, now_ms);
}

/* It outlasts the 5 seconds that every poll looks back. The other cache's role cannot see when it began. */
static void a_change_arrives_however_long_its_transaction_took(void **) {
    const char *query = "SELECT k, v FROM t WHERE k = ANY($1)",
               *changes = "SELECT k, at FROM t WHERE at >= $1";
    execute("CREATE TABLE t AS SELECT 1 AS k, 'old' AS v, now() - interval '1 day' AS at; GRANT SELECT ON t "
            "TO PUBLIC");
    open_cache(query, changes);
    assert_value("1", "old;");
    wr_cache *other;
    wr_cache_reader *others_reader;
    const wr_cache_value *value;
    wr_config *config =
        config_with("postgres", format("%s options=-crole=pg_signal_backend", conninfo()), NULL);
    assert_ok(wr_cache_create_sql(&other, config, &manual, query, changes, NULL));
    assert_ok(wr_cache_reader_create(&others_reader, other, NULL, NULL));
    assert_ok(wr_cache_get(others_reader, wr_str("1"), NOON, 1, &value));

    PGconn *slow = another_connection();
    assert_string_equal(ask_on(slow, "BEGIN; UPDATE t SET v = 'new', at = now()"), "");
    wr_cache_tend(other, now_ms);
    ask("SELECT pg_sleep(5.3)");
    tend_both(other);
    assert_value("1", "old;");
    assert_string_equal(ask_on(slow, "COMMIT"), "");
    tend_both(other);
    assert_value("1", "new;");
    assert_ok(wr_cache_get(others_reader, wr_str("1"), NOON, 1, &value));
    assert_string_equal(value->entries[0].bytes.data, "new");
    wr_cache_reader_destroy(others_reader);
    wr_cache_destroy(other);
}

static void a_lost_connection_fails_no_miss_and_a_lost_table_no_hit(void **) {
    execute("CREATE TABLE t AS SELECT generate_series(1, 9) AS k");
    open_cache("SELECT k, k FROM t WHERE k = ANY($1)", NULL);
    assert_value("1", "1;");
    assert_sql("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
               "WHERE datname = current_database() AND query LIKE 'SELECT k, k%'",
               "t");
    assert_value("2", "2;");
    execute("DROP TABLE t");
    wr_cache_invalidate(cache, wr_str("1"));
    tend();
    assert_value("1", "1;");
    assert_value("3", "failed");
    assert_contains(logged(), "\"t\" does not exist");
}

static void a_query_of_the_wrong_shape_is_explained(void **) {
    const char *cases[][2] = {{"'k'", "not 1 columns"},
                              {"'k', 1.5 AS price", "value, \"price\", must be"},
                              {"'k'::bytea AS id, 1", "key, \"id\", must be"},
                              {"'k', 1, localtimestamp AS s, now()", "\"s\" must be a timestamptz"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        open_cache(format("SELECT %s WHERE 'k' = ANY($1)", cases[i][0]), NULL);
        assert_value("k", "failed");
        assert_contains(logged(), cases[i][1]);
    }
    close_cache();
    wr_cache_options options = {.version = WR_CACHE_VERSION};
    assert_int_equal(wr_cache_create_sql(&cache, config_with(NULL), &options, "TABLE t", NULL, NULL),
                     WR_MISUSE);
}

#define SQL_TEST(test) cmocka_unit_test_teardown(test, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SQL_TEST(any_text_is_a_key_and_one_query_loads_them_all),
        SQL_TEST(numbers_and_uuids_are_keys_and_other_words_are_absent),
        SQL_TEST(a_row_that_breaks_the_query_fails_its_key_alone),
        SQL_TEST(periods_come_from_timestamps),
        SQL_TEST(changes_load_once_and_only_what_is_cached),
        SQL_TEST(a_change_arrives_however_long_its_transaction_took),
        SQL_TEST(a_lost_connection_fails_no_miss_and_a_lost_table_no_hit),
        SQL_TEST(a_query_of_the_wrong_shape_is_explained),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
