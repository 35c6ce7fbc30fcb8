/* The state of one history. */
#ifndef TESTS_SIMULATION_WORLD_H
#define TESTS_SIMULATION_WORLD_H

#include "engine/worker.h"
#include "simulation/history.h"

enum { LONGEST_TICK_MS = 300, AMPLE_MEMORY = 1 << 30 };
enum { MOST_MEMBERS = 3, MOST_RECORDS = 96, MOST_PARTS = 3, MOST_JOBS = 64, KEYS = 2 };

typedef enum sim_metric {
    COUNTER,
    SPELT_COUNTER, /* updated through a remembered spelling */
    GAUGE,
    LEVEL, /* a gauge that each part changes */
    HISTOGRAM,
    DISTINCT,
    METRIC_COUNT
} sim_metric;

/* A record's value is an array of these. */
typedef struct sim_part {
    int64_t time_ms;
    int16_t metric, value;
    int16_t spoils_part, spoils_record;
} sim_part;

typedef struct sim_record {
    int64_t offset, timestamp_ms;
    int key, part_count;
    sim_part parts[MOST_PARTS];
    bool is_compacted;
} sim_record;

/* Records that Kafka has deleted stay here, for the model. */
typedef struct sim_log {
    sim_record records[MOST_RECORDS];
    size_t count;
    int64_t low, end;
} sim_log;

typedef struct sim_feed {
    wr_feed feed;
    int64_t next_offset;
    bool is_started, is_revoked, has_told_end;
} sim_feed;

typedef struct sim_job {
    wr_job *job;
    int64_t due_ms; /* to be run, and then to be collected */
    bool has_run;
} sim_job;

/* A process with one worker. */
typedef struct sim_member {
    wr_source source;
    struct sim_world *world;
    int number;
    bool is_running;
    wr_config config;
    wr_processor processor;
    wr_shared shared;
    wr_goal goals[MOST_PARTITIONS];
    wr_worker worker;

    sim_feed *feeds[MOST_PARTITIONS];
    bool is_in_group, is_revoking, must_rejoin;
    int64_t join_ms; /* when, outside the group, it notices that and joins */

    sim_store store;
    sim_job jobs[MOST_JOBS];
    size_t job_count;
    bool connection_is_dead, saw_rollback;

    int64_t clock_error_ms, frozen_until_ms, short_of_memory_until_ms;
    int states; /* `assigned` calls still owed a `revoked` or `lost` */
    bool needs_operator;
} sim_member;

typedef struct sim_world {
    uint64_t random;
    uint32_t faults; /* a bit for each that may strike */
    int64_t now_ms;
    int32_t partitions;
    bool has_state; /* the processor saves and restores */
    wr_window_sizes sizes;

    sim_log logs[MOST_PARTITIONS];
    sim_member members[MOST_MEMBERS];
    sim_member *assignees[MOST_PARTITIONS];
    int64_t broker_down_until_ms, database_down_until_ms;

    sim_database database;
    sim_tables replica;
    const sim_transaction *checked[MOST_PARTITIONS];
    bool writes_once; /* no fault of this history excuses a second row */

    bool traces;
    sim_tally *tally;
    wr_error *failure;
} sim_world;

/* world.c. A new world has empty logs, no faults and no process running. */
void world_init(sim_world *world, uint64_t seed, sim_tally *tally, wr_error *failure);
void world_free(sim_world *world);
/* Moves the clock a little, and gives each process a step. */
void tick(sim_world *world);
int64_t pick(sim_world *world, int64_t least, int64_t most);
/* True once in `odds` times, if the fault is among the history's. */
bool strikes(sim_world *world, sim_fault fault, int odds);
void trace(const sim_world *world, const char *format, ...) WR_PRINTF(2, 3);
/* The first report stands, and ends the history. */
void report(sim_world *world, const char *format, ...) WR_PRINTF(2, 3);

static inline bool has_failed(const sim_world *world) {
    return world->failure->message[0];
}

/* broker.c */
void broker_produce(sim_world *world, int32_t partition);
void broker_delete_applied_records(sim_world *world, int32_t partition);
void broker_rebalance(sim_world *world);
void broker_connect(sim_member *member);
void broker_expel(sim_member *member);
void broker_disconnect(sim_member *member);

/* member.c */
wr_window_sizes pick_window_sizes(sim_world *world);
void member_start(sim_member *member, bool bounded);
void member_step(sim_member *member);
void member_stop(sim_member *member, int64_t timeout_ms);
void member_end(sim_member *member);

/* processor.c */
wr_processor processor_of(sim_member *member);
wr_kind kind_of(sim_metric metric);
/* What the processor saves is this, folded over the records that it accepted. */
uint64_t next_digest(uint64_t digest, int64_t offset);

/* model.c */
void model_check_new_commits(sim_world *world);
void model_check_end(sim_world *world, int32_t partition);
/* The start of the oldest window in the stored snapshot, or INT64_MAX. */
int64_t model_oldest_open_ms(const sim_world *world, int32_t partition);

#endif
