#include "engine/census.h"

#include "engine/internal.h"

static wr_census *count_pipeline(const wr_pipeline *pipeline, wr_arena *arena) {
    size_t name_size = strlen(pipeline->config->pipeline) + 1, most = wr_meter_count(pipeline);
    wr_census *census = wr_arena_allocate(arena, sizeof *census);
    char *name = wr_arena_allocate(arena, name_size);
    wr_partition_stats *partitions = wr_arena_allocate(arena, most * sizeof *partitions);
    if (!census || !name || !partitions) return NULL;
    *census = (wr_census){.name = memcpy(name, pipeline->config->pipeline, name_size),
                          .partitions = partitions,
                          .partition_count = wr_pipeline_read_meters(pipeline, partitions, most)};
    wr_pipeline_read_stats(pipeline, &census->stats);
    for (size_t i = 0; i < census->partition_count; i++) {
        size_t size = strlen(partitions[i].topic) + 1;
        char *topic = wr_arena_allocate(arena, size);
        if (!topic) return NULL;
        partitions[i].topic = memcpy(topic, partitions[i].topic, size);
    }
    return census;
}

wr_status wr_engine_take_census(wr_census **out, wr_engine *engine, wr_arena *arena) {
    *out = NULL;
    pthread_mutex_lock(&engine->lock);
    const wr_pipeline *pipeline = engine->pipelines;
    for (; pipeline && (*out = count_pipeline(pipeline, arena)); pipeline = pipeline->next)
        out = &(*out)->next;
    pthread_mutex_unlock(&engine->lock);
    return pipeline ? WR_NO_MEMORY : WR_OK;
}
