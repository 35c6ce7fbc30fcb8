/* The engine's public calls, while its threads run. */
#include "base/clock.h"
#include "engine/servers.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { RECORDS = 2000, KEYS = 16 };

#define QUICK_GROUP "kafka.heartbeat.interval.ms=100\n"

static void stop(wr_engine *engine) {
    wr_engine_stop(engine, PATIENCE_MS);
    finish(engine);
}

static totals read_open(wr_pipeline *pipeline) {
    totals open = {0};
    return wr_pipeline_read_open(pipeline, add_to_totals, &open, PATIENCE_MS) == WR_OK
               ? open
               : (totals){.count = -1};
}

/* Returns NULL unless a reading was torn or went back. A record is two updates in two window sizes. */
static void *watch_until_all_is_read(void *pipeline) {
    for (int64_t seen = 0, until_ms = wr_steady_ms() + PATIENCE_MS; seen < INT64_C(4) * RECORDS;
         usleep(500)) {
        totals open = read_open(pipeline);
        if (open.count < seen || open.count % 4 || open.sum != 1.5 * (double)open.count ||
            stats_of(pipeline).records > RECORDS || wr_steady_ms() > until_ms)
            return pipeline;
        seen = open.count;
    }
    return NULL;
}

static wr_status count_twice_without_key(wr_partition *out, const wr_record *, void *) {
    wr_set_key(out, wr_str(""));
    wr_count(out, wr_str("a"), NULL, 0, 1);
    return wr_count(out, wr_str("b"), NULL, 0, 2);
}

static thread_local int partitions_owned;
static atomic_int workers_with_half;

static void own(int more) {
    workers_with_half += (partitions_owned + more == PARTITIONS / 2) - (partitions_owned == PARTITIONS / 2);
    partitions_owned += more;
}

static wr_status gain_partition(void **, const wr_assignment *, void *) {
    own(1);
    return WR_OK;
}

static void lose_partition(void *) {
    own(-1);
}

static const wr_processor keyless = {.version = WR_PROCESSOR_VERSION,
                                     .record = count_twice_without_key,
                                     .assigned = gain_partition,
                                     .revoked = lose_partition,
                                     .lost = lose_partition};

static void open_windows_are_read_whole_and_merged_while_records_flow(void **) {
    make_topic();
    wr_pipeline *pipeline;
    wr_engine *engine =
        start_engine(&pipeline, "p", keyless,
                     QUICK_GROUP "window=1d\nwindow=2d\ngrace=3d\nthreads=2\ncheckpoint_interval=10ms");
    /* A partition on the move is in no worker's windows. */
    AWAIT(read_open(pipeline).count == 0 && workers_with_half == 2);
    pthread_t readers[2];
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        assert_ok(pthread_create(&readers[i], NULL, watch_until_all_is_read, pipeline));
    int64_t time_ms = wr_wall_ms();
    for (int i = 0; i < 4; i++) produce(RECORDS / 4, KEYS, time_ms, "x");
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        void *problem;
        assert_ok(pthread_join(readers[i], &problem));
        assert_null(problem);
    }
    assert_int_equal(read_open(pipeline).rows, 4);
    assert_int_equal(stored_sum("p"), 0);
    wr_engine_stop(engine, PATIENCE_MS);
    assert_ok(wr_engine_wait(engine, -1, NULL));
    assert_int_equal(workers_with_half, 0);
    assert_int_equal(read_open(pipeline).count, 0);
    finish(engine);
}

static void statistics_describe_a_bounded_run(void **) {
    make_topic();
    produce(RECORDS, KEYS, START_MS, "a:1|c\nb:1|c\nnonsense");
    wr_pipeline *pipeline;
    wr_engine *engine =
        start_engine(&pipeline, "p", wr_statsd_processor(), "until_end=true\nmax_series_per_key=1");
    assert_ok(wr_engine_wait(engine, PATIENCE_MS, NULL));
    wr_stats last = stats_of(pipeline);
    finish(engine);
    assert_true(last.records == RECORDS && last.updates == UINT64_C(2) * RECORDS && last.rejects == RECORDS);
    assert_true(last.bounded_total == RECORDS && last.bounded_done == RECORDS);
    assert_true(last.overflow_updates == RECORDS && last.rows >= UINT64_C(2) * KEYS && last.flushes > 0);
    assert_true(last.partitions == 0 && last.series == 0 && last.lost_partitions == 0);
    assert_contains(last.overflow_key, "app");
    assert_int_equal(stored_sum("p"), 2 * RECORDS);
}

static void two_engines_in_a_process_share_a_pipeline(void **) {
    make_topic();
    const char *settings = QUICK_GROUP "window=1s\ngrace=0\ncheckpoint_interval=10ms";
    wr_pipeline *pipelines[2];
    wr_engine *first = start_engine(&pipelines[0], "p", wr_statsd_processor(), settings);
    produce(RECORDS, KEYS, 0, "m:1|c");
    wr_engine *second = start_engine(&pipelines[1], "p", wr_statsd_processor(), settings);
    produce(RECORDS, KEYS, 0, "m:1|c");
    AWAIT(stats_of(pipelines[0]).partitions == 2 && stats_of(pipelines[1]).partitions == 2);
    produce(RECORDS, KEYS, 0, "m:1|c");
    stop(first);
    produce(RECORDS, KEYS, 0, "m:1|c");
    AWAIT(stored_sum("p") >= INT64_C(4) * RECORDS);
    stop(second);
    assert_int_equal(stored_sum("p"), 4 * RECORDS);
}

static void two_pipelines_in_an_engine_keep_their_own_results(void **) {
    make_topic();
    produce(RECORDS, KEYS, START_MS, "m:5|c");
    wr_config *configs[] = {server_config("a", "until_end=true"), server_config("b", "until_end=true")};
    wr_processor processors[] = {wr_statsd_processor(), keyless};
    wr_engine *engine;
    assert_ok(wr_engine_create(&engine, configs[0], NULL));
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        assert_ok(wr_pipeline_create(NULL, engine, configs[i], &processors[i], NULL));
        wr_config_destroy(configs[i]);
    }
    assert_ok(wr_engine_start(engine, NULL));
    finish(engine);
    assert_int_equal(stored_sum("a"), 5 * RECORDS);
    assert_int_equal(stored_sum("b"), 3 * RECORDS);
}

static wr_engine *_Atomic signalled_engine;
static atomic_bool gate_is_shut, is_at_gate, saw_signals_unblocked;

static void stop_on_signal(int number) {
    (void)number;
    wr_engine_stop(signalled_engine, PATIENCE_MS);
}

/* Waits at the gate for a record that says so. */
static wr_status count_through_gate(wr_partition *out, const wr_record *record, void *) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGUSR1)) saw_signals_unblocked = true;
    while (record->value.data[0] == 'w' && gate_is_shut) {
        is_at_gate = true;
        usleep(2000);
    }
    return wr_count(out, wr_str("m"), NULL, 0, 1);
}

static const wr_processor gated = {.version = WR_PROCESSOR_VERSION, .record = count_through_gate};

static void a_signal_handler_stops_the_engine_and_open_windows_survive(void **) {
    make_topic();
    produce(RECORDS, KEYS, 0, "x");
    wr_pipeline *pipeline;
    signalled_engine = start_engine(&pipeline, "p", gated, "window=1d\ngrace=1d");
    AWAIT(stats_of(pipeline).records == RECORDS);
    assert_int_equal(wr_engine_wait(signalled_engine, 0, NULL), WR_TIMEOUT);
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop_on_signal}, NULL));
    assert_ok(kill(getpid(), SIGUSR1));
    finish(signalled_engine);
    assert_false(saw_signals_unblocked);
    assert_int_equal(
        query_number("SELECT sum(greatest(next_offset, 0)) FROM windrow.checkpoints WHERE pipeline = $1",
                     "p"),
        RECORDS);
    assert_int_equal(stored_sum("p"), 0);
    finish(start_engine(NULL, "p", gated, "window=1d\ngrace=1d\nuntil_end=true"));
    assert_int_equal(stored_sum("p"), RECORDS);
}

static void block_in_a_callback(int64_t time_ms) {
    is_at_gate = false;
    gate_is_shut = true;
    produce(1, 1, time_ms, "wait");
    AWAIT(is_at_gate);
}

static void a_stuck_callback_is_reported_and_no_call_waits_for_it(void **) {
    make_topic();
    wr_pipeline *pipeline;
    wr_engine *engine =
        start_engine(&pipeline, "p", gated, "stuck_after=300ms\nkafka.session.timeout.ms=2000\n" QUICK_GROUP);
    block_in_a_callback(0);
    AWAIT(was_logged("stuck"));
    assert_int_equal(wr_pipeline_read_open(pipeline, add_to_totals, &(totals){0}, 20), WR_TIMEOUT);
    wr_engine_stop(engine, PATIENCE_MS * 10);
    wr_engine_stop(engine, 100);
    wr_error error;
    assert_int_equal(wr_engine_wait(engine, PATIENCE_MS, &error), WR_FAILED);
    assert_contains(error.message, "nothing is lost");
    gate_is_shut = false;
    wr_engine_destroy(engine);

    finish(start_engine(NULL, "p", gated, "until_end=true"));
    assert_int_equal(stored_sum("p"), 1);
}

static void a_blocked_worker_does_not_take_its_partitions_for_idle(void **) {
    make_topic();
    wr_pipeline *pipeline;
    wr_engine *engine = start_engine(&pipeline, "p", gated, "window=1s\ngrace=0");
    AWAIT(stats_of(pipeline).partitions == PARTITIONS);
    /* Ahead of the clock, so that the window is still open when the worker blocks. */
    int64_t time_ms = wr_wall_ms() + 3000;
    produce(KEYS, KEYS, time_ms, "x");
    AWAIT(stats_of(pipeline).records == KEYS);
    block_in_a_callback(time_ms);
    bool was_in_time = wr_wall_ms() < time_ms;
    produce(RECORDS, KEYS, time_ms, "x");
    AWAIT(wr_wall_ms() > time_ms + 1500);
    gate_is_shut = false;
    AWAIT(stored_sum("p") == KEYS + 1 + RECORDS);
    wr_engine_stop(engine, PATIENCE_MS);
    assert_ok(wr_engine_wait(engine, PATIENCE_MS, NULL));
    wr_stats last = stats_of(pipeline);
    finish(engine);
    if (!was_in_time) skip();
    assert_int_equal(last.rows, KEYS);
    assert_int_equal(last.late_updates, 0);
}

static void a_stop_at_any_moment_of_the_start_is_clean(void **) {
    make_topic();
    produce(RECORDS, KEYS, START_MS, "x");
    for (useconds_t delay_us = 250; delay_us < 300000; delay_us *= 2) {
        wr_engine *engine = start_engine(NULL, "p", gated, QUICK_GROUP);
        usleep(delay_us);
        stop(engine);
    }
    finish(start_engine(NULL, "p", gated, QUICK_GROUP "until_end=true"));
    assert_int_equal(stored_sum("p"), RECORDS);
}

static void a_stop_with_no_time_to_leave_the_group_still_ends(void **) {
    make_topic();
    for (char name[] = "a"; name[0] < 'i'; name[0]++) {
        wr_pipeline *pipeline;
        wr_engine *engine = start_engine(&pipeline, name, gated, "");
        AWAIT(stats_of(pipeline).partitions == PARTITIONS);
        wr_engine_stop(engine, 0);
        assert_int_not_equal(wr_engine_wait(engine, PATIENCE_MS, NULL), WR_TIMEOUT);
        wr_engine_destroy(engine);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_windows_are_read_whole_and_merged_while_records_flow),
        cmocka_unit_test(statistics_describe_a_bounded_run),
        cmocka_unit_test(two_engines_in_a_process_share_a_pipeline),
        cmocka_unit_test(two_pipelines_in_an_engine_keep_their_own_results),
        cmocka_unit_test(a_signal_handler_stops_the_engine_and_open_windows_survive),
        cmocka_unit_test(a_stuck_callback_is_reported_and_no_call_waits_for_it),
        cmocka_unit_test(a_blocked_worker_does_not_take_its_partitions_for_idle),
        cmocka_unit_test(a_stop_at_any_moment_of_the_start_is_clean),
        cmocka_unit_test(a_stop_with_no_time_to_leave_the_group_still_ends),
    };
    return run_on_servers(tests, COUNT_OF(tests));
}
