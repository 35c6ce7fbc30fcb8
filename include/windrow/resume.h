/* The way out when Kafka's log no longer fits a checkpoint: retention overtook it, or the topic was
 * truncated or made again. Both calls block, on any thread, need `pipeline`, `brokers`, `topic` and
 * `postgres`, and may run beside an engine, which notices the moved checkpoint by itself. */
#ifndef WINDROW_RESUME_H
#define WINDROW_RESUME_H

#include <windrow/config.h>

enum { WR_RESUME_AUTO = -1, WR_RESUME_ALL = -2 };

/* A move of one checkpoint. Forwards it skips offsets for good; backwards it reads them again. */
typedef struct wr_resume_step {
    const char *topic; /* the config's */
    int32_t partition;
    int64_t log_start, log_end; /* the oldest offset, and the one after the newest */
    int64_t from_offset, to_offset;
    int64_t sequence; /* of the checkpoint, by which a later change to it is noticed */
} wr_resume_step;

/* Changes nothing. Lists a step for `partition` of the config's one topic; with WR_RESUME_ALL for every
 * checkpoint; with WR_RESUME_AUTO for each that lies outside its log. A step leads to `offset`, which needs a
 * partition, or with WR_RESUME_AUTO to the oldest record. The caller frees `*steps` with free(). Fails
 * with WR_MISUSE, WR_NO_MEMORY, WR_RETRY or WR_FAILED. */
WR_API WR_CHECKED wr_status wr_resume_plan(wr_resume_step **steps, size_t *count, const wr_config *config,
                                           int32_t partition, int64_t offset, wr_error *error);

/* Moves the checkpoint and records the move in `windrow.gaps`. All that is stored stays, open windows
 * included. Fails as wr_resume_plan does, and with WR_FAILED if the checkpoint has moved since. */
WR_API WR_CHECKED wr_status wr_resume_apply(const wr_config *config, const wr_resume_step *step,
                                            wr_error *error);

#endif
