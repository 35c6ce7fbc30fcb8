#include "simulation/world.h"

#include "support/test.h"

#include <inttypes.h>
#include <stdio.h>

#define SIM_FAULT_TEXT(name) #name,
const char *const fault_names[FAULT_COUNT] = {SIM_FAULTS(SIM_FAULT_TEXT)};

#define FIRST_DAY_MS INT64_C(1700000000000)

void world_init(sim_world *world, uint64_t seed, sim_tally *tally, wr_error *failure) {
    *world = (sim_world){.random = seed, .tally = tally, .failure = failure};
    failure->message[0] = '\0';
    world->now_ms = FIRST_DAY_MS + pick(world, 0, 60000);
    world->partitions = (int32_t)pick(world, 1, MOST_PARTITIONS);
    world->has_state = pick(world, 0, 1);
    world->sizes = pick_window_sizes(world);
    for (int i = 0; i < MOST_MEMBERS; i++) world->members[i].world = world, world->members[i].number = i;
    for (int32_t i = 0; i < world->partitions; i++)
        world->logs[i].low = world->logs[i].end = 1000 * pick(world, 0, 1);
}

void world_free(sim_world *world) {
    for (int i = 0; i < MOST_MEMBERS; i++) member_end(&world->members[i]);
    database_free(&world->database);
}

void tick(sim_world *world) {
    world->now_ms += pick(world, 1, LONGEST_TICK_MS);
    int64_t first = pick(world, 0, MOST_MEMBERS - 1);
    for (int i = 0; i < MOST_MEMBERS; i++) member_step(&world->members[(first + i) % MOST_MEMBERS]);
}

int64_t pick(sim_world *world, int64_t least, int64_t most) {
    return least + (int64_t)(next_random(&world->random) % (uint64_t)(most - least + 1));
}

bool strikes(sim_world *world, sim_fault fault, int odds) {
    if (!(world->faults >> fault & 1) || pick(world, 1, odds) > 1) return false;
    world->tally->faults[fault]++;
    trace(world, "%s", fault_names[fault]);
    return true;
}

void trace(const sim_world *world, const char *format, ...) {
    if (!world->traces) return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%" PRId64 " ", world->now_ms);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void report(sim_world *world, const char *format, ...) {
    if (has_failed(world)) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(world->failure->message, sizeof world->failure->message, format, arguments);
    va_end(arguments);
    trace(world, "FAILED: %s", world->failure->message);
}
