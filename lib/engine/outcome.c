/* When a pipeline's run is over: a bounded one has reached its ends, or a new one only rejects. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "engine/checks.h"
#include "kafka/probe.h"

#include <stdlib.h>

/* A partition that is no member's for SETTLED_MS after a rebalance is taken to be another process's. */
enum { PROGRESS_EVERY_MS = 500, SETTLED_MS = 3000 };

static wr_status read_progress(void *argument, wr_store *store, wr_error *error) {
    wr_pipeline *pipeline = argument;
    pipeline->progress_due_ms = wr_steady_ms() + PROGRESS_EVERY_MS;
    WR_TRY(store->ops->progress(store, pipeline->config->pipeline, pipeline->progress,
                                pipeline->partition_count, error));
    for (size_t i = 0; i < pipeline->partition_count; i++)
        if (pipeline->progress[i].sequence > 0) pipeline->shared.may_commit = true;
    return WR_OK;
}

static wr_status prepare(void *argument, wr_store *store, wr_error *error) {
    wr_pipeline *pipeline = argument;
    WR_TRY(store->ops->prepare(store, pipeline->config, error));
    if (store->ops->prepare_outputs)
        WR_TRY(store->ops->prepare_outputs(store, &pipeline->shared.outputs, error));
    if (store->ops->note_outputs)
        WR_TRY(store->ops->note_outputs(store, pipeline->config->pipeline, &pipeline->shared.outputs, error));
    return read_progress(pipeline, store, error);
}

static wr_status note_partitions(wr_pipeline *pipeline, const wr_log_range *ranges, size_t count) {
    wr_shared *shared = &pipeline->shared;
    pipeline->progress = calloc(count, sizeof *pipeline->progress);
    pipeline->first_sequences = calloc(count, sizeof *pipeline->first_sequences);
    shared->goals = calloc(count, sizeof *shared->goals);
    if (!pipeline->progress || !pipeline->first_sequences || !shared->goals) return WR_NO_MEMORY;
    pipeline->partition_count = count;
    shared->goal_count = pipeline->config->until_end ? count : 0;
    for (size_t i = 0; i < count; i++) {
        pipeline->progress[i] = (wr_progress){.topic = ranges[i].topic, .partition = ranges[i].partition};
        shared->goals[i] = (wr_goal){ranges[i].topic,  ranges[i].partition, ranges[i].low, ranges[i].high, -1,
                                     WR_GOAL_ELSEWHERE};
    }
    return WR_OK;
}

wr_status wr_pipeline_survey(wr_pipeline *pipeline, wr_error *error) {
    wr_log_range *ranges;
    size_t count;
    pipeline->shared.goals_noted_ms = wr_wall_ms();
    WR_TRY(wr_kafka_probe(pipeline->config, pipeline->config->until_end, pipeline->stop.fd, &ranges, &count,
                          error));
    wr_status status = note_partitions(pipeline, ranges, count);
    free(ranges);
    if (status != WR_OK) return wr_fail_no_memory(error);
    WR_TRY(wr_pipeline_call(pipeline, prepare, error));
    for (size_t i = 0; i < count; i++) {
        wr_goal *goal = &pipeline->shared.goals[i];
        pipeline->first_sequences[i] = pipeline->progress[i].sequence;
        if (pipeline->progress[i].next_offset > goal->low) goal->low = pipeline->progress[i].next_offset;
    }
    pipeline->unsettled_ms = wr_steady_ms();
    return WR_OK;
}

static wr_report merged_report(wr_pipeline *pipeline) {
    wr_report merged = {.has_joined = true};
    pthread_mutex_lock(&pipeline->engine->lock);
    for (size_t i = 0; i < pipeline->member_count; i++) {
        const wr_report *report = &pipeline->members[i].report;
        merged.has_joined &= report->has_joined;
        if (report->first_reject.message[0]) merged.first_reject = report->first_reject;
        if (report->first_stop.message[0]) merged.first_stop = report->first_stop;
    }
    pthread_mutex_unlock(&pipeline->engine->lock);
    return merged;
}

typedef struct tally {
    size_t in_state[WR_GOAL_STOPPED + 1];
    uint64_t total, done;
} tally;

/* A checkpoint beyond the end proves nothing by itself: the topic may have been made again. So a
 * partition elsewhere counts once someone has committed to it, or has plainly taken it. */
static tally count_goals(const wr_pipeline *pipeline, bool is_settled) {
    tally counts = {0};
    for (size_t i = 0; i < pipeline->shared.goal_count; i++) {
        const wr_goal *goal = &pipeline->shared.goals[i];
        const wr_progress *stored = &pipeline->progress[i];
        wr_goal_state state = goal->state;
        bool is_stored =
            stored->next_offset >= goal->end || (stored->next_offset < 0 && goal->low == goal->end);
        if (state == WR_GOAL_ELSEWHERE && is_stored &&
            (is_settled || stored->sequence > pipeline->first_sequences[i]))
            state = WR_GOAL_REACHED;
        counts.in_state[state]++;
        if (goal->end <= goal->low) continue;
        int64_t next_offset = goal->next_offset;
        if (stored->next_offset > next_offset) next_offset = stored->next_offset;
        counts.total += (uint64_t)(goal->end - goal->low);
        if (next_offset > goal->low)
            counts.done += (uint64_t)((next_offset < goal->end ? next_offset : goal->end) - goal->low);
    }
    return counts;
}

void wr_pipeline_judge(wr_pipeline *pipeline) {
    wr_shared *shared = &pipeline->shared;
    if (shared->may_commit && !shared->goal_count) return;
    wr_report report = merged_report(pipeline);
    int64_t now_ms = wr_steady_ms();
    if (!report.has_joined) pipeline->unsettled_ms = now_ms;
    bool is_settled = now_ms - pipeline->unsettled_ms >= SETTLED_MS;
    tally counts = count_goals(pipeline, is_settled);
    pthread_mutex_lock(&pipeline->engine->lock);
    pipeline->bounded_total = counts.total;
    pipeline->bounded_done = counts.done;
    pthread_mutex_unlock(&pipeline->engine->lock);

    size_t elsewhere = counts.in_state[WR_GOAL_ELSEWHERE];
    bool own_are_read = shared->goal_count && !counts.in_state[WR_GOAL_READING];
    uint64_t rejects = shared->may_commit ? 0 : shared->early_rejects;
    /* Two processes that each have a stopped partition must not wait for each other. */
    bool has_failed = own_are_read && is_settled && counts.in_state[WR_GOAL_STOPPED];
    if ((rejects || elsewhere) && !has_failed) {
        /* Another process may have got further, or have accepted a record. */
        wr_error error;
        if (now_ms < pipeline->progress_due_ms || wr_pipeline_call(pipeline, read_progress, &error) != WR_OK)
            return;
        bool only_rejects = rejects && !shared->may_commit && report.first_reject.message[0];
        if (only_rejects && (rejects >= (uint64_t)pipeline->config->max_initial_rejects ||
                             (own_are_read && (!elsewhere || is_settled))))
            wr_pipeline_fail(pipeline, wr_fail_all_rejected(&error, rejects, report.first_reject.message),
                             error.message);
        return;
    }
    if (!own_are_read || (counts.in_state[WR_GOAL_HELD] && shared->may_commit)) return;
    if (!counts.in_state[WR_GOAL_STOPPED])
        wr_pipeline_stop(pipeline, (int)pipeline->engine->config->stop_timeout_ms);
    else if (report.first_stop.message[0])
        wr_pipeline_fail(pipeline, WR_FAILED, report.first_stop.message);
}
