/* Keyed rows against a real server. */
#include "postgres/shard.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

static const wr_column stock_columns[] = {{"item", WR_INTEGER, WR_KEY}, {"amount", WR_INTEGER, WR_ADD}};
static const wr_column note_columns[] = {{"item", WR_INTEGER, WR_KEY}, {"note", WR_TEXT, WR_LATEST}};
static const wr_table stock[] = {TABLE("stock", stock_columns)}, notes[] = {TABLE("notes", note_columns)};
static const wr_table both[] = {TABLE("stock", stock_columns), TABLE("notes", note_columns)};
static const wr_column merge_columns[] = {{"id", WR_INTEGER, WR_KEY},    {"total", WR_INTEGER, WR_ADD},
                                          {"low", WR_REAL, WR_MIN},      {"high", WR_TEXT, WR_MAX},
                                          {"oldest", WR_TEXT, WR_FIRST}, {"newest", WR_INTEGER, WR_LATEST}};
static const wr_table merges[] = {TABLE("merges", merge_columns)};

/* The model is one query over every event. */
static void check_merges(const char *setup_sql) {
    uint64_t seed = 7;
    execute(
        "CREATE TABLE events (id int, time int, number int, part int, amount int, word text COLLATE \"C\")");
    wr_processor processor = {WITH_TABLES(merges), .setup_sql = setup_sql};
    shard *shards[] = {open_shard(processor, 0), open_shard(processor, 1)};
    static char events[200000];
    int size = sprintf(events, "INSERT INTO events VALUES ");
    for (int i = 0; i < 3000; i++) {
        int part = next_random(&seed) % 2, id = (int)(next_random(&seed) % 200) - 100;
        int amount = (int)(next_random(&seed) % 200) - 100, time = next_random(&seed) % 20;
        bool is_null = next_random(&seed) % 5 == 0;
        char word[40] = {0};
        for (size_t n = next_random(&seed) % 20; n-- > 0;) word[n] = "aB_z"[next_random(&seed) % 4];
        size += sprintf(events + size, "(%d,%d,%d,%d,", id, time,
                        (int)shards[part]->partition.position.next_offset, part);
        size += is_null ? sprintf(events + size, "NULL,NULL),")
                        : sprintf(events + size, "%d,'%s'),", amount, word);
        if (is_null)
            upsert(shards[part], NOON + time, wr_integer(id));
        else
            upsert(shards[part], NOON + time, wr_integer(id), wr_integer(amount), wr_real(amount / 4.0),
                   TEXT(word), TEXT(word), wr_integer(amount));
        if (next_random(&seed) % 200 == 0) flush(shards[part]);
    }
    flush(shards[0]), flush(shards[1]);
    events[size - 1] = '\0';
    execute(events);
    assert_sql("SELECT id, total, low, high, oldest, newest FROM merges ORDER BY id",
               ask("SELECT id, sum(amount), min(amount / 4::float8), max(word), "
                   "(array_agg(word ORDER BY time, number, part))[1], "
                   "(array_agg(amount ORDER BY time DESC, number DESC, part DESC))[1] FROM events GROUP BY "
                   "id ORDER BY id"));
    assert_sql("SELECT count(*) FROM merges", "200");
}

static void merges_equal_a_query_over_all_events(void **) {
    check_merges(NULL);
}

static void merges_are_the_same_in_a_table_with_rules(void **) {
    check_merges("CREATE TABLE IF NOT EXISTS merges (newest smallint, id int PRIMARY KEY CHECK (id < 100), "
                 "total numeric, low real, high varchar(30), oldest text, wr_latest uuid, wr_first uuid)");
}

static void the_newest_event_decides_whether_a_row_exists(void **) {
    enum { ITEMS = 300, EVENTS = 2000 };
    struct {
        int64_t time;
        bool exists;
    } model[ITEMS] = {{0}};
    shard *shards[] = {open_shard((wr_processor){WITH_TABLES(notes)}, 0),
                       open_shard((wr_processor){WITH_TABLES(notes)}, 1)};
    uint64_t seed = 3;
    for (int i = 0; i < EVENTS; i++) {
        shard *to = shards[next_random(&seed) % 2];
        int item = next_random(&seed) % ITEMS, time = 1 + i * 7919 % EVENTS;
        bool exists = next_random(&seed) % 2;
        apply(to, NOON + time, &(change){0, !exists, {wr_integer(item), TEXT(format("%d", time))}}, 1);
        if (time > model[item].time) model[item].time = time, model[item].exists = exists;
        if (next_random(&seed) % 100 == 0) flush(to);
    }
    flush(shards[0]), flush(shards[1]);
    char expected[ITEMS * 12], *end = expected;
    for (int item = 0; item < ITEMS; item++)
        if (model[item].exists) end += sprintf(end, "%d|%d\n", item, (int)model[item].time);
    end[-1] = '\0';
    assert_sql("SELECT item, note FROM notes ORDER BY item", expected);
}

static void a_tombstone_ends_after_its_life(void **) {
    shard *one = open_shard((wr_processor){WITH_TABLES(notes)}, 0);
    erase(one, NOON + 5, wr_integer(1));
    flush(one);
    assert_sql("SELECT round(extract(epoch FROM expires_at - now()) / 86400), "
               "windrow.to_ms(windrow.stamp_time(stamp)) FROM windrow.tombstones",
               "7|1700049600005");
    execute("UPDATE windrow.tombstones SET expires_at = now() - interval '1 hour'");
    erase(one, NOON + 5, wr_integer(2));
    upsert(one, NOON, wr_integer(1), TEXT("late"));
    flush(one);
    assert_sql("SELECT note, (SELECT count(*) FROM windrow.tombstones) FROM notes", "late|1");
}

static void a_delete_starts_a_sum_again(void **) {
    shard *one = open_shard((wr_processor){WITH_TABLES(stock)}, 0);
    upsert(one, NOON, wr_integer(1), wr_integer(100));
    flush(one);
    upsert(one, NOON, wr_integer(1), wr_integer(20));
    erase(one, NOON, wr_integer(1));
    upsert(one, NOON, wr_integer(1), wr_integer(3));
    flush(one);
    assert_sql("TABLE stock", "1|3");
}

static bool is_not_empty(wr_text text) {
    return text.size > 0;
}

static void every_type_and_odd_names_arrive(void **) {
    static const wr_column columns[] = {{"a\"; --", WR_TEXT, WR_KEY},  {"%s $1", WR_BYTES, WR_KEY},
                                        {"given", WR_UUID, WR_KEY},    {"t", WR_TIME, WR_KEY},
                                        {"Order", WR_BOOLEAN, WR_MAX}, {"d", WR_JSON, WR_LATEST},
                                        {"stamp", WR_REAL, WR_ADD},    {"relation", WR_TEXT, WR_FIRST}};
    static const wr_table tables[] = {{"it's %I", "My \"%s\"", columns, COUNT_OF(columns), 0, is_not_empty}};
    shard *one = open_shard((wr_processor){WITH_TABLES(tables)}, 0);
    change row = {.values = {TEXT("é'"), wr_binary(wr_span("\0\377", 2)), wr_uuid("0123456789abcdef"),
                             wr_time_us(NOON * 1000 + 1), wr_boolean(true),
                             wr_json(wr_str(" {\"a\": [1e3, \"\\ud83d\\ude00\"]} ")), wr_real(0.25),
                             TEXT("")}};
    for (int i = 0; i < 2; i++) apply(one, NOON, &row, 1), flush(one);
    const char *all = "SELECT \"a\"\"; --\", \"%s $1\", given, extract(epoch FROM t), \"Order\", d, stamp, "
                      "relation = '' FROM \"it's %I\".\"My \"\"%s\"\"\"";
    assert_sql(
        all,
        "é'|\\x00ff|30313233-3435-3637-3839-616263646566|1700049600.000001|t|{\"a\": [1000, \"😀\"]}|0.5|t");
    execute("ALTER TABLE \"it's %I\".\"My \"\"%s\"\"\" ADD CHECK (stamp < 0.6)");
    apply(one, NOON, &row, 1), flush(one);
    assert_sql(
        "SELECT convert_from(payload, 'UTF8')::jsonb -> 'upsert' ->> 'a\"; --' FROM windrow.dead_letters",
        "é'");
    row.is_delete = true;
    apply(one, NOON, &row, 1), flush(one);
    assert_sql(all, "");
}

static void a_value_that_its_column_cannot_hold_spoils_no_merged_row(void **) {
    execute("CREATE TABLE merges (id smallint PRIMARY KEY, total numeric(5, 2), low real, high varchar(2), "
            "oldest text NOT NULL, newest int, wr_latest uuid, wr_first uuid)");
    shard *one = open_shard((wr_processor){WITH_TABLES(merges)}, 0);
    const change good = {
        .values = {wr_integer(1), wr_integer(999), wr_real(1), TEXT("éé"), TEXT("a"), wr_integer(INT32_MIN)}};
    const struct {
        size_t column;
        wr_datum value;
    } bad[] = {{0, wr_integer(32768)},
               {0, wr_null()},
               {1, wr_integer(-1000)},
               {2, wr_real(-1e39)},
               {2, wr_real(1e-50)},
               {2, wr_real(NAN)},
               {3, TEXT("üüü")},
               {3, TEXT("\377")},
               {4, wr_null()},
               {4, wr_string(wr_span("\0", 1))},
               {5, wr_integer(INT32_MIN - 1LL)}};
    apply(one, NOON, &good, 1);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        change two[] = {good, good};
        two[1].values[bad[i].column] = bad[i].value;
        apply(one, NOON, two, 2);
        assert_contains(one->context.reason.message, format("merges.%s", merge_columns[bad[i].column].name));
    }
    flush(one);
    assert_sql("SELECT total, high, (SELECT count(*) FROM windrow.dead_letters) FROM merges", "999.00|éé|11");
}

static void bad_json_fails_its_record_or_else_its_row(void **) {
    static const wr_column columns[] = {{"item", WR_INTEGER, WR_KEY}, {"body", WR_JSON, WR_LATEST}};
    static const wr_table tables[] = {{NULL, "bodies", columns, COUNT_OF(columns), 0, is_not_empty}};
    shard *one = open_shard((wr_processor){WITH_TABLES(tables)}, 0);
    upsert(one, NOON, wr_integer(1), wr_json(wr_str("[1]")));
    upsert(one, NOON, wr_integer(1), wr_json(wr_str("")));
    upsert(one, NOON, wr_integer(2), wr_json(wr_str("{")));
    upsert(one, NOON, wr_integer(3), wr_json(wr_str("1e-99999")));
    flush(one);
    assert_sql("SELECT item, body FROM bodies", "1|[1]");
    assert_sql("SELECT \"offset\" FROM windrow.dead_letters WHERE reason LIKE '%body is not JSON%'", "1");
    assert_sql("SELECT convert_from(payload, 'UTF8')::jsonb -> 'upsert' FROM windrow.dead_letters "
               "WHERE \"offset\" > 1 ORDER BY \"offset\"",
               "{\"body\": \"{\", \"item\": 2}\n{\"body\": \"1e-99999\", \"item\": 3}");
}

static void enums_dates_and_times_without_a_zone_suit(void **state) {
    (void)state;
    static const wr_column columns[] = {{"day", WR_TIME, WR_KEY},
                                        {"kind", WR_TEXT, WR_KEY},
                                        {"seen", WR_TIME, WR_MAX},
                                        {"cost", WR_REAL, WR_ADD},
                                        {"state", WR_TEXT, WR_LATEST}};
    static const wr_table tables[] = {TABLE("days", columns)};
    wr_processor processor = {WITH_TABLES(tables)};
    execute("DO $$BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = \"America/Lima\"', "
            "current_database()); END$$; CREATE TYPE \"a %s\" AS ENUM ('on', 'off');"
            "CREATE TABLE days (day date, kind \"a %s\", seen timestamp CHECK (seen > day), cost numeric, "
            "state \"a %s\", wr_latest uuid, PRIMARY KEY (day, kind));"
            "INSERT INTO days VALUES ('2023-11-15', 'on', NULL, 1234567890123456789)");
    shard *one = open_shard(processor, 0);
    wr_datum day = wr_time_us((NOON - 12 * HOUR) * 1000), noon = wr_time_us(NOON * 1000);
    upsert(one, NOON, day, TEXT("on"), noon, wr_real(0.5), TEXT("off"));
    upsert(one, NOON, day, TEXT("on"), noon, wr_real(8), TEXT("of"));
    upsert(one, NOON, noon, TEXT("on"), noon, wr_real(8), TEXT("on"));
    upsert(one, NOON, day, TEXT("off"), noon, wr_real(2), TEXT("on"));
    flush(one);
    execute("DO $$BEGIN EXECUTE format('ALTER DATABASE %I RESET timezone', current_database()); END$$");
    assert_sql("SELECT day, kind, seen, cost, state FROM days ORDER BY kind",
               "2023-11-15|on|2023-11-15 12:00:00|1234567890123456789.5|off\n"
               "2023-11-15|off|2023-11-15 12:00:00|2|on");
    erase(one, NOON, day, TEXT("on"));
    flush(one);
    assert_sql("SELECT kind, (SELECT count(*) FROM windrow.dead_letters) FROM days", "off|2");
}

static void a_table_that_does_not_suit_stops_the_start(void **) {
    const char *cases[][2] = {
        {"item int PRIMARY KEY, note text", "ALTER TABLE notes ADD wr_latest uuid"},
        {"item int PRIMARY KEY, note date, wr_latest uuid", "note as date"},
        {"item int, note text, wr_latest uuid, UNIQUE (item, note)", "needs a primary key"},
        {"item int PRIMARY KEY DEFERRABLE, note text, wr_latest uuid", "needs a primary key"},
        {"item int PRIMARY KEY, note text, wr_latest uuid, more int NOT NULL", "more that is NOT NULL"},
        {"item int PRIMARY KEY GENERATED ALWAYS AS IDENTITY, note text, wr_latest uuid", "generates"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        execute(format("DROP TABLE IF EXISTS notes; CREATE TABLE notes (%s)", cases[i][0]));
        shard *one;
        assert_int_equal(try_open_shard(&one, (wr_processor){WITH_TABLES(notes)}, 0), WR_FAILED);
        assert_contains(one->writer->error.message, cases[i][1]);
    }
}

static void refused_rows_and_their_ties_become_dead_letters(void **) {
    enum { ITEMS = 5000 };
    execute("CREATE TABLE stock (item int PRIMARY KEY, amount bigint CHECK (amount >= 0));"
            "CREATE TABLE notes (item int PRIMARY KEY REFERENCES stock DEFERRABLE INITIALLY DEFERRED, note "
            "text UNIQUE, wr_latest uuid);"
            "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not that'; END$$;"
            "CREATE TRIGGER no BEFORE INSERT ON notes FOR EACH ROW WHEN (new.note = 'that') EXECUTE FUNCTION "
            "no();"
            "INSERT INTO stock VALUES (-1, 10), (-2, 9223372036854775807); INSERT INTO notes VALUES (-1, "
            "'taken')");
    shard *one = open_shard((wr_processor){WITH_TABLES(both)}, 0);
    for (int item = 0; item < ITEMS; item++) {
        const char *note = item % 1000 == 1 ? "that" : item % 1000 == 2 ? "taken" : format("%d", item);
        const change tied[] = {{0, false, {wr_integer(item), wr_integer(item % 100 ? 1 : -1)}},
                               {1, false, {wr_integer(item), TEXT(note)}}};
        apply(one, NOON, tied, 2);
    }
    upsert(one, NOON, wr_integer(-1), wr_integer(-4)); /* the total passes the check */
    upsert(one, NOON, wr_integer(-2), wr_integer(1));
    for (int i = 0; i < 2; i++) upsert(one, NOON + i, wr_integer(-3), wr_integer(INT64_MAX));
    apply(one, NOON, &(change){1, false, {wr_integer(-4), TEXT("orphan")}}, 1);
    flush(one);

    assert_sql("SELECT count(*), count(*) FILTER (WHERE item % 100 = 0 OR item % 1000 IN (1, 2) OR stock.* "
               "IS NULL OR notes.* IS NULL) "
               "FROM stock FULL JOIN notes USING (item) WHERE item >= 0",
               "4940|0");
    assert_sql("SELECT * FROM stock WHERE item < 0 ORDER BY 1", "-2|9223372036854775807\n-1|6");
    assert_sql("SELECT right(reason, 6), count(*) FROM windrow.dead_letters GROUP BY 1 ORDER BY 1",
               "22003)|2\n23503)|1\n23505)|10\n23514)|100\nP0001)|10");
    assert_sql("SELECT convert_from(payload, 'UTF8'), windrow.to_ms(record_time) FROM windrow.dead_letters "
               "WHERE \"offset\" = 5003",
               "{\"table\": \"public.stock\", \"upsert\": {\"item\": -3, \"amount\": "
               "18446744073709551614}}|1700049600001");
    assert_int_equal(one->sealed.summary.refused_rows, 123);
    assert_int_equal(one->sealed.summary.rows, 2 * ITEMS + 4);
}

/* Each record is valid in its turn, but the order of keys is the reverse. */
static void a_row_may_count_on_one_with_a_later_key(void **) {
    enum { HEIRS = 20, ITEMS = 2500 };
    execute("CREATE TABLE stock (item int PRIMARY KEY, amount int REFERENCES stock);"
            "CREATE TABLE notes (item int PRIMARY KEY, note text UNIQUE, wr_latest uuid);"
            "INSERT INTO notes SELECT n, n FROM generate_series(1, 20) AS n");
    shard *one = open_shard((wr_processor){WITH_TABLES(both)}, 0);
    for (int item = HEIRS; item > 0; item--)
        apply(one, NOON, &(change){1, false, {wr_integer(item), TEXT(format("%d", item + 1))}}, 1);
    for (int item = ITEMS; item > 0; item--)
        upsert(one, NOON, wr_integer(item), wr_integer(item % 500 ? item : ITEMS));
    upsert(one, NOON, wr_integer(0), wr_integer(-1));
    flush(one);
    assert_sql("SELECT count(*), (SELECT count(*) FROM notes WHERE note::int = item + 1) FROM stock",
               "2500|20");
    assert_sql("SELECT \"offset\" FROM windrow.dead_letters", "2520");
}

static void tied_rows_meet_a_deferrable_constraint_together(void **) {
    execute("CREATE TABLE notes (item int PRIMARY KEY, note text, wr_latest uuid);"
            "CREATE TABLE stock (item int PRIMARY KEY REFERENCES notes DEFERRABLE, amount int);"
            "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN ASSERT new.item < 3; "
            "RETURN new; END$$; CREATE TRIGGER no BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION no()");
    shard *one = open_shard((wr_processor){WITH_TABLES(both)}, 0);
    for (int item = 1; item <= 3; item++)
        apply(one, NOON, (change[]){{0, false, {wr_integer(item)}}, {1, false, {wr_integer(item)}}}, 2);
    flush(one);
    assert_sql("SELECT count(*), (SELECT count(*) FROM windrow.dead_letters) FROM stock", "2|2");
}

static void upserts_into_plain_tables_do_not_wait_for_each_other(void **) {
    shard *one = open_shard((wr_processor){WITH_TABLES(both)}, 0);
    ask_on(another_connection(), "BEGIN; SELECT windrow.lock_tables('{stock, notes}', false, 0, 100)");
    for (size_t table = 0; table < 2; table++) apply(one, NOON, &(change){table, false, {wr_integer(1)}}, 1);
    flush(one);
    assert_sql("SELECT item FROM stock JOIN notes USING (item)", "1");
}

static void a_locked_table_or_row_gives_the_writer_back(void **) {
    shard *one = open_shard((wr_processor){WITH_TABLES(stock)}, 0);
    execute("INSERT INTO stock VALUES (1, 1)");
    upsert(one, NOON, wr_integer(1), wr_integer(1));
    const wr_batch *batch = seal(one);
    PGconn *user = another_connection();
    const char *locks[] = {"BEGIN; LOCK stock", "BEGIN; UPDATE stock SET amount = 0"};
    for (size_t i = 0; i < COUNT_OF(locks); i++) {
        ask_on(user, locks[i]);
        assert_int_equal(try_commit(one->writer, batch), WR_RETRY);
        assert_contains(one->writer->error.message, "55P03");
        ask_on(user, "ROLLBACK");
    }
    commit(one->writer, batch);
    commit(one->writer, batch); /* as after a lost reply */
    assert_sql("SELECT amount, (SELECT count(*) FROM windrow.dead_letters) FROM stock", "2|0");
}

static void a_server_that_pushes_back_refuses_no_row(void **) {
    shard *one = open_shard((wr_processor){WITH_TABLES(stock)}, 0);
    execute("CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN "
            "RAISE 'not now' USING ERRCODE = TG_ARGV[0]; END$$");
    upsert(one, NOON, wr_integer(1), wr_integer(1));
    const wr_batch *batch = seal(one);
    const char *causes[] = {"disk_full", "out_of_memory", "query_canceled", "deadlock_detected"};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        execute(
            format("CREATE OR REPLACE TRIGGER no BEFORE INSERT ON stock EXECUTE FUNCTION no(%s)", causes[i]));
        assert_int_equal(try_commit(one->writer, batch), WR_RETRY);
    }
    execute("DROP FUNCTION no CASCADE");
    commit(one->writer, batch);
    assert_sql("SELECT amount, (SELECT count(*) FROM windrow.dead_letters) FROM stock", "1|0");
}

static void upkeep_ends_a_writer_with_a_table_only_after_store_timeout(void **state) {
    (void)state;
    shard *one = open_shard((wr_processor){WITH_TABLES(stock)}, 0);
    PGconn *frozen = another_connection();
    ask_on(frozen, "BEGIN; SELECT windrow.lock_tables('{stock}', true, 0, 100)");
    /* With no sync behind the statement, none of the server's timeouts runs. */
    assert_true(PQenterPipelineMode(frozen) &&
                PQsendQueryParams(frozen, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0) &&
                PQsendFlushRequest(frozen) && PQflush(frozen) == 0);
    while (!*ask("SELECT 1 FROM pg_stat_activity WHERE (datname, query, state, wait_event) "
                 "= (current_database(), 'SELECT 1', 'active', 'ClientRead')"))
        ask("SELECT pg_sleep(0.01)");
    upsert(one, NOON, wr_integer(1), wr_integer(1));
    const wr_batch *batch = seal(one);
    assert_int_equal(try_commit(one->writer, batch), WR_RETRY);
    ask("SELECT pg_sleep(1.1)"); /* past the 2 s that other stalled writers get */
    assert_sql("SELECT count(*) FROM windrow.end_stalled_writers(600000)", "0");
    assert_sql("SELECT count(*) FROM windrow.end_stalled_writers(1000)", "1");
    for (int tries = 0; try_commit(one->writer, batch) != WR_OK;) assert_true(++tries < 60);
    assert_sql("TABLE stock", "1|1");
}

enum { RIVALS = 4, ROUNDS = 6, SHARED_ITEMS = 400 };

static void *commit_beside_others(void *argument) {
    shard *of = argument;
    wr_status status;
    do status = try_commit(of->writer, &of->sealed.batch);
    while (status == WR_RETRY && strstr(of->writer->error.message, "55P03"));
    of->writer->sequence++;
    return status == WR_OK ? NULL : of->writer->error.message;
}

/* The rivals declare their tables, and meet their keys, in opposite orders. */
static void concurrent_flushes_never_deadlock(void **) {
    static const wr_table forth[] = {TABLE("a", stock_columns), TABLE("b", stock_columns)},
                          back[] = {TABLE("b", stock_columns), TABLE("a", stock_columns)};
    shard *rivals[RIVALS];
    for (int i = 0; i < RIVALS; i++) {
        rivals[i] = open_shard((wr_processor){.tables = i % 2 ? back : forth, .table_count = 2}, i);
        rivals[i]->context.seed = (uint64_t)i;
    }
    for (int i = 0; i < RIVALS; i++)
        rivals[i]->writer->store->lock_patience_ms = 30000; /* so that a deadlock shows as one */
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[RIVALS];
        for (int i = 0; i < RIVALS; i++) {
            for (int n = 0; n < SHARED_ITEMS; n++)
                for (size_t table = 0; table < 2; table++)
                    if (round % 2 || table == (size_t)i % 2)
                        apply(rivals[i], NOON,
                              &(change){table,
                                        false,
                                        {wr_integer(i % 2 ? n : SHARED_ITEMS - 1 - n), wr_integer(1)}},
                              1);
            seal(rivals[i]);
        }
        for (int i = 0; i < RIVALS; i++) pthread_create(&threads[i], NULL, commit_beside_others, rivals[i]);
        void *failures[RIVALS];
        for (int i = 0; i < RIVALS; i++) pthread_join(threads[i], &failures[i]);
        for (int i = 0; i < RIVALS; i++)
            if (failures[i]) fail_msg("%s", (char *)failures[i]);
    }
    assert_sql("SELECT a.amount, b.amount, count(*) FROM a FULL JOIN b USING (item) GROUP BY 1, 2",
               "24|12|400");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SHARD_TEST(merges_equal_a_query_over_all_events),
        SHARD_TEST(merges_are_the_same_in_a_table_with_rules),
        SHARD_TEST(the_newest_event_decides_whether_a_row_exists),
        SHARD_TEST(a_tombstone_ends_after_its_life),
        SHARD_TEST(a_delete_starts_a_sum_again),
        SHARD_TEST(every_type_and_odd_names_arrive),
        SHARD_TEST(a_value_that_its_column_cannot_hold_spoils_no_merged_row),
        SHARD_TEST(bad_json_fails_its_record_or_else_its_row),
        SHARD_TEST(enums_dates_and_times_without_a_zone_suit),
        SHARD_TEST(a_table_that_does_not_suit_stops_the_start),
        SHARD_TEST(refused_rows_and_their_ties_become_dead_letters),
        SHARD_TEST(a_row_may_count_on_one_with_a_later_key),
        SHARD_TEST(tied_rows_meet_a_deferrable_constraint_together),
        SHARD_TEST(upserts_into_plain_tables_do_not_wait_for_each_other),
        SHARD_TEST(a_locked_table_or_row_gives_the_writer_back),
        SHARD_TEST(a_server_that_pushes_back_refuses_no_row),
        SHARD_TEST(upkeep_ends_a_writer_with_a_table_only_after_store_timeout),
        SHARD_TEST(concurrent_flushes_never_deadlock),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
