/* Histories written by hand: those too rare to leave to the seeds, and those that must end in a stop. */
#include "simulation/world.h"
#include "support/test.h"

enum { TICKS_TO_SETTLE = 100 };

static sim_world world;
static sim_tally tally;
static wr_error failure;
static sim_member *const first = &world.members[0], *const second = &world.members[1];

static int create_world(void **) {
    world_init(&world, 1, &tally, &failure);
    world.partitions = 1;
    world.logs[0].low = world.logs[0].end = 0;
    return 0;
}

static int free_world(void **) {
    world_free(&world);
    return has_failed(&world);
}

static void produce(int records) {
    for (int i = 0; i < records; i++) broker_produce(&world, 0);
}

static void settle(void) {
    for (int i = 0; i < TICKS_TO_SETTLE; i++) tick(&world);
    assert_string_equal(failure.message, "");
}

#define TICK_UNTIL(condition)                                                                                \
    for (int ticks = 0; !(condition); tick(&world)) assert_in_range(++ticks, 1, TICKS_TO_SETTLE)

static void store_ten_records(void) {
    produce(10);
    member_start(first, false);
    settle();
    member_end(first);
    assert_int_equal(database_next_offset(&world.database, 0), 10);
}

/* Were the owner the same, the rival's batch would pass for an earlier try of the first member's. */
static void a_claim_that_arrives_after_a_rivals_commit_gives_no_rights(void **) {
    member_start(first, false);
    world.faults = 1U << STRAGGLING_CALL;
    while (!world.database.straggler) {
        member_end(first);
        member_start(first, false);
        tick(&world);
        tick(&world);
    }
    world.faults = 0;
    first->config.max_initial_rejects = 1;
    first->shared.may_commit = false; /* so that the empty log is not its first batch */
    settle();

    first->frozen_until_ms = first->join_ms = INT64_MAX;
    broker_expel(first);
    produce(5);
    member_start(second, false);
    TICK_UNTIL(database_next_offset(&world.database, 0) >= 0);
    member_end(second);

    database_admit_straggler(&world.database);
    produce(5);
    first->frozen_until_ms = 0;
    settle();
    assert_int_equal(first->worker.crew.context.stats.flushes, 0);
    assert_int_equal(first->worker.crew.context.stats.lost_partitions, 1);
}

static void a_rollback_takes_back_a_goal_that_was_reached(void **state) {
    (void)state;
    produce(10);
    member_start(first, true);
    settle();
    assert_int_equal(first->goals[0].state, WR_GOAL_REACHED);

    world.database.tables = world.replica;
    first->saw_rollback = true;
    first->store.store.connections_lost++;
    TICK_UNTIL(first->worker.crew.context.stats.lost_partitions > 0);
    assert_int_not_equal(first->goals[0].state, WR_GOAL_REACHED);
    settle();
    assert_int_equal(first->goals[0].state, WR_GOAL_REACHED);
    model_check_end(&world, 0);
}

static void start_with_hour_long_windows(int64_t checkpoint_interval_ms) {
    world.sizes = (wr_window_sizes){{3600000}, 1};
    member_start(first, false);
    first->config.checkpoint_interval_ms = checkpoint_interval_ms;
    produce(5);
    settle(); /* a first watermark always passes a window's end */
    produce(5);
}

static void progress_is_stored_before_a_long_window_ends(void **) {
    start_with_hour_long_windows(5000);
    int64_t produced_ms = world.now_ms;
    TICK_UNTIL(database_next_offset(&world.database, 0) == 10);
    assert_in_range(world.now_ms - produced_ms, 5000, 6500);
}

static void a_stop_stores_a_long_window_at_once(void **) {
    start_with_hour_long_windows(600000);
    settle();
    assert_int_equal(database_next_offset(&world.database, 0), 5);
    member_stop(first, 1000);
    settle();
    assert_int_equal(database_next_offset(&world.database, 0), 10);
}

static void an_outage_pauses_reading_once_memory_is_full(void **) {
    member_start(first, false);
    first->worker.crew.memory_share = 16000;
    settle();
    world.database_down_until_ms = INT64_MAX;
    for (int i = 0; i < MOST_RECORDS; i++) {
        world.now_ms += 5000;
        produce(1);
        tick(&world);
    }
    assert_in_range(first->worker.crew.context.stats.records, 2, MOST_RECORDS / 4);
    world.database_down_until_ms = 0;
    TICK_UNTIL(database_next_offset(&world.database, 0) == MOST_RECORDS);
}

static void a_clock_that_was_ahead_makes_no_later_record_late(void **) {
    member_start(first, false);
    first->config.grace_ms = 1000;
    first->clock_error_ms = 86400000;
    settle();
    first->clock_error_ms = 0;
    tick(&world);
    produce(10);
    settle();
    assert_int_equal(database_next_offset(&world.database, 0), 10);
    assert_int_equal(first->worker.crew.context.stats.late_updates, 0);
}

static void assert_next_run_stops(const char *reason) {
    member_start(first, false);
    for (int i = 0; i < TICKS_TO_SETTLE; i++) tick(&world);
    assert_contains(first->worker.crew.first_stop.message, reason);
    assert_int_equal(database_next_offset(&world.database, 0), 10);
}

static void another_record_at_the_last_offset_stops_the_partition(void **) {
    store_ten_records();
    world.logs[0].records[9].timestamp_ms += 2;
    produce(5);
    assert_next_run_stops("offset 9 holds another record");
}

static void a_log_that_ends_early_stops_the_partition(void **) {
    store_ten_records();
    for (int end = 9; end >= 8; end--) { /* the last record's offset is the end, and then beyond it */
        world.logs[0].count = world.logs[0].end = end;
        assert_next_run_stops("the checkpoint is at offset 10 but the log ends at");
        member_end(first);
    }
}

static void retention_of_unread_records_stops_the_partition(void **) {
    store_ten_records();
    produce(5);
    world.logs[0].low = 11;
    assert_next_run_stops("10 to 10, are missing");
}

#define SCENARIO(test) cmocka_unit_test_setup_teardown(test, create_world, free_world)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(a_claim_that_arrives_after_a_rivals_commit_gives_no_rights),
        SCENARIO(a_rollback_takes_back_a_goal_that_was_reached),
        SCENARIO(progress_is_stored_before_a_long_window_ends),
        SCENARIO(a_stop_stores_a_long_window_at_once),
        SCENARIO(an_outage_pauses_reading_once_memory_is_full),
        SCENARIO(a_clock_that_was_ahead_makes_no_later_record_late),
        SCENARIO(another_record_at_the_last_offset_stops_the_partition),
        SCENARIO(a_log_that_ends_early_stops_the_partition),
        SCENARIO(retention_of_unread_records_stops_the_partition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
