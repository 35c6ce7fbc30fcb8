/* Each pipeline's share of the engine. */
#include "engine/internal.h"

/* What librdkafka holds for one consumer: a fetch being served, one queued and one on its way. Each is
 * only 384 KiB, but unpacked into small messages they were seen to take 9 MiB. */
#define PREFETCH_BYTES ((size_t)12 << 20)

void wr_engine_divide(wr_engine *engine) {
    size_t count = 0;
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        count += !pipeline->has_ended;
    engine->turns.is_shared = count > 1;
    for (wr_pipeline *pipeline = engine->pipelines; pipeline && count > 0; pipeline = pipeline->next) {
        size_t share = (size_t)engine->config->memory_bytes / count / pipeline->member_count;
        pipeline->member_memory = share - (share / 2 < PREFETCH_BYTES ? share / 2 : PREFETCH_BYTES);
    }
}
