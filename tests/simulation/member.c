/* A process: the real worker, with simulated clocks and writers. */
#include "simulation/world.h"
#include "support/allocations.h"

#include <inttypes.h>

static int64_t wall_ms(void *user) {
    const sim_member *member = user;
    return member->world->now_ms + member->clock_error_ms;
}

static int64_t steady_us(void *user) {
    return ((sim_member *)user)->world->now_ms * 1000;
}

static bool random_bytes(void *user, void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)pick(((sim_member *)user)->world, 0, 255);
    return true;
}

static int64_t pick_arrival_ms(sim_world *world) {
    return world->now_ms + (strikes(world, SLOW_CALL, 10) ? pick(world, 0, 4000) : 0);
}

static void submit(void *user, wr_job *job) {
    sim_member *member = user;
    member->jobs[member->job_count++] = (sim_job){job, pick_arrival_ms(member->world), false};
}

static wr_job *collect(void *user) {
    sim_member *member = user;
    for (sim_job *away = member->jobs; away < member->jobs + member->job_count; away++) {
        if (!away->has_run || away->due_ms > member->world->now_ms) continue;
        wr_job *job = away->job;
        *away = member->jobs[--member->job_count];
        return job;
    }
    return NULL;
}

static uint64_t connections_lost(void *user) {
    return ((sim_member *)user)->store.store.connections_lost;
}

static void log_line(void *user, wr_log_level level, const char *message) {
    (void)level;
    const sim_member *member = user;
    trace(member->world, "member %d says: %s", member->number, message);
}

wr_window_sizes pick_window_sizes(sim_world *world) {
    static const wr_window_sizes choices[] = {{{1000}, 1},       {{2000}, 1},       {{3000}, 1},
                                              {{1000, 4000}, 2}, {{2000, 4000}, 2}, {{1000, 2000, 5000}, 3}};
    return choices[pick(world, 0, sizeof choices / sizeof *choices - 1)];
}

static void configure(sim_member *member) {
    sim_world *world = member->world;
    wr_config *config = &member->config;
    if (strikes(world, NEW_WINDOW_SIZES, 2)) world->sizes = pick_window_sizes(world);
    *config = (wr_config){.pipeline = "pipeline", .windows = world->sizes};
    if (world->traces) wr_config_set_log(config, log_line, member);
    config->memory_bytes = strikes(world, SMALL_MEMORY, 2) ? pick(world, 2000, 30000) : AMPLE_MEMORY;
    config->grace_ms = pick(world, 0, 1500);
    config->checkpoint_interval_ms = pick(world, 200, 6000);
    config->revoke_timeout_ms = pick(world, 1000, 3000);
    config->max_initial_rejects = 1000 * pick(world, 0, 1);
}

static void note_goals(sim_member *member) {
    const sim_world *world = member->world;
    for (int32_t i = 0; i < world->partitions; i++)
        member->goals[i] =
            (wr_goal){"topic", i, world->logs[i].low, world->logs[i].end, -1, WR_GOAL_ELSEWHERE};
    member->shared.goals = member->goals;
    member->shared.goal_count = (size_t)world->partitions;
    member->shared.goals_noted_ms = wall_ms(member);
}

void member_start(sim_member *member, bool bounded) {
    sim_world *world = member->world;
    trace(world, "member %d starts", member->number);
    *member = (sim_member){.world = world, .number = member->number, .is_running = true};
    configure(member);
    if (bounded) note_goals(member);
    member->processor = processor_of(member);
    member->store = database_connect(&world->database, member->config.windows);
    broker_connect(member);
    wr_host host = {member, wall_ms, steady_us, random_bytes, submit, collect, connections_lost};
    if (wr_worker_init(&member->worker, &member->config, &member->processor, &host, &member->source,
                       &member->shared, (size_t)member->config.memory_bytes) != WR_OK)
        report(world, "a worker did not start");
}

static void ration_memory(const sim_member *member) {
    sim_world *world = member->world;
    if (world->now_ms >= member->short_of_memory_until_ms) return;
    uint64_t nth = (uint64_t)pick(world, 1, pick(world, 1, 24));
    if (pick(world, 0, 1))
        fail_allocation_once(nth);
    else
        fail_allocations_from(nth);
}

static sim_fate pick_fate(sim_member *member) {
    sim_world *world = member->world;
    if (member->connection_is_dead || world->now_ms < world->database_down_until_ms) return CALL_FAILS;
    if (strikes(world, FAILED_CALL, 10)) return CALL_FAILS;
    if (strikes(world, LOST_REPLY, 8)) return CALL_LOSES_REPLY;
    return strikes(world, STRAGGLING_CALL, 10) ? CALL_STRAGGLES : CALL_SUCCEEDS;
}

static void run_job(sim_member *member, sim_job *away) {
    static const char *const kinds[] = {"claim", "commit", "touch", "pace"};
    sim_world *world = member->world;
    wr_job *job = away->job;
    uint64_t lost_before = connections_lost(member);
    member->store.fate = pick_fate(member);
    member->store.now_ms = world->now_ms;
    ration_memory(member);
    wr_job_run(job, &member->store.store);
    stop_failing_allocations();
    if (connections_lost(member) != lost_before) member->connection_is_dead = false;
    trace(world, "member %d, %s (partition %d): %s", member->number, kinds[job->kind],
          job->claim.assignment.partition, job->voided ? "void" : wr_status_text(job->status));
    *away = (sim_job){job, pick_arrival_ms(world), true};
    model_check_new_commits(world);
}

static void run_due_jobs(sim_member *member) {
    size_t first = (size_t)pick(member->world, 0, MOST_JOBS);
    for (size_t i = 0; i < member->job_count; i++) {
        sim_job *away = &member->jobs[(first + i) % member->job_count];
        if (!away->has_run && away->due_ms <= member->world->now_ms) run_job(member, away);
    }
}

static void check_goals(sim_member *member) {
    for (size_t i = 0; i < member->shared.goal_count && !member->saw_rollback; i++) {
        const wr_goal *goal = &member->goals[i];
        if (goal->state == WR_GOAL_REACHED &&
            database_next_offset(&member->world->database, goal->partition) < goal->end)
            report(member->world, "partition %d reached its goal before it was stored", goal->partition);
    }
}

static size_t count_window_bytes(const wr_windows *windows) {
    size_t bytes = 0;
    for (size_t i = 0; i < windows->open_count; i++) bytes += wr_window_bytes(windows->open[i]);
    for (const wr_window *window = windows->closed; window; window = window->next)
        bytes += wr_window_bytes(window);
    return bytes;
}

static void check_lanes(sim_member *member) {
    for (size_t i = 0; i < member->worker.lane_count; i++) {
        const wr_lane *lane = member->worker.lanes[i];
        const wr_partition *partition = &lane->partition;
        if (partition->windows.bytes != count_window_bytes(&partition->windows))
            report(member->world, "the memory account of partition %d has drifted", lane->feed->partition);
        const uint8_t *owner = member->world->database.tables.checkpoints[lane->feed->partition].owner;
        if (lane->state == WR_LANE_VOIDED && !member->saw_rollback &&
            memcmp(owner, lane->claim.owner, sizeof lane->claim.owner) == 0)
            report(member->world, "a sound claim on partition %d was given up", lane->feed->partition);
        if (!lane->goal || lane->goal->state != WR_GOAL_REACHED || lane->state == WR_LANE_CLAIMING) continue;
        if (lane->state == WR_LANE_VOIDED || lane->sealed.next_offset < lane->goal->end)
            report(member->world, "partition %d is known to have gone back, yet its goal counts as reached",
                   lane->feed->partition);
    }
}

void member_step(sim_member *member) {
    sim_world *world = member->world;
    if (!member->is_running || world->now_ms < member->frozen_until_ms) return;
    run_due_jobs(member);
    /* As the keeper does, now and then. */
    if (world->now_ms % 4 == 0) member->shared.write_budget = world->database.tables.budget.rate;
    if (!member->shared.may_commit && database_has_commits(&world->database) && pick(world, 0, 3) == 0)
        member->shared.may_commit = true;
    ration_memory(member);
    wr_worker_step(&member->worker, 0);
    stop_failing_allocations();
    check_goals(member);
    check_lanes(member);
    if (wr_worker_has_stopped(&member->worker))
        member_end(member);
    else if (member->worker.is_stopping && world->now_ms >= member->worker.stop_deadline_ms + 100)
        report(world, "member %d outlasted its stop's deadline", member->number);
}

void member_stop(sim_member *member, int64_t timeout_ms) {
    if (!member->is_running || member->worker.is_stopping) return;
    trace(member->world, "member %d is asked to stop", member->number);
    wr_worker_stop(&member->worker, member->world->now_ms + timeout_ms);
}

void member_end(sim_member *member) {
    sim_world *world = member->world;
    if (!member->is_running) return;
    trace(world, "member %d ends", member->number);
    member->is_running = false;
    wr_worker_free(&member->worker);
    for (size_t i = 0; i < member->job_count; i++) wr_job_destroy(member->jobs[i].job);
    broker_disconnect(member);

    const wr_crew *crew = &member->worker.crew;
    if (member->states) report(world, "%d `assigned` had no `revoked` or `lost`", member->states);
    if (crew->context.open_bytes || crew->context.spelling_bytes || crew->sealed_bytes ||
        crew->stored_series_bytes)
        report(world, "the memory accounts did not return to zero");
    world->tally->records += crew->context.stats.records;
    world->tally->spills += crew->context.stats.spills;
    world->tally->late_updates += crew->context.stats.late_updates;
    world->tally->lost_partitions += crew->context.stats.lost_partitions;
}
