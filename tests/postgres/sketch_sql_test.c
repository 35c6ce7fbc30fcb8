/* The SQL functions against exact answers and against the C ones, byte for byte. */
#include "support/sketches.h"
#include "support/test.h"

#include <float.h>
#include <libpq-fe.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static PGconn *connection;

static void run(const char *sql) {
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK) fail_msg("%s", PQerrorMessage(connection));
    PQclear(result);
}

static void connect_to(const char *database) {
    PQfinish(connection);
    assert_non_null(getenv("WINDROW_POSTGRES"));
    connection = PQconnectdbParams((const char *[]){"dbname", "dbname", NULL},
                                   (const char *[]){getenv("WINDROW_POSTGRES"), database, NULL}, true);
    if (PQstatus(connection) != CONNECTION_OK) fail_msg("%s", PQerrorMessage(connection));
}

static int install(void **) {
    connect_to(NULL);
    run("DROP DATABASE IF EXISTS sketch_sql_test");
    run("CREATE DATABASE sketch_sql_test");
    connect_to("sketch_sql_test");
    run("CREATE SCHEMA windrow AUTHORIZATION pg_database_owner");
    run("SET ROLE pg_database_owner"); /* no superuser */
    run("CREATE TEMPORARY TABLE parts (sketch bytea)");
    FILE *file = fopen(SKETCHES_SQL, "r");
    char *sql = NULL;
    size_t capacity = 0;
    assert_true(file && getdelim(&sql, &capacity, '\0', file) > 0);
    assert_int_equal(fclose(file), 0);
    run(sql);
    free(sql);
    return 0;
}

static int uninstall(void **) {
    connect_to(NULL);
    run("DROP DATABASE sketch_sql_test WITH (FORCE)");
    PQfinish(connection);
    return 0;
}

static PGresult *query(const char *sql, bool is_binary) {
    PGresult *result = PQexecParams(connection, sql, 0, NULL, NULL, NULL, NULL, is_binary);
    if (PQresultStatus(result) != PGRES_TUPLES_OK) fail_msg("%s", PQerrorMessage(connection));
    return result;
}

/* NaN for NULL. */
static double number(const char *sql) {
    PGresult *result = query(sql, false);
    double value = PQgetisnull(result, 0, 0) ? NAN : strtod(PQgetvalue(result, 0, 0), NULL);
    PQclear(result);
    return value;
}

/* Stores the part, and also merges it in C. */
static void store(wr_sketch **merged, wr_sketch *part) {
    wr_buffer bytes = encoded(part);
    PGresult *result = PQexecParams(connection, "INSERT INTO parts VALUES ($1), (NULL)", 1, NULL,
                                    (const char *[]){bytes.data}, (int[]){(int)bytes.size}, (int[]){1}, 0);
    assert_int_equal(PQresultStatus(result), PGRES_COMMAND_OK);
    PQclear(result);
    wr_buffer_free(&bytes);
    absorb(merged, part);
}

/* Leaves the merged sketch as the only part. */
static void assert_sql_merges_to(const wr_sketch *expected) {
    PGresult *result = query("WITH taken AS (DELETE FROM parts RETURNING sketch) "
                             "INSERT INTO parts SELECT windrow.merge(sketch) FROM taken RETURNING sketch",
                             true);
    assert_encodes_as(expected, wr_span(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0)));
    PQclear(result);
}

static double agreed_quantile(const wr_sketch *merged, double q) {
    char sql[100];
    (void)snprintf(sql, sizeof sql, "SELECT windrow.quantile(sketch, %.17g) FROM parts", q);
    double answer = number(sql);
    assert_true(answer == wr_sketch_quantile(merged, q));
    return answer;
}

static void finish(wr_sketch *merged) {
    wr_sketch_free(merged);
    run("TRUNCATE parts");
}

static void check_histograms(weighted *values, size_t parts, size_t each) {
    static const double ranks[] = {0, 0.07, 0.5, 0.95, 0.999, 1};
    wr_sketch *merged = NULL;
    for (size_t part = 0; part < parts; part++) store(&merged, histogram_of(values + part * each, each));
    assert_sql_merges_to(merged);
    sort_values(values, parts * each);
    for (size_t at = 0; at < COUNT_OF(ranks); at++)
        assert_quantile(values, parts * each, ranks[at], agreed_quantile(merged, ranks[at]));
    finish(merged);
}

static void merged_quantiles_are_right_and_agree_with_c(void **) {
    static const size_t splits[][2] = {{1, 100}, {2, 3}, {100, 1}, {3, 60}, {105, 70}, {2, 5000}};
    for (shape kind = 0; kind < SHAPES; kind++) {
        for (size_t at = 0; at < 2 * COUNT_OF(splits); at++) {
            size_t parts = splits[at / 2][0], each = splits[at / 2][1];
            weighted *values = draw_values(kind, parts * each, at % 2, at + 1);
            check_histograms(values, parts, each);
            free(values);
        }
    }
}

static void full_lanes_do_not_carry_into_their_neighbours(void **) {
    enum { PARTS = 350, EACH = 128 };
    static weighted values[PARTS * EACH];
    for (size_t at = 0; at < COUNT_OF(values); at++) values[at] = (weighted){(double)(1 + at % EACH), 99};
    check_histograms(values, PARTS, EACH);
}

static void extreme_values_and_weights_agree(void **) {
    check_histograms((weighted[]){{DBL_TRUE_MIN, 1}, {-DBL_TRUE_MIN, 1}, {WR_MAX_MAGNITUDE, 0.5}}, 3, 1);
    check_histograms((weighted[]){{-WR_MAX_MAGNITUDE, 1e-6}, {5, WR_MAX_WEIGHT}, {5, WR_MAX_WEIGHT}}, 3, 1);
    check_histograms((weighted[]){{7, 0.5}, {7, 0.5}}, 2, 1);
}

static void merged_distinct_counts_are_right_and_agree_with_c(void **) {
    static const struct {
        uint64_t parts, step, most;
    } cases[] = {{1, 0, 100},    {128, 1, 1},     {129, 1, 1},      {2, 60, 68},
                 {250, 50, 100}, {250, 100, 200}, {120, 900, 9000}, {3, 500000, 1000000}};
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        wr_sketch *merged = NULL;
        uint64_t exact = 0;
        for (uint64_t part = 0; part < cases[at].parts; part++) {
            uint64_t first = part * cases[at].step, count = part % 3 == 2 ? cases[at].step : cases[at].most;
            store(&merged, distinct_of(first, count));
            if (first + count > exact) exact = first + count;
        }
        store(&merged, distinct_of(0, 1));
        assert_sql_merges_to(merged);
        double answer = number("SELECT windrow.distinct_count(sketch) FROM parts");
        assert_int_equal(answer, wr_sketch_distinct_count(merged));
        assert_true(fabs(answer / (double)exact - 1) <= (exact <= 128 ? 0 : 0.03));
        finish(merged);
    }
}

#define HISTOGRAM "'\\x0101010100030fc001'::bytea"
#define MEMBERS "'\\x01020968000538d394c2'::bytea"

static void null_and_the_other_kind_give_null(void **) {
    assert_true(number("SELECT windrow.quantile(" HISTOGRAM ", 0.5) + windrow.distinct_count(" MEMBERS ")") ==
                2);
    assert_true(number("SELECT num_nonnulls(windrow.merge(NULL::bytea), windrow.merge(" HISTOGRAM
                       ") FILTER (WHERE false), windrow.quantile(NULL, 0.5), windrow.distinct_count(NULL), "
                       "windrow.quantile(" MEMBERS ", 0.5), windrow.distinct_count(" HISTOGRAM "))") == 0);
}

static void assert_refused(const char *sql, const char *cause) {
    PQclear(PQexec(connection, sql));
    assert_contains(PQerrorMessage(connection), cause);
}

static void mistakes_are_named(void **) {
    assert_refused("SELECT windrow.quantile(" HISTOGRAM ", 95)", "not between 0 and 1");
    assert_refused("SELECT windrow.quantile(" HISTOGRAM ", 'NaN')", "not between 0 and 1");
    assert_refused("SELECT windrow.distinct_count('\\x0203')", "not a sketch that this version");
    assert_refused("SELECT windrow.merge(s) FROM unnest(ARRAY[" HISTOGRAM ", '\\x0201']) s", "not a sketch");
    assert_refused("SELECT windrow.merge(s) FROM unnest(ARRAY[" HISTOGRAM ", " MEMBERS "]) s",
                   "cannot merge a histogram with a distinct count");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_quantiles_are_right_and_agree_with_c),
        cmocka_unit_test(full_lanes_do_not_carry_into_their_neighbours),
        cmocka_unit_test(extreme_values_and_weights_agree),
        cmocka_unit_test(merged_distinct_counts_are_right_and_agree_with_c),
        cmocka_unit_test(null_and_the_other_kind_give_null),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, install, uninstall);
}
