/* The transaction hook, and the outbox's tables. */
#include "postgres/outbox.h"
#include "postgres/shard.h"
#include "support/allocations.h"

#include <windrow/transaction.h>

static const wr_column columns[] = {
    {"word", WR_TEXT, WR_KEY}, {"times", WR_INTEGER, WR_ADD}, {"echo", WR_TEXT, WR_LATEST}};
static const wr_table words[] = {TABLE("words", columns)};

static wr_status note_word(wr_partition *out, const wr_record *record, void *) {
    wr_count(out, wr_str("words"), NULL, 0, 1);
    wr_upsert(out, 0, (wr_datum[]){wr_string(record->value), wr_integer(1), wr_string(record->value)}, 3);
    return wr_emit(out, &(wr_message){.topic = "heard", .value = record->value});
}

static shard *open_with(wr_status (*hook)(wr_transaction *, void *), void *user, int32_t partition) {
    return open_shard((wr_processor){WITH_TABLES(words), .record = note_word, .emits = true,
                                     .in_transaction = hook, .user = user},
                      partition);
}

static void hear(shard *to, const char *word) {
    assert_ok(try_apply(to, NOON, wr_str(word)));
}

static wr_status emit_total(void *transaction, const wr_datum *values, size_t count) {
    return wr_transaction_emit(
        transaction, &(wr_message){"totals", values[0].text, values[count - 1].text, .id = wr_str("mine")});
}

static wr_status report_totals(wr_transaction *transaction, void *) {
    wr_transaction_lock(transaction, (wr_text[]){wr_str("k"), wr_str("j")}, 2);
    return wr_sql(
        transaction,
        "SELECT key, concat(sum, ' ', (SELECT sum(times) FROM words)) FROM windrow.metrics WHERE key = $1",
        &TEXT("k"), 1, emit_total, transaction);
}

#define OUTBOX                                                                                               \
    "SELECT destination, convert_from(key, 'UTF8'), convert_from(value, 'UTF8') FROM windrow.outbox ORDER "  \
    "BY place"

static void a_hook_sees_the_whole_total_and_emits_once(void **) {
    shard *one = open_with(report_totals, NULL, 0), *other = open_with(report_totals, NULL, 1);
    hear(one, "a"), flush(one);
    hear(other, "a"), hear(other, "b"), flush(other);
    commit(other->writer, &other->sealed.batch); /* as after a lost reply */
    assert_sql(OUTBOX, "heard||a\ntotals|k|1 1\nheard||a\nheard||b\ntotals|k|3 3");
    assert_sql("SELECT length(id), count(DISTINCT id), count(key) FROM windrow.outbox GROUP BY 1 ORDER BY 1",
               "4|1|2\n32|3|0");
    assert_int_equal(other->sealed.summary.messages, 3);
}

static void ids_repeat_when_the_database_goes_back(void **) {
    shard *one = open_with(NULL, NULL, 0);
    for (int round = 0; round < 2; round++) {
        hear(one, "a"), hear(one, "a"), flush(one);
        one->partition.position.next_offset = 0;
    }
    assert_sql("SELECT count(*), count(DISTINCT id) FROM windrow.outbox", "4|2");
}

static wr_status run_careless_sql(wr_transaction *transaction, void *sql) {
    wr_sql(transaction, "INSERT INTO marks VALUES (1)", NULL, 0, NULL, NULL);
    wr_sql(transaction, *(const char **)sql, NULL, 0, NULL, NULL);
    wr_sql(transaction, "INSERT INTO marks VALUES (2)", NULL, 0, NULL, NULL);
    return WR_OK;
}

static void a_failed_hook_stores_nothing_and_a_committed_one_never_runs_again(void **) {
    execute("CREATE TABLE marks (mark int PRIMARY KEY)");
    const char *sql,
        *wrong[] = {"SELECT 1 / 0", " commit", "-- a\nEND", "COPY marks FROM STDIN", "SELECT 1; COMMIT"};
    shard *one = open_with(run_careless_sql, (void *)&sql, 0);
    hear(one, "a");
    const wr_batch *batch = seal(one);
    const char *counts = "SELECT (SELECT count(*) FROM marks), (SELECT count(*) FROM words), (SELECT "
                         "count(*) FROM windrow.outbox), (SELECT count(*) FROM windrow.metrics)";
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        sql = wrong[i];
        assert_int_equal(try_commit(one->writer, batch), WR_FAILED);
        assert_contains(one->writer->error.message, "the transaction hook failed");
        assert_sql(counts, "0|0|0|0");
    }
    sql = "-- fine\n (select 1)";
    commit(one->writer, batch);
    commit(one->writer, batch);
    assert_sql(counts, "2|1|1|1");
}

/* Each try would otherwise leave a connection behind, until the server had none for anyone. */
static void a_statement_that_was_given_up_ends_on_the_server_too(void **) {
    execute("CREATE TABLE marks (mark int)");
    const char *sql = "SELECT pg_sleep(60)";
    shard *one = open_with(run_careless_sql, (void *)&sql, 0);
    one->writer->store = store_on(config_with("store_timeout", "500ms", NULL), -1);
    assert_int_equal(try_commit(one->writer, seal(one)), WR_RETRY);
    execute("BEGIN; SET LOCAL lock_timeout = '30s'; LOCK marks; COMMIT");
}

static wr_status check_values(void *visits, const wr_datum *values, size_t count) {
    ++*(int *)visits;
    assert_int_equal(count, 9);
    assert_true(values[0].type == WR_INTEGER && values[0].integer == -5);
    assert_true(values[1].type == WR_REAL && values[1].real == -12345.678);
    assert_true(values[2].type == WR_TIME && values[2].integer == NOON * 1000);
    assert_true(values[3].type == WR_BOOLEAN && values[3].integer == 1);
    assert_int_equal(values[4].type, WR_NULL);
    assert_true(values[5].type == WR_JSON && values[5].text.size == 2);
    assert_memory_equal(values[6].text.data, "{a,NULL}{}{NULL,NULL}", 21);
    assert_true(values[7].real == 0.5 && values[8].real == 0);
    return WR_OK;
}

static void count_row(void *visits, const wr_row *row) {
    *(int *)visits += 10 * (int)row->count;
}

static void count_keyed_row(void *visits, const wr_keyed_row *row) {
    *(int *)visits += 100 * (int)row->values[1].integer;
}

static wr_status echo_values(wr_transaction *transaction, void *visits) {
    const wr_datum items[] = {TEXT("a"), wr_null(), wr_null()};
    const wr_datum parameters[] = {wr_integer(-5),     wr_real(-12345.678), wr_time_us(NOON * 1000),
                                   wr_boolean(true),   wr_null(),           wr_json(wr_str("[]")),
                                   wr_array(items, 2), wr_array(items, 0),  wr_array(items + 1, 2)};
    wr_transaction_rows(transaction, count_row, visits);
    wr_transaction_keyed_rows(transaction, count_keyed_row, visits);
    return wr_sql(transaction,
                  "SELECT $1::smallint, $2::numeric, $3, $4, $5::int, $6, concat($7, $8::int[], $9::text[]), "
                  "0.5::real, 0.0",
                  parameters, COUNT_OF(parameters), check_values, visits);
}

static void values_cross_both_ways(void **) {
    int visits = 0;
    shard *one = open_with(echo_values, &visits, 0);
    hear(one, "a"), hear(one, "a"), flush(one);
    assert_int_equal(visits, 221);
}

static void a_held_name_keeps_another_flush_out(void **) {
    shard *one = open_with(report_totals, NULL, 0);
    PGconn *rival = another_connection();
    ask_on(rival, "BEGIN; SELECT windrow.lock_names('p', '{j}')");
    const wr_batch *batch = seal(one);
    assert_int_equal(try_commit(one->writer, batch), WR_RETRY);
    ask_on(rival, "ROLLBACK");
    commit(one->writer, batch);
}

static wr_status count_leases(void *leases, const wr_backlog *backlog) {
    *(int *)leases += backlog->is_leased;
    return WR_OK;
}

static int leases_on(shard *of, const char *busy) {
    int leases = 0;
    assert_ok(wr_outbox_lease(of->writer->store, "p", wr_str(busy), count_leases, &leases, NULL));
    return leases;
}

static void a_lease_lasts_until_it_is_settled_or_expires(void **) {
    shard *one = open_with(report_totals, NULL, 0);
    hear(one, "a"), flush(one);
    assert_int_equal(leases_on(one, "heard "), 1);
    /* In one transaction the clock stands still. */
    assert_sql(
        "SELECT windrow.lease_outbox('p', '{}'); SELECT is_leased FROM windrow.lease_outbox('p', '{}')",
        "f\nf");
    execute("UPDATE windrow.outbox_leases SET expires_at = now() - interval '1 second'");
    assert_int_equal(leases_on(one, ""), 2);
    assert_ok(wr_outbox_settle(one->writer->store, "p", "heard", &(wr_fate){1, WR_TIMEOUT, NULL}, 1, NULL));
    assert_int_equal(leases_on(one, "totals "), 1);
    assert_ok(wr_outbox_settle(one->writer->store, "p", "heard", &(wr_fate){1, WR_OK, NULL}, 1, NULL));
    assert_int_equal(leases_on(one, "totals "), 0);
}

static void a_failed_allocation_loses_and_repeats_nothing(void **) {
    shard *one = open_with(report_totals, NULL, 0);
    int rounds = 0;
    for (uint64_t failed = 1; failed > 0;) {
        fail_allocation_once((uint64_t)++rounds);
        for (int i = 0; i < 2; i++)
            if (try_apply(one, NOON, wr_str("word")) != WR_OK) hear(one, "word");
        wr_sealed_free(&one->sealed);
        if (wr_partition_seal(&one->partition, true, &one->sealed) != WR_OK)
            assert_ok(wr_partition_seal(&one->partition, true, &one->sealed));
        if (wr_sealed_order(&one->sealed, &one->stored_series) != WR_OK)
            assert_ok(wr_sealed_order(&one->sealed, &one->stored_series));
        one->sealed.batch.sequence = ++one->writer->sequence;
        if (try_commit(one->writer, &one->sealed.batch) != WR_OK)
            assert_ok(try_commit(one->writer, &one->sealed.batch));
        failed = stop_failing_allocations();
    }
    assert_true(rounds > 20);
    assert_sql("SELECT times, (SELECT count(*) FROM windrow.outbox), (SELECT count(*) FROM "
               "windrow.dead_letters) FROM words",
               format("%d|%d|0", 2 * rounds, 3 * rounds));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SHARD_TEST(a_hook_sees_the_whole_total_and_emits_once),
        SHARD_TEST(ids_repeat_when_the_database_goes_back),
        SHARD_TEST(a_failed_hook_stores_nothing_and_a_committed_one_never_runs_again),
        SHARD_TEST(a_statement_that_was_given_up_ends_on_the_server_too),
        SHARD_TEST(values_cross_both_ways),
        SHARD_TEST(a_held_name_keeps_another_flush_out),
        SHARD_TEST(a_lease_lasts_until_it_is_settled_or_expires),
        SHARD_TEST(a_failed_allocation_loses_and_repeats_nothing),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
