/* One history: processes that run the real worker through faults, all chosen by one seed. */
#ifndef TESTS_SIMULATION_HISTORY_H
#define TESTS_SIMULATION_HISTORY_H

#include "simulation/database.h"

#define SIM_FAULTS(X)                                                                                        \
    X(CRASH)                                                                                                 \
    X(CLEAN_STOP)                                                                                            \
    X(REBALANCE)                                                                                             \
    X(RIVAL_CLAIM)                                                                                           \
    X(LOST_REPLY)                                                                                            \
    X(FAILED_CALL)                                                                                           \
    X(STRAGGLING_CALL)                                                                                       \
    X(SLOW_CALL)                                                                                             \
    X(ROLLBACK)                                                                                              \
    X(DATABASE_OUTAGE)                                                                                       \
    X(OFFSET_GAP)                                                                                            \
    X(RETENTION)                                                                                             \
    X(COMPACTION)                                                                                            \
    X(BAD_RECORD)                                                                                            \
    X(BAD_PART)                                                                                              \
    X(PASSING_FAILURE)                                                                                       \
    X(LASTING_FAILURE)                                                                                       \
    X(WRITE_BUDGET)                                                                                          \
    X(FREEZE)                                                                                                \
    /* Only the rest may cost a series a second row in a window. */                                          \
    X(LATE_DATA)                                                                                             \
    X(FUTURE_DATA)                                                                                           \
    X(CLOCK_JUMP)                                                                                            \
    X(BROKER_OUTAGE)                                                                                         \
    X(SMALL_MEMORY)                                                                                          \
    X(FAILED_ALLOCATIONS)                                                                                    \
    X(NEW_WINDOW_SIZES)                                                                                      \
    X(BOUNDED_RUN)

#define SIM_FAULT_NAME(name) name,
typedef enum sim_fault { SIM_FAULTS(SIM_FAULT_NAME) FAULT_COUNT } sim_fault;
#undef SIM_FAULT_NAME

extern const char *const fault_names[FAULT_COUNT];

/* What happened, summed over histories. */
typedef struct sim_tally {
    uint64_t faults[FAULT_COUNT];
    uint64_t commits, records, spills, late_updates, lost_partitions;
} sim_tally;

/* False, with the first broken rule in `failure`, unless all held. `traces` prints each event. */
bool history_run(uint64_t seed, sim_flaw flaw, bool traces, sim_tally *tally, wr_error *failure);

#endif
