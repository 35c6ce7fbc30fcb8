#include "postgres/fixture.h"
#include "postgres/resume.h"

#define TOTAL "SELECT coalesce(sum(sum), 0) FROM windrow.metrics"

static void a_claim_finds_what_was_committed(void **) {
    writer *first = writer_for(config_with(NULL), 0);
    assert_memory_equal(&first->found.position, (&(wr_position){-1, -1, 0, 0}), sizeof(wr_position));
    assert_int_equal(first->found.sequence, 0);
    assert_false(first->found.pipeline_has_commits);

    static char snapshot[3 << 20];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof snapshot; i++) snapshot[i] = (char)next_random(&seed);
    wr_batch batch = {.sequence = 1,
                      .position = {INT64_MAX, 41, UINT64_MAX - 1, 7258118399999},
                      .snapshot = wr_span(snapshot, sizeof snapshot)};
    commit(first, &batch);

    writer *second = writer_for(first->config, 0);
    assert_int_equal(second->found.sequence, 1);
    assert_memory_equal(&second->found.position, &batch.position, sizeof(wr_position));
    assert_int_equal(second->found.snapshot.size, sizeof snapshot);
    assert_memory_equal(second->found.snapshot.data, snapshot, sizeof snapshot);
    assert_true(writer_for(first->config, 1)->found.pipeline_has_commits);
    assert_false(writer_for(config_with("pipeline", "q", NULL), 0)->found.pipeline_has_commits);
}

static void a_repeated_commit_counts_once(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    wr_batch *batch = batch_of_many(to, NOON, 10);
    commit(to, batch);
    commit(to, batch);
    assert_sql(TOTAL, "10");
}

static void another_owner_or_sequence_voids_the_claim(void **) {
    writer *old = writer_for(config_with(NULL), 0), *new = writer_for(old->config, 0);
    wr_batch *batch = batch_of_many(old, NOON, 10);
    assert_ok(try_commit(old, batch));
    assert_true(old->voided);

    batch->sequence = 2;
    assert_ok(try_commit(new, batch));
    assert_true(new->voided);

    execute("DELETE FROM windrow.checkpoints");
    batch->sequence = 1;
    assert_ok(try_commit(new, batch));
    assert_true(new->voided);
    assert_sql("SELECT count(*) FROM windrow.window_rows", "0");
}

static void the_view_merges_rows(void **) {
    writer *a = writer_for(config_with(NULL), 0), *b = writer_for(a->config, 1);
    commit_one(a, NOON, with_value(series(WR_GAUGE, "g", NULL), 7, 20, 5));
    commit_one(b, NOON, with_value(series(WR_GAUGE, "g", NULL), 2.5, 20, 6));
    commit_one(a, NOON, with_value(series(WR_GAUGE, "g", NULL), -3, 19, 9));
    commit_one(a, NOON + MINUTE, with_value(series(WR_GAUGE, "g", NULL), 1, 30, 10));
    assert_sql("SELECT * FROM windrow.metrics ORDER BY window_start",
               "p|2023-11-15 12:00:00+00|00:01:00|k|g|{}|gauge|3|6.5|-3|7|2.5|\n"
               "p|2023-11-15 12:01:00+00|00:01:00|k|g|{}|gauge|1|1|1|1|1|");
}

static void sketches_merge_in_the_view(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    for (int value = 1; value <= 3; value++) {
        commit_one(to, NOON, with_value(series(WR_HISTOGRAM, "h", NULL), value * 10, value, value));
        commit_one(to, NOON, with_value(series(WR_DISTINCT, "d", NULL), value % 2, value, value));
    }
    assert_sql(
        "SELECT count, sum, round(windrow.quantile(sketch, 0.5)) FROM windrow.metrics WHERE name = 'h'",
        "3|60|20");
    assert_sql("SELECT count, sum, min, max, last, windrow.distinct_count(sketch) FROM windrow.metrics WHERE "
               "name = 'd'",
               "3|||||2");
}

static void sums_keep_128_bits_and_counts_round(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    wr_entry *entries[] = {counter("a", 1), counter("b", 1), counter("c", 1)};
    entries[0]->cell.whole = INT64_MAX;
    entries[1]->cell.whole = ((wr_int128)1 << 126) + 1;
    entries[2]->cell.whole = (wr_int128)INT64_MIN - 1;
    entries[2]->cell.count = 1.25;
    commit(to, batch_of(to, NOON, entries, 3));
    commit(to, batch_of(to, NOON, entries, 3));
    assert_sql("SELECT count, sum FROM windrow.metrics ORDER BY name",
               "2|18446744073709551614\n2|170141183460469231731687303715884105730\n3|-18446744073709551618");
}

static void tags_stay_text(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    commit_one(to, NOON,
               with_value(series(WR_COUNTER, "a'); --", "q\"", "\\u0000{é}\n", "n", "NULL", "bare", "", NULL),
                          1, 1, 1));
    commit_one(to, NOON,
               with_value(series(WR_COUNTER, "b", "r", "b", "r", "B", "r", "", "one", "1", NULL), 1, 1, 1));
    assert_sql("SELECT name, tags FROM windrow.metrics ORDER BY name",
               "a'); --|{\"n\": \"NULL\", \"q\\\"\": \"\\\\u0000{é}\\n\", \"bare\": \"\"}\n"
               "b|{\"r\": [\"\", \"B\", \"b\"], \"one\": \"1\"}");
}

static void a_large_batch_may_repeat_series_and_windows(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    commit(to, batch_of_many(to, NOON, 100));
    wr_batch *batch = batch_of_many(to, NOON, 20000);
    wr_batch_window windows[] = {*batch->windows, *batch->windows, *batch->windows};
    windows[2].size_ms = HOUR;
    batch->windows = windows;
    batch->window_count = COUNT_OF(windows);
    commit(to, batch);
    assert_sql("SELECT window_size, count(*), sum(sum) FROM windrow.metrics GROUP BY 1 ORDER BY 1",
               "00:01:00|20000|40100\n01:00:00|20000|20000");
}

static void dead_letters_keep_any_bytes_and_times(void **) {
    writer *to = writer_for(config_with(NULL), 1);
    wr_dead_letter letters[] = {{5, NOON, wr_span("ab\0c", 4), wr_str("\xff"), wr_str("bad é")},
                                {6, -1, {0}, {0}, wr_str("empty")},
                                {7, INT64_MAX, {0}, {0}, wr_str("late")}};
    commit(to, &(wr_batch){.sequence = 1, .dead_letters = letters, .dead_letter_count = COUNT_OF(letters)});
    assert_sql("SELECT pipeline, topic, partition, \"offset\", reason, payload, key, record_time "
               "FROM windrow.dead_letters ORDER BY 4",
               "p|t|1|5|bad é|\\xff|\\x61620063|2023-11-15 "
               "12:00:00+00\np|t|1|6|empty|\\x|\\x|\np|t|1|7|late|\\x|\\x|");
}

static void a_failed_flush_lands_once_the_cause_is_gone(void **) {
    static const char *const faults[][3] = {
        {"ALTER TABLE windrow.window_rows RENAME TO away", "window_rows",
         "ALTER TABLE windrow.away RENAME TO window_rows"},
        {"ALTER TABLE windrow.window_rows ADD CONSTRAINT picky CHECK (series_id::text < '8') NOT VALID",
         "picky", "ALTER TABLE windrow.window_rows DROP CONSTRAINT picky"},
        {"CREATE FUNCTION windrow.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'at commit'; "
         "END $$;"
         "CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON windrow.checkpoints INITIALLY DEFERRED "
         "FOR EACH ROW EXECUTE FUNCTION windrow.refuse()",
         "at commit", "DROP FUNCTION windrow.refuse CASCADE"},
    };
    writer *to = writer_for(config_with(NULL), 0);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        wr_batch *batch = batch_of_many(to, NOON, 2000);
        execute(faults[i][0]);
        assert_int_equal(try_commit(to, batch), WR_FAILED);
        assert_contains(to->error.message, faults[i][1]);
        assert_sql("SELECT sequence FROM windrow.checkpoints", format("%zu", i));
        execute(faults[i][2]);
        commit(to, batch);
        assert_sql(TOTAL, format("%zu", 2000 * (i + 1)));
    }
    assert_int_equal(to->store->connections_lost, 0);
}

/* A trigger stands in for a failover that loses the new series and leaves the connection open. */
static void a_flush_that_spans_two_servers_is_tried_again(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    execute("CREATE TABLE windrow.server AS SELECT 1::bigint AS id;"
            "CREATE OR REPLACE FUNCTION windrow.server_identity() RETURNS bigint LANGUAGE sql "
            "RETURN (TABLE windrow.server);"
            "CREATE FUNCTION windrow.fail_over() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            "DELETE FROM windrow.series; UPDATE windrow.server SET id = 2; RETURN NEW; END $$;"
            "CREATE TRIGGER fail_over AFTER INSERT ON windrow.windows "
            "FOR EACH ROW EXECUTE FUNCTION windrow.fail_over()");
    wr_batch *batch = batch_of_many(to, NOON, 10);
    assert_int_equal(try_commit(to, batch), WR_RETRY);
    assert_contains(to->error.message, "the server changed");
    commit(to, batch);
    assert_sql(TOTAL, "10");
}

static void a_touch_raises_watermarks_and_tests_claims(void **) {
    const char *complete = "SELECT windrow.complete_through('p')";
    writer *a = writer_for(config_with(NULL), 0);
    wr_store *store = a->store;
    assert_ok(store->ops->touch(store, &(wr_touch){a->claim, 0, NOON + HOUR, false}, 1, NULL));
    assert_sql(complete, "");
    writer *b = writer_for(a->config, 1);
    assert_sql(complete, "");

    wr_touch touches[] = {{a->claim, 0, NOON, true}, {b->claim, 0, NOON + 90 * SECOND, true}};
    assert_ok(store->ops->touch(store, touches, 2, NULL));
    assert_false(touches[0].voided || touches[1].voided);
    assert_sql(complete, "2023-11-15 12:01:00+00");

    writer_for(a->config, 1);
    touches[0].sequence = 1;
    touches[0].watermark_ms = touches[1].watermark_ms = NOON + DAY;
    assert_ok(store->ops->touch(store, touches, 2, NULL));
    assert_true(touches[0].voided && touches[1].voided);
    assert_sql(complete, "2023-11-15 12:01:00+00");

    writer_for(config_with("topic", "unclaimed", NULL), 0);
    assert_sql(complete, "");
    assert_sql("SELECT windrow.complete_through('unknown')", "");
}

static void progress_answers_in_the_order_asked(void **) {
    writer *to = writer_for(config_with(NULL), 1);
    commit_one(to, NOON, counter("c", 1));
    wr_progress asked[] = {{"u", 1, 9, 9}, {"t", 1, 9, 9}, {"t", 0, 9, 9}};
    assert_ok(to->store->ops->progress(to->store, "p", asked, COUNT_OF(asked), NULL));
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        assert_int_equal(asked[i].sequence, i == 1 ? 1 : 0);
        assert_int_equal(asked[i].next_offset, i == 1 ? 10 : -1);
    }
}

static void describe(void *user, const wr_listed_checkpoint *checkpoint) {
    const char **text = user;
    *text = format("%s%s/%d #%d at %d after %d;", *text, checkpoint->topic, checkpoint->partition,
                   (int)checkpoint->sequence, (int)checkpoint->position.next_offset,
                   (int)checkpoint->position.last_offset);
}

static void a_moved_checkpoint_keeps_its_data_and_records_the_gap(void **) {
    wr_store *admin = store_on(config_with(NULL), -1);
    const char *listed = "";
    assert_ok(wr_postgres_list_checkpoints(admin, "p", describe, &listed, NULL));

    writer *to = writer_for(config_with(NULL), 1);
    wr_batch *batch = batch_of_many(to, NOON, 3);
    batch->position.last_offset = 9;
    batch->snapshot = wr_str("open");
    commit(to, batch);
    for (int64_t sequence = 0; sequence < 2; sequence++) {
        bool moved;
        assert_ok(
            wr_postgres_move_checkpoint(admin, &to->claim.assignment, sequence, 400, "gone", &moved, NULL));
        assert_int_equal(moved, sequence == 1);
        assert_ok(wr_postgres_list_checkpoints(admin, "p", describe, &listed, NULL));
    }
    assert_string_equal(listed, "t/1 #1 at 10 after 9;t/1 #2 at 400 after -1;");
    assert_ok(try_commit(to, batch_of_many(to, NOON, 3)));
    assert_true(to->voided);
    assert_sql("SELECT from_offset, to_offset, reason FROM windrow.gaps", "10|400|gone");
    assert_sql(TOTAL, "3");
    assert_int_equal(writer_for(to->config, 1)->found.snapshot.size, 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_claim_finds_what_was_committed),
        STORE_TEST(a_repeated_commit_counts_once),
        STORE_TEST(another_owner_or_sequence_voids_the_claim),
        STORE_TEST(the_view_merges_rows),
        STORE_TEST(sketches_merge_in_the_view),
        STORE_TEST(sums_keep_128_bits_and_counts_round),
        STORE_TEST(tags_stay_text),
        STORE_TEST(a_large_batch_may_repeat_series_and_windows),
        STORE_TEST(dead_letters_keep_any_bytes_and_times),
        STORE_TEST(a_failed_flush_lands_once_the_cause_is_gone),
        STORE_TEST(a_flush_that_spans_two_servers_is_tried_again),
        STORE_TEST(a_touch_raises_watermarks_and_tests_claims),
        STORE_TEST(progress_answers_in_the_order_asked),
        STORE_TEST(a_moved_checkpoint_keeps_its_data_and_records_the_gap),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
