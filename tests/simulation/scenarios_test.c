/* Histories written by hand: those too rare to leave to the seeds, and those that must end in a stop. */
#include "simulation/world.h"
#include "support/test.h"

enum { TICKS_TO_SETTLE = 100 };

static sim_world world;
static sim_tally tally;
static wr_error failure;
static sim_member *const first = &world.members[0], *const second = &world.members[1];

static int create_world(void **state) {
    (void)state;
    world_init(&world, 1, &tally, &failure);
    world.partitions = 1;
    world.logs[0].low = world.logs[0].end = 0;
    return 0;
}

static int free_world(void **state) {
    (void)state;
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

static void store_ten_records(void) {
    produce(10);
    member_start(first, false);
    settle();
    member_end(first);
    assert_int_equal(database_next_offset(&world.database, 0), 10);
}

/* Were the owner the same, the rival's batch would pass for an earlier try of the first member's. */
static void a_claim_that_arrives_after_a_rivals_commit_gives_no_rights(void **state) {
    (void)state;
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
    while (database_next_offset(&world.database, 0) < 0) tick(&world);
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
    while (first->worker.crew.context.stats.lost_partitions == 0) tick(&world);
    assert_int_not_equal(first->goals[0].state, WR_GOAL_REACHED);
    settle();
    assert_int_equal(first->goals[0].state, WR_GOAL_REACHED);
    model_check_end(&world, 0);
}

static void assert_next_run_stops(const char *reason) {
    member_start(first, false);
    for (int i = 0; i < TICKS_TO_SETTLE; i++) tick(&world);
    assert_contains(first->worker.crew.first_stop.message, reason);
    assert_int_equal(database_next_offset(&world.database, 0), 10);
}

static void another_record_at_the_last_offset_stops_the_partition(void **state) {
    (void)state;
    store_ten_records();
    world.logs[0].records[9].timestamp_ms += 2;
    produce(5);
    assert_next_run_stops("offset 9 holds another record");
}

static void a_log_that_ends_early_stops_the_partition(void **state) {
    (void)state;
    store_ten_records();
    world.logs[0].count = world.logs[0].end = 9;
    assert_next_run_stops("the log ends at 9");
}

static void retention_of_unread_records_stops_the_partition(void **state) {
    (void)state;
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
        SCENARIO(another_record_at_the_last_offset_stops_the_partition),
        SCENARIO(a_log_that_ends_early_stops_the_partition),
        SCENARIO(retention_of_unread_records_stops_the_partition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
