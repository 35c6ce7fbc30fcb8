/* What all workers of one pipeline share with each other and with its keeper. */
#ifndef WR_FLUSH_SHARED_H
#define WR_FLUSH_SHARED_H

#include "partition/outputs.h"

#include <stdatomic.h>
#include <windrow/base.h>

typedef enum wr_goal_state {
    WR_GOAL_ELSEWHERE, /* not assigned to this process */
    WR_GOAL_READING,
    WR_GOAL_HELD, /* read to its end, but the pipeline may not commit yet */
    WR_GOAL_REACHED,
    WR_GOAL_STOPPED,
} wr_goal_state;

/* Where a bounded run ends for one partition. */
typedef struct wr_goal {
    const char *topic;
    int32_t partition;
    int64_t low, end;
    _Atomic int64_t next_offset;
    _Atomic wr_goal_state state;
} wr_goal;

typedef struct wr_shared {
    /* A new pipeline commits nothing until a record has made sense, so that a wrong format can be put
     * right and run again. */
    _Atomic bool may_commit;
    _Atomic uint64_t early_rejects;

    _Atomic int64_t write_budget; /* rows a second, as last heard; 0 for none */

    wr_outputs outputs;

    wr_goal *goals; /* of a bounded run */
    size_t goal_count;
    int64_t goals_noted_ms;
} wr_shared;

#endif
