/* Each pipeline's share of the engine. */
#include "engine/internal.h"

#include "base/error.h"
#include "kafka/prefetch.h"

#include <sys/resource.h>

void wr_engine_divide(wr_engine *engine) {
    size_t count = 0;
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        count += !pipeline->has_ended;
    engine->turns.is_shared = count > 1;
    for (wr_pipeline *pipeline = engine->pipelines; pipeline && count > 0; pipeline = pipeline->next) {
        size_t share = (size_t)engine->config->memory_bytes / count / pipeline->member_count;
        pipeline->member_memory = share - (share / 2 < WR_PREFETCH_BYTES ? share / 2 : WR_PREFETCH_BYTES);
    }
}

/* With one broker. A consumer has a socket and a pipe for that, its coordinator and its first address. */
enum { FILES_A_PIPELINE = 2, FILES_A_WORKER = 11, FILES_LEFT_OVER = 32 };

static rlim_t files_of(const wr_pipeline *pipeline) {
    return FILES_A_PIPELINE + (pipeline->has_ended ? 1 : FILES_A_WORKER) * pipeline->member_count;
}

/* Consumers and writers connect later, and again after an outage, so the pipeline that took the last
 * descriptors would not be the one to suffer. */
wr_status wr_engine_check_files(const wr_engine *engine, const wr_pipeline *added, wr_error *error) {
    rlim_t taken = 0;
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        taken += files_of(pipeline);
    /* A new descriptor is the lowest that is free, which tells of the rest of the process. */
    if (taken < (rlim_t)added->wake_fd) taken = (rlim_t)added->wake_fd;
    rlim_t needed =
        taken + files_of(added) + FILES_LEFT_OVER + 2 * ((rlim_t)engine->config->writers + WR_SPARE_SEATS);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || needed <= files.rlim_cur) return WR_OK;
    return wr_fail(
        error, WR_FAILED,
        "with the pipeline '%s' the process needs %ju open files, and may have %ju: raise `ulimit -n`",
        added->config->pipeline, (uintmax_t)needed, (uintmax_t)files.rlim_cur);
}
