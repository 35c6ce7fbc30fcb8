/* Write budgets and alarms on real servers. A slow machine only writes less, so these check the upper
 * bound; pacing_test.c checks both. */
#include "base/clock.h"
#include "engine/servers.h"
#include "postgres/budget.h"
#include "postgres/store.h"

#include <stdatomic.h>

enum { RECORDS = 12000, KEYS = 16 };

#define QUICK_GROUP "kafka.heartbeat.interval.ms=100\n"
#define WINDOWS "window=1s\ngrace=0\nkafka.fetch.wait.max.ms=50\n"

/* Ten records are ten series of one window, so each is a row. */
static wr_status write_a_row(wr_partition *out, const wr_record *record, void *) {
    wr_set_time(out, START_MS + record->offset / 10 * 1000, WR_MILLISECONDS);
    return wr_count(out, wr_span(&"abcdefghij"[record->offset % 10], 1), NULL, 0, 1);
}

static const wr_processor rows = {.version = WR_PROCESSOR_VERSION, .record = write_a_row};

static void stop(wr_engine *engine) {
    wr_engine_stop(engine, PATIENCE_MS);
    finish(engine);
}

static int64_t stored_rows(void) {
    return query_number(
        "SELECT count(*) FROM windrow.window_rows r JOIN windrow.windows w ON w.id = r.window_id "
        "WHERE pipeline = $1",
        "p");
}

static void two_engines_share_a_budget_that_either_can_change(void **) {
    enum { BUDGET = 1000 };
    const char *settings = QUICK_GROUP WINDOWS "write_budget=1000\nmaintenance_interval=500ms";
    make_topic();
    wr_pipeline *pipelines[2];
    wr_engine *first = start_engine(&pipelines[0], "p", rows, settings);
    wr_engine *second = start_engine(&pipelines[1], "p", rows, settings);
    AWAIT(stats_of(pipelines[0]).partitions == 2 && stats_of(pipelines[1]).partitions == 2);
    int64_t started_ms = wr_steady_ms();
    produce(RECORDS, KEYS, 0, "x");
    AWAIT(stats_of(pipelines[0]).rows >= BUDGET / 2 && stats_of(pipelines[1]).rows >= BUDGET / 2);
    int64_t written = stored_rows();
    assert_in_range(written, BUDGET, (wr_steady_ms() - started_ms + 500) * BUDGET / 1000);
    assert_true(stats_of(pipelines[0]).throttled_ms > 0);

    assert_int_equal(wr_pipeline_set_write_budget(pipelines[0], -1, NULL), WR_MISUSE);
    assert_ok(wr_pipeline_set_write_budget(pipelines[0], 0, NULL));
    AWAIT(stats_of(pipelines[1]).write_budget == 0 && stored_sum("p") >= RECORDS);
    assert_ok(wr_pipeline_set_write_budget(pipelines[1], 77, NULL));
    AWAIT(stats_of(pipelines[0]).write_budget == 77);
    stop(first);
    stop(second);
    assert_int_equal(stored_sum("p"), RECORDS);

    const char *restarts[] = {settings, WINDOWS "write_budget=500"};
    for (size_t i = 0; i < COUNT_OF(restarts); i++) {
        first = start_engine(&pipelines[0], "p", rows, restarts[i]);
        AWAIT(wr_pipeline_get_state(pipelines[0], NULL) == WR_PIPELINE_RUNNING);
        assert_int_equal(stats_of(pipelines[0]).write_budget, i == 0 ? 77 : 500);
        stop(first);
    }
}

static void a_process_that_writes_freely_soon_hears_of_a_budget(void **) {
    make_topic();
    wr_pipeline *pipeline;
    wr_engine *engine =
        start_engine(&pipeline, "p", rows, WINDOWS "checkpoint_interval=20ms\nmaintenance_interval=1d");
    AWAIT(wr_pipeline_get_state(pipeline, NULL) == WR_PIPELINE_RUNNING);
    query_number("INSERT INTO windrow.budgets (pipeline, rows_per_second) VALUES ($1, 77) RETURNING 1", "p");
    produce(10, 1, 0, "x");
    AWAIT(stats_of(pipeline).write_budget == 77);
    stop(engine);
}

static atomic_int raises, clears;

static void count_alarm(void *, wr_pipeline *pipeline, const wr_alarm *alarm) {
    if (stats_of(pipeline).alarm_is_raised == alarm->is_raised) ++*(alarm->is_raised ? &raises : &clears);
}

static wr_partition_stats busiest_of(wr_pipeline *pipeline) {
    wr_partition_stats all[PARTITIONS] = {0}, busiest = {0};
    size_t count = wr_pipeline_partition_stats(pipeline, all, PARTITIONS);
    for (size_t i = 0; i < count; i++)
        if (all[i].end_offset > busiest.end_offset) busiest = all[i];
    return busiest;
}

static void a_paused_partitions_backlog_is_measured_and_alarms_once(void **) {
    make_topic();
    wr_engine *engine = create_engine("");
    wr_engine_set_alarm(engine, count_alarm, NULL);
    wr_pipeline *pipeline =
        add_pipeline(engine, "p", rows, WINDOWS "write_budget=40\nalarm_lag_records=2000");
    assert_ok(wr_engine_start(engine, NULL));
    produce(RECORDS / 2, 1, 0, "x");
    AWAIT(busiest_of(pipeline).is_paused && busiest_of(pipeline).last_flush_ms > 0);
    produce(RECORDS / 2, 1, 0, "x"); /* no fetch will tell of these */
    AWAIT(busiest_of(pipeline).end_offset == RECORDS && raises > 0);

    wr_partition_stats busiest = busiest_of(pipeline);
    assert_true(busiest.records > 0 && busiest.records == (uint64_t)busiest.next_offset);
    assert_true(busiest.lag_records + busiest.records >= RECORDS && busiest.lag_records <= RECORDS);
    assert_true(busiest.lag_ms > 0 && busiest.watermark_ms >= START_MS);
    assert_int_equal(wr_pipeline_partition_stats(pipeline, NULL, 0), PARTITIONS);
    wr_stats stats = stats_of(pipeline);
    assert_string_equal(stats.hot_keys[0].key, "app0");
    assert_true(stats.hot_keys[0].share > 0.99 && stats.partition_skew == PARTITIONS);

    assert_ok(wr_pipeline_set_write_budget(pipeline, 1000000, NULL));
    AWAIT(clears > 0 && stored_sum("p") == RECORDS && stats_of(pipeline).lag_records == 0);
    stop(engine);
    assert_true(raises == 1 && clears == 1);
}

static void partitions_that_cannot_be_claimed_show_their_whole_backlog(void **) {
    make_topic();
    produce(100, KEYS, 0, "x");
    finish(start_engine(NULL, "first", rows, WINDOWS "until_end=true"));
    run_sql("ALTER TABLE windrow.checkpoints ADD CONSTRAINT closed CHECK (false) NOT VALID");
    wr_pipeline *pipeline;
    wr_engine *engine = start_engine(&pipeline, "p", rows, WINDOWS);
    AWAIT(stats_of(pipeline).lag_records == 100 && stats_of(pipeline).lag_ms > 0);
    assert_int_equal(stats_of(pipeline).records, 0);
    run_sql("ALTER TABLE windrow.checkpoints DROP CONSTRAINT closed");
    stop(engine);
}

/* Visits follow each other with next to no time between, so each is checked against the two bounds of
 * what has passed: none, and all that the test has seen. */
static void postgres_keeps_the_same_account_as_the_ledger(void **) {
    make_topic();
    wr_config *config = server_config("p", "");
    wr_store *store;
    assert_ok(wr_postgres_store_create(&store, config, -1, NULL));
    assert_ok(store->ops->prepare(store, config, NULL));
    const wr_pace visits[] = {
        wr_pace_for(500),
        {.setting = 10, .new_rate = WR_UNCHANGED, .rows = 9000},
        wr_pace_for(9000), /* past the horizon, so not booked */
        {.setting = 10, .new_rate = 20, .rows = 9000, .is_written = true},
        {.setting = 10, .new_rate = WR_UNCHANGED},
        {.setting = 5, .new_rate = WR_UNCHANGED},
        {.setting = WR_UNCHANGED, .new_rate = 0},
        {.setting = WR_UNCHANGED, .new_rate = 1, .rows = 1},
    };
    wr_ledger ledger = {0};
    int64_t started_ms = wr_steady_ms();
    for (size_t i = 0; i < COUNT_OF(visits); i++) {
        wr_pace expected = visits[i], stored = visits[i];
        wr_ledger_visit(&ledger, 0, &expected);
        assert_ok(store->ops->pace(store, config->pipeline, &stored, NULL));
        assert_int_equal(stored.rate, expected.rate);
        assert_in_range(expected.wait_ms - stored.wait_ms, 0, wr_steady_ms() - started_ms + 1);
    }
    store->ops->destroy(store);
    wr_config_destroy(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_engines_share_a_budget_that_either_can_change),
        cmocka_unit_test(a_process_that_writes_freely_soon_hears_of_a_budget),
        cmocka_unit_test(a_paused_partitions_backlog_is_measured_and_alarms_once),
        cmocka_unit_test(partitions_that_cannot_be_claimed_show_their_whole_backlog),
        cmocka_unit_test(postgres_keeps_the_same_account_as_the_ledger),
    };
    return run_on_servers(tests, COUNT_OF(tests));
}
