/* An engine's pipelines at one moment, as copies that outlive them. */
#ifndef WR_ENGINE_CENSUS_H
#define WR_ENGINE_CENSUS_H

#include "base/arena.h"

#include <windrow/engine.h>

typedef struct wr_census {
    struct wr_census *next;
    const char *name;
    wr_stats stats;
    wr_partition_stats *partitions;
    size_t partition_count;
} wr_census;

/* All of the list is in `arena`. Fails with WR_NO_MEMORY. */
wr_status wr_engine_take_census(wr_census **out, wr_engine *engine, wr_arena *arena);

#endif
