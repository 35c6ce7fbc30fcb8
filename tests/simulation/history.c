/* A history has four acts: faults, recovery, a clean stop, and a bounded run that leaves only rows. */
#include "simulation/world.h"

#include <sys/param.h>

enum { MOST_FAULTY_TICKS = 140, PATIENCE_MS = 40000, SESSION_TIMEOUT_MS = 1500, AMPLE_BUDGET = 400 };
#define YEAR_MS INT64_C(31536000000)

/* Each history has its own mix, since a fault that is always there can hide another. */
static void pick_faults(sim_world *world) {
    int64_t share = pick(world, 1, 4);
    world->writes_once = pick(world, 0, 7) == 0;
    for (int fault = 0; fault < (world->writes_once ? LATE_DATA : FAULT_COUNT); fault++)
        if (pick(world, 1, 5) <= share) world->faults |= 1U << fault;
}

static void admit_straggler(sim_world *world) {
    if (world->database.straggler) trace(world, "a call that was given up arrives");
    database_admit_straggler(&world->database);
    model_check_new_commits(world);
}

static void roll_back(sim_world *world) {
    world->database.tables = world->replica;
    world->database.straggler = NULL;
    for (int i = 0; i < MOST_MEMBERS; i++)
        world->members[i].connection_is_dead = world->members[i].saw_rollback = true;
}

static void set_budget(sim_world *world, int64_t rate) {
    wr_ledger_visit(&world->database.tables.budget, world->now_ms,
                    &(wr_pace){.setting = WR_UNCHANGED, .new_rate = rate});
}

static void disturb_servers(sim_world *world) {
    int32_t partition = (int32_t)pick(world, 0, world->partitions - 1);
    if (pick(world, 0, 9) == 0) world->replica = world->database.tables;
    if (pick(world, 0, 15) == 0) admit_straggler(world);
    if (strikes(world, ROLLBACK, 30)) roll_back(world);
    model_check_new_commits(world);
    if (strikes(world, RIVAL_CLAIM, 40)) world->database.tables.checkpoints[partition].owner[0]++;
    if (strikes(world, DATABASE_OUTAGE, 60))
        world->database_down_until_ms = world->now_ms + pick(world, 0, 5000);
    if (strikes(world, BROKER_OUTAGE, 60)) world->broker_down_until_ms = world->now_ms + pick(world, 0, 3000);
    if (strikes(world, REBALANCE, 15)) broker_rebalance(world);
    if (strikes(world, WRITE_BUDGET, 20)) set_budget(world, pick(world, 0, pick(world, 1, 60)));
    broker_delete_applied_records(world, partition);
}

static void freeze(sim_member *member) {
    sim_world *world = member->world;
    member->frozen_until_ms = world->now_ms + pick(world, 100, 6000);
    if (member->frozen_until_ms - world->now_ms < SESSION_TIMEOUT_MS) return;
    member->join_ms = member->frozen_until_ms + pick(world, 0, 2000);
    broker_expel(member);
}

static void disturb_member(sim_member *member) {
    sim_world *world = member->world;
    if (!member->is_running) {
        if (pick(world, 0, 3) == 0) member_start(member, strikes(world, BOUNDED_RUN, 3));
        return;
    }
    if (strikes(world, FREEZE, 50)) freeze(member);
    if (strikes(world, CLOCK_JUMP, 30)) {
        int64_t reach_ms = pick(world, 0, 2) ? 10000 : YEAR_MS;
        member->clock_error_ms = pick(world, 0, 2) ? pick(world, -reach_ms, reach_ms) : 0;
    }
    if (strikes(world, FAILED_ALLOCATIONS, 20))
        member->short_of_memory_until_ms = world->now_ms + pick(world, 0, 3000);
    if (strikes(world, CLEAN_STOP, 50)) member_stop(member, pick(world, 0, 3000));
    if (strikes(world, CRASH, 50)) member_end(member);
}

static void suffer_faults(sim_world *world) {
    int64_t members = pick(world, 1, MOST_MEMBERS), pace = pick(world, 1, 8);
    for (int64_t left = pick(world, 1, MOST_FAULTY_TICKS); left > 0 && !has_failed(world); left--) {
        for (int32_t i = 0; i < world->partitions; i++)
            while (pick(world, 0, pace) == 0) broker_produce(world, i);
        for (int64_t burst = pick(world, 0, 99) ? 0 : pick(world, 1, 60); burst > 0; burst--)
            broker_produce(world, 0);
        disturb_servers(world);
        for (int i = 0; i < members; i++) disturb_member(&world->members[i]);
        tick(world);
    }
}

/* Processes stay as the faults left them, unless only an operator could get them to read on. */
static void end_faults(sim_world *world) {
    trace(world, "the faults end");
    /* With little memory each record may be a batch, and booking them all would take too long. */
    if (world->database.tables.budget.rate > 0)
        set_budget(world, world->faults >> SMALL_MEMORY & 1 ? 0 : AMPLE_BUDGET);
    world->faults = 0;
    admit_straggler(world);
    bool any_runs = false;
    for (sim_member *member = world->members; member < world->members + MOST_MEMBERS; member++) {
        member->clock_error_ms = 0;
        if (member->needs_operator || member->shared.goal_count || member->worker.is_stopping)
            member_end(member);
        any_runs |= member->is_running;
    }
    if (!any_runs) member_start(&world->members[0], false);
    /* A new pipeline rightly commits nothing until a record has made sense. */
    if (!database_has_commits(&world->database)) broker_produce(world, 0);
}

static bool has_caught_up(const sim_world *world, int64_t since_ms) {
    for (int32_t i = 0; i < world->partitions; i++)
        if (database_next_offset(&world->database, i) != world->logs[i].end ||
            world->database.tables.checkpoints[i].watermark_ms <= since_ms)
            return false;
    for (int32_t i = 0; i < world->partitions; i++)
        if (model_oldest_open_ms(world, i) <= since_ms) return false;
    return true;
}

static bool have_all_ended(const sim_world *world, int64_t since_ms) {
    (void)since_ms;
    for (int i = 0; i < MOST_MEMBERS; i++)
        if (world->members[i].is_running) return false;
    return true;
}

static bool are_goals_reached(const sim_world *world, int64_t since_ms) {
    (void)since_ms;
    for (int32_t i = 0; i < world->partitions; i++)
        if (world->members[0].goals[i].state != WR_GOAL_REACHED) return false;
    return true;
}

/* With little memory each record may be a batch, which takes a tick to leave and a tick to be answered. */
static int64_t backlog_allowance_ms(const sim_world *world) {
    bool has_little_memory = false;
    for (const sim_member *member = world->members; member < world->members + MOST_MEMBERS; member++)
        has_little_memory |= member->is_running && member->config.memory_bytes < AMPLE_MEMORY;
    int64_t records = 0;
    for (int32_t i = 0; has_little_memory && i < world->partitions; i++)
        records += world->logs[i].end - MAX(database_next_offset(&world->database, i), world->logs[i].low);
    return records * LONGEST_TICK_MS; /* twice the mean */
}

static void await(sim_world *world, bool (*is_done)(const sim_world *, int64_t), const char *what) {
    int64_t patience_ms = PATIENCE_MS + backlog_allowance_ms(world);
    for (int64_t since_ms = world->now_ms; !has_failed(world) && !is_done(world, since_ms); tick(world))
        if (world->now_ms > since_ms + patience_ms) report(world, "without faults, %s", what);
}

static void stop_all(sim_world *world) {
    for (int i = 0; i < MOST_MEMBERS; i++) member_stop(&world->members[i], 2 * PATIENCE_MS);
    await(world, have_all_ended, "a stop did not end");
}

static void play(sim_world *world) {
    pick_faults(world);
    suffer_faults(world);
    end_faults(world);
    await(world, has_caught_up, "the stored offsets and windows did not catch up");
    for (int32_t i = 0; i < world->partitions; i++) broker_produce(world, i);
    tick(world);
    stop_all(world);
    if (has_failed(world)) return;
    member_start(&world->members[0], true);
    await(world, are_goals_reached, "a bounded run did not finish");
    for (int32_t i = 0; i < world->partitions; i++) model_check_end(world, i);
}

/* The sanitizer's own leak check comes at exit, too late to name a seed. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

static size_t heap_bytes(void) {
    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes() : 0;
}

bool history_run(uint64_t seed, sim_flaw flaw, bool traces, sim_tally *tally, wr_error *failure) {
    size_t bytes_before = heap_bytes();
    sim_world world;
    world_init(&world, seed, tally, failure);
    world.database.flaw = flaw;
    world.traces = traces;
    play(&world);
    world_free(&world);
    if (heap_bytes() != bytes_before) report(&world, "%zu bytes leaked", heap_bytes() - bytes_before);
    return !has_failed(&world);
}
