/* Many pipelines in one engine, some of them in trouble. */
#include "engine/servers.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RECORDS = 200, KEYS = 16, MOST_CONNECTIONS = 5 };

#define QUICK "window=100ms\ngrace=0\ncheckpoint_interval=20ms\nkafka.fetch.wait.max.ms=50\n"

static wr_status count_one(wr_partition *out, const wr_record *, void *) {
    return wr_count(out, wr_str("m"), NULL, 0, 1);
}

static const wr_processor counter = {.version = WR_PROCESSOR_VERSION, .record = count_one};

static wr_pipeline_state state_of(wr_pipeline *pipeline) {
    return wr_pipeline_get_state(pipeline, NULL);
}

static bool has_ended(const wr_engine *engine) {
    return poll(&(struct pollfd){.fd = wr_engine_ended_fd(engine), .events = POLLIN}, 1, 0) > 0;
}

static wr_engine *start_empty(const char *settings) {
    make_topic();
    wr_engine *engine = create_engine(settings);
    assert_ok(wr_engine_start(engine, NULL));
    return engine;
}

static void stop(wr_engine *engine) {
    assert_false(has_ended(engine));
    wr_engine_stop(engine, PATIENCE_MS);
    AWAIT(has_ended(engine));
    finish(engine);
}

static wr_pipeline *add_numbered(wr_engine *engine, const char *prefix, size_t number, wr_processor processor,
                                 const char *settings) {
    char name[32];
    snprintf(name, sizeof name, "%s%zu", prefix, number);
    return add_pipeline(engine, name, processor, settings);
}

static int64_t sum_of_all(const char *prefix) {
    return query_number("SELECT sum(sum) FROM windrow.metrics WHERE starts_with(pipeline, $1)", prefix);
}

static void limit_files(rlim_t most) {
    struct rlimit files;
    assert_ok(getrlimit(RLIMIT_NOFILE, &files));
    files.rlim_cur = most < files.rlim_max ? most : files.rlim_max;
    assert_ok(setrlimit(RLIMIT_NOFILE, &files));
}

static void the_pipeline_that_would_use_up_the_open_files_is_refused_and_the_rest_work(void **) {
    wr_engine *engine = start_empty("");
    produce(RECORDS, KEYS, START_MS, "x");
    limit_files(120);
    wr_pipeline *pipelines[10];
    int64_t count = 0;
    wr_error why;
    for (wr_status status = WR_OK; status == WR_OK; count += status == WR_OK) {
        wr_config *config = server_config((char[]){'f', (char)('a' + count), '\0'}, QUICK);
        assert_true(count < (int64_t)COUNT_OF(pipelines));
        status = wr_pipeline_create(&pipelines[count], engine, config, &counter, &why);
        wr_config_destroy(config);
    }
    assert_contains(why.message, "ulimit -n");
    assert_true(count >= 2);
    AWAIT(state_of(pipelines[0]) == WR_PIPELINE_RUNNING && sum_of_all("f") == count * RECORDS);
    assert_false(was_logged("open files"));
    stop(engine);
    limit_files(RLIM_INFINITY);
}

static void a_hundred_pipelines_share_a_handful_of_connections(void **) {
#ifdef __SANITIZE_THREAD__
    enum { PIPELINES = 8 }; /* each of its threads takes megabytes */
#else
    enum { PIPELINES = 100 };
#endif
    limit_files(RLIM_INFINITY);
    wr_engine *engine = start_empty("");
    produce(RECORDS, KEYS, START_MS, "x");
    wr_pipeline *pipelines[PIPELINES];
    for (size_t i = 0; i < PIPELINES; i++) pipelines[i] = add_numbered(engine, "p", i, counter, "");
    for (size_t i = 0; i < PIPELINES; i++) AWAIT(stats_of(pipelines[i]).rows >= KEYS);
    assert_in_range(query_number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                                 "AND application_name ~ '^windrow' AND $1 <> ''",
                                 ""),
                    1, 2 * MOST_CONNECTIONS); /* an evicted one may linger */
    stop(engine);
    assert_int_equal(sum_of_all("p"), PIPELINES * RECORDS);
}

typedef struct churner {
    wr_engine *engine;
    wr_config *config;
    pthread_t thread;
} churner;

/* Removes its pipeline at every stage of its start. Returns NULL if all went well. */
static void *churn(void *argument) {
    churner *self = argument;
    for (useconds_t life_us = 100; life_us < 500000; life_us *= 3) {
        wr_pipeline *pipeline;
        if (wr_pipeline_create(&pipeline, self->engine, self->config, &counter, NULL) != WR_OK) return self;
        usleep(life_us);
        bool is_sound = wr_pipeline_set_write_budget(pipeline, 5000, NULL) == WR_OK &&
                        stats_of(pipeline).records <= RECORDS && state_of(pipeline) != WR_PIPELINE_FAILED;
        wr_pipeline_destroy(pipeline);
        if (!is_sound) return self;
    }
    return NULL;
}

static void pipelines_come_and_go_and_memory_is_divided_anew(void **) {
    wr_engine *engine = start_empty("memory=16MiB");
    produce(RECORDS, KEYS, START_MS, "x");
    wr_pipeline *steady = add_pipeline(engine, "steady", counter, QUICK);
    AWAIT(stats_of(steady).memory_share > 0);
    uint64_t whole = stats_of(steady).memory_share;
    churner churners[] = {{engine, server_config("c0", QUICK), 0}, {engine, server_config("c1", QUICK), 0}};
    for (size_t i = 0; i < COUNT_OF(churners); i++)
        assert_ok(pthread_create(&churners[i].thread, NULL, churn, &churners[i]));
    for (size_t i = 0; i < COUNT_OF(churners); i++) {
        void *problem;
        assert_ok(pthread_join(churners[i].thread, &problem));
        assert_null(problem);
        wr_config_destroy(churners[i].config);
    }
    wr_pipeline *again = add_pipeline(engine, "c0", counter, QUICK);
    AWAIT(stats_of(steady).memory_share <= whole / 2 && stored_sum("c0") >= RECORDS);
    wr_pipeline_stop(again, PATIENCE_MS);
    AWAIT(state_of(again) == WR_PIPELINE_ENDED && stats_of(steady).memory_share == whole);
    AWAIT(stored_sum("steady") == RECORDS);
    wr_pipeline_destroy(steady);
    stop(engine);
    assert_int_equal(stored_sum("c0"), RECORDS);
}

static atomic_bool is_held, is_stuck;

static wr_status hang(wr_partition *out, const wr_record *record, void *state) {
    for (is_stuck = true; is_held;) usleep(2000);
    return count_one(out, record, state);
}

static void assert_fails(wr_pipeline *pipeline, const char *cause) {
    wr_error why;
    AWAIT(wr_pipeline_get_state(pipeline, &why) == WR_PIPELINE_FAILED);
    assert_contains(why.message, cause);
}

static void a_pipeline_fails_or_sticks_alone_and_says_why(void **) {
    wr_engine *engine = start_empty("");
    is_held = true;
    wr_pipeline *missing = add_pipeline(engine, "missing", counter, "topic=no_such_topic_at_all");
    wr_pipeline *refused = add_pipeline(engine, "refused", counter, "kafka.no.such.property=1");
    wr_pipeline *garbled = add_pipeline(engine, "garbled", wr_statsd_processor(), "max_initial_rejects=5");
    wr_pipeline *stuck =
        add_pipeline(engine, "stuck", (wr_processor){.version = WR_PROCESSOR_VERSION, .record = hang}, QUICK);
    wr_pipeline *sound = add_pipeline(engine, "sound", counter, QUICK);
    AWAIT(stats_of(stuck).partitions == PARTITIONS);
    produce(RECORDS, KEYS, 0, "x");
    assert_fails(missing, "does not exist");
    assert_fails(refused, "no.such.property");
    assert_fails(garbled, "rejected all");
    AWAIT(is_stuck && stats_of(stuck).lag_records == RECORDS);
    produce(RECORDS, KEYS, 0, "x");
    AWAIT(stored_sum("sound") == INT64_C(2) * RECORDS &&
          stats_of(stuck).lag_records == UINT64_C(2) * RECORDS);
    assert_true(state_of(sound) == WR_PIPELINE_RUNNING && !has_ended(engine));

    is_held = false;
    AWAIT(stored_sum("stuck") == INT64_C(2) * RECORDS);
    wr_pipeline_destroy(refused);
    wr_engine_stop(engine, PATIENCE_MS);
    wr_error error;
    assert_int_equal(wr_engine_wait(engine, PATIENCE_MS, &error), WR_FAILED);
    assert_contains(error.message, "_missing': the topic");
    wr_engine_destroy(engine);
}

static wr_status count_by_key(wr_partition *out, const wr_record *record, void *) {
    return wr_upsert(out, 0, (wr_datum[]){wr_string(record->key), wr_integer(1)}, 2);
}

static wr_processor writer_of(const char *table_name) {
    static const wr_column columns[] = {{"key", WR_TEXT, WR_KEY}, {"total", WR_INTEGER, WR_ADD}};
    static wr_table table = {.columns = columns, .column_count = COUNT_OF(columns)};
    table.name = table_name;
    return (wr_processor){
        .version = WR_PROCESSOR_VERSION, .record = count_by_key, .tables = &table, .table_count = 1};
}

/* More pipelines are held up than there are connections, for longer than the test would wait. */
static void outlast(const char *trouble, const char *remedy, bool shows_soon) {
    enum { VICTIMS = MOST_CONNECTIONS + 1 };
    wr_engine *engine = start_empty("store_timeout=10m");
    wr_pipeline *victims[VICTIMS], *sound = add_pipeline(engine, "sound", counter, QUICK);
    for (size_t i = 0; i < VICTIMS; i++)
        victims[i] = add_numbered(engine, "v", i, writer_of("totals"), QUICK);
    for (size_t i = 0; i < VICTIMS; i++) AWAIT(stats_of(victims[i]).partitions == PARTITIONS);
    run_sql("TRUNCATE totals");
    run_sql(trouble);
    for (int64_t round = 1; round <= 3; round++) {
        produce(RECORDS, KEYS, 0, "x");
        AWAIT(stored_sum("sound") == round * RECORDS);
    }
    if (shows_soon)
        AWAIT(stats_of(victims[0]).lag_records == UINT64_C(3) * RECORDS && stats_of(victims[0]).lag_ms > 0);
    assert_int_equal(stats_of(sound).lost_partitions, 0);
    run_sql(remedy);
    AWAIT(query_number("SELECT sum(total) FROM totals WHERE $1 <> ''", "") == INT64_C(3) * RECORDS * VICTIMS);
    stop(engine);
}

static void a_locked_table_holds_up_only_its_own_pipelines(void **) {
    outlast("BEGIN; LOCK totals", "COMMIT", true);
}

static void writes_that_hang_hold_up_only_their_own_pipelines(void **) {
    outlast("CREATE TABLE brake AS SELECT 1;"
            "CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            "WHILE EXISTS (SELECT FROM brake) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL; END $$;"
            "CREATE TRIGGER hang BEFORE INSERT ON totals EXECUTE FUNCTION hang()",
            "DELETE FROM brake", false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pipeline_that_would_use_up_the_open_files_is_refused_and_the_rest_work),
        cmocka_unit_test(a_hundred_pipelines_share_a_handful_of_connections),
        cmocka_unit_test(pipelines_come_and_go_and_memory_is_divided_anew),
        cmocka_unit_test(a_pipeline_fails_or_sticks_alone_and_says_why),
        cmocka_unit_test(a_locked_table_holds_up_only_its_own_pipelines),
        cmocka_unit_test(writes_that_hang_hold_up_only_their_own_pipelines),
    };
    return run_on_servers(tests, COUNT_OF(tests));
}
