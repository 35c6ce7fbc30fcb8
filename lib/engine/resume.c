#include "postgres/resume.h"
#include "base/error.h"
#include "kafka/probe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <windrow/resume.h>

/* One step for each partition of the log. `from_offset` is -1 where no progress is stored. */
typedef struct survey {
    wr_resume_step *steps;
    size_t count, with_checkpoint;
} survey;

static wr_status check_settings(const wr_config *config, wr_error *error) {
    if (!config->pipeline || !config->brokers || config->topics.count == 0)
        return wr_fail(error, WR_MISUSE, "resuming needs the settings pipeline, brokers and topic");
    return WR_OK;
}

static wr_status survey_log(survey *all, const wr_config *config, wr_error *error) {
    wr_log_range *ranges;
    WR_TRY(wr_kafka_probe(config, true, -1, &ranges, &all->count, error));
    all->steps = calloc(all->count + 1, sizeof *all->steps);
    for (size_t i = 0; all->steps && i < all->count; i++)
        all->steps[i] = (wr_resume_step){.topic = ranges[i].topic,
                                         .partition = ranges[i].partition,
                                         .log_start = ranges[i].low,
                                         .log_end = ranges[i].high,
                                         .from_offset = -1,
                                         .to_offset = ranges[i].low};
    free(ranges);
    return all->steps ? WR_OK : wr_fail_no_memory(error);
}

static wr_resume_step *find_step(const survey *all, const char *topic, int32_t partition) {
    for (wr_resume_step *step = all->steps; step < all->steps + all->count; step++) {
        if (step->partition == partition && strcmp(step->topic, topic) == 0) return step;
    }
    return NULL;
}

static void note_checkpoint(void *user, const wr_listed_checkpoint *checkpoint) {
    survey *all = user;
    wr_resume_step *step = find_step(all, checkpoint->topic, checkpoint->partition);
    if (!step) return;
    step->from_offset = checkpoint->position.next_offset;
    step->sequence = checkpoint->sequence;
    all->with_checkpoint++;
}

static bool is_outside_log(const wr_resume_step *step, int64_t offset) {
    return offset < step->log_start || offset > step->log_end;
}

/* Beside a running engine a checkpoint keeps moving. It is sound if it lies between the log's start as
 * measured before it was read and the log's end as measured after. */
static wr_status survey_both(survey *all, wr_store *store, const wr_config *config, wr_error *error) {
    WR_TRY(survey_log(all, config, error));
    WR_TRY(wr_postgres_list_checkpoints(store, config->pipeline, note_checkpoint, all, error));
    if (all->with_checkpoint == 0)
        return wr_fail(error, WR_FAILED, "this database has no checkpoint of pipeline '%s' on topic '%s'",
                       config->pipeline, config->topics.items[0]);
    survey later = {0};
    WR_TRY(survey_log(&later, config, error));
    for (const wr_resume_step *now = later.steps; now < later.steps + later.count; now++) {
        wr_resume_step *step = find_step(all, now->topic, now->partition);
        if (step) step->log_end = now->log_end;
    }
    free(later.steps);
    return WR_OK;
}

static void keep_movable(survey *all, bool sound_ones_too) {
    size_t kept = 0;
    for (const wr_resume_step *step = all->steps; step < all->steps + all->count; step++) {
        if (step->from_offset < 0) continue;
        if (sound_ones_too || is_outside_log(step, step->from_offset)) all->steps[kept++] = *step;
    }
    all->count = kept;
}

static wr_status keep_one(survey *all, const char *topic, int32_t partition, int64_t offset,
                          wr_error *error) {
    wr_resume_step *step = find_step(all, topic, partition);
    if (!step) return wr_fail(error, WR_FAILED, "topic '%s' has no partition %" PRId32, topic, partition);
    if (step->from_offset < 0)
        return wr_fail(error, WR_FAILED, "%s partition %" PRId32 " has no checkpoint to move", topic,
                       partition);
    if (offset != WR_RESUME_AUTO) step->to_offset = offset;
    if (is_outside_log(step, step->to_offset))
        return wr_fail(error, WR_FAILED,
                       "%s partition %" PRId32 " can go on from %" PRId64 " to %" PRId64
                       ", not from %" PRId64,
                       topic, partition, step->log_start, step->log_end, offset);
    all->steps[0] = *step;
    all->count = 1;
    return WR_OK;
}

wr_status wr_resume_plan(wr_resume_step **steps, size_t *count, const wr_config *config, int32_t partition,
                         int64_t offset, wr_error *error) {
    *steps = NULL;
    *count = 0;
    if (partition < 0 && offset != WR_RESUME_AUTO)
        return wr_fail(error, WR_MISUSE, "an offset belongs to one partition: name that too");
    if (partition >= 0 && config->topics.count > 1)
        return wr_fail(error, WR_MISUSE, "a partition belongs to one topic: name only that");

    WR_TRY(check_settings(config, error));
    wr_store *store;
    WR_TRY(wr_postgres_store_create(&store, config, -1, error));
    survey all = {0};
    wr_status status = survey_both(&all, store, config, error);
    store->ops->destroy(store);
    if (status == WR_OK && partition < 0) keep_movable(&all, partition == WR_RESUME_ALL);
    if (status == WR_OK && partition >= 0)
        status = keep_one(&all, config->topics.items[0], partition, offset, error);
    if (status != WR_OK) {
        free(all.steps);
        return status;
    }
    *steps = all.steps;
    *count = all.count;
    return WR_OK;
}

static const char *reason_for(const wr_resume_step *step) {
    if (step->from_offset < step->log_start) return "the log no longer held the checkpoint's offset";
    if (step->from_offset > step->log_end) return "the log ended before the checkpoint's offset";
    return "an operator moved the checkpoint";
}

wr_status wr_resume_apply(const wr_config *config, const wr_resume_step *step, wr_error *error) {
    if (is_outside_log(step, step->to_offset))
        return wr_fail(error, WR_MISUSE, "offset %" PRId64 " is outside the log", step->to_offset);
    WR_TRY(check_settings(config, error));
    wr_store *store;
    WR_TRY(wr_postgres_store_create(&store, config, -1, error));
    wr_assignment partition = {config->pipeline, step->topic, step->partition};
    bool moved = false;
    wr_status status = wr_postgres_move_checkpoint(store, &partition, step->sequence, step->to_offset,
                                                   reason_for(step), &moved, error);
    store->ops->destroy(store);
    if (status != WR_OK || moved) return status;
    return wr_fail(error, WR_FAILED,
                   "the checkpoint of %s partition %" PRId32
                   " changed meanwhile and was left alone; look again",
                   step->topic, step->partition);
}
