#include "flush/lane.h"

#include "base/error.h"
#include "partition/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_BACKOFF_MS = 50, LONGEST_BACKOFF_MS = 3200, STORE_LOG_EVERY_MS = 5000 };
enum { BLOCKED_FAILING_MS = 1000, BLOCKED_HANGING_MS = 5000 };

static void say(const wr_lane *lane, wr_log_level level, const char *text) {
    const wr_assignment *assignment = &lane->claim.assignment;
    wr_log(&lane->crew->context.config->logger, level, "%s[%d]: %s", assignment->topic, assignment->partition,
           text);
}

void wr_backoff_fail(wr_backoff *backoff, int64_t steady_ms) {
    int64_t wait_ms = (int64_t)FIRST_BACKOFF_MS << backoff->failures;
    if (wait_ms < LONGEST_BACKOFF_MS) backoff->failures++;
    backoff->until_ms = steady_ms + wait_ms;
}

void wr_crew_note_store_failure(wr_crew *crew, const wr_job *job) {
    if (job->status == WR_BUSY) return;
    crew->context.stats.retries++;
    if (crew->steady_ms < crew->store_quiet_until_ms) return;
    crew->store_quiet_until_ms = crew->steady_ms + STORE_LOG_EVERY_MS;
    wr_log(&crew->context.config->logger, job->status == WR_FAILED ? WR_LOG_ERROR : WR_LOG_WARNING,
           "cannot store; nothing is lost, and it will be tried again: %s", job->error.message);
}

static void set_goal_state(wr_lane *lane, wr_goal_state state) {
    if (lane->goal && lane->goal->state != WR_GOAL_REACHED && lane->goal->state != WR_GOAL_STOPPED)
        lane->goal->state = state;
}

/* What was reached is no longer known to be stored. */
static void reopen_goal(wr_lane *lane) {
    if (lane->goal && lane->goal->state == WR_GOAL_REACHED) lane->goal->state = WR_GOAL_READING;
}

wr_lane *wr_lane_create(wr_crew *crew, wr_feed *feed, wr_goal *goal) {
    wr_claim claim = {.assignment = {crew->context.config->pipeline, feed->topic, feed->partition}};
    wr_lane *lane = malloc(sizeof *lane);
    wr_job *job = calloc(1, sizeof *job);
    if (!lane || !job) {
        free(lane);
        free(job);
        return NULL;
    }
    job->kind = WR_JOB_CLAIM;
    job->topic_partitions = feed->topic_partitions;
    *lane =
        (wr_lane){.crew = crew, .feed = feed, .goal = goal, .claim = claim, .job = job, .job_is_due = true};
    wr_partition_init(&lane->partition, &crew->context, &claim.assignment, feed->topic_partitions);
    lane->sealed = lane->partition.position;
    lane->stored_offset = -1;
    lane->assigned_ms = crew->context.now_ms;
    feed->reader = lane;
    set_goal_state(lane, WR_GOAL_READING);
    return lane;
}

static void end_state(wr_lane *lane, bool all_is_stored) {
    const wr_processor *processor = lane->crew->context.processor;
    void (*farewell)(void *) = all_is_stored ? processor->revoked : processor->lost;
    if (lane->has_state && farewell) farewell(lane->partition.state);
    lane->has_state = false;
}

static void drop_holdings(wr_lane *lane) {
    wr_lane_stop_reading(lane);
    wr_partition_free(&lane->partition);
    lane->crew->sealed_bytes -= lane->sealed_bytes;
    lane->crew->stored_series_bytes -= lane->stored_series_bytes;
    lane->sealed_bytes = lane->stored_series_bytes = 0;
    if (!lane->job_is_away) wr_job_destroy(lane->job);
    lane->job = NULL;
    lane->job_is_away = lane->job_is_due = lane->wants_touch = lane->is_full = false;
}

void wr_lane_void(wr_lane *lane) {
    say(lane, WR_LOG_WARNING,
        "the checkpoint has another owner, was moved by `resume`, or went back in time with the database; "
        "rejoining the group");
    lane->crew->context.stats.lost_partitions++;
    end_state(lane, false);
    drop_holdings(lane);
    lane->state = WR_LANE_VOIDED;
    reopen_goal(lane);
    if (!lane->leaving) lane->crew->source->ops->rejoin(lane->crew->source);
}

void wr_lane_destroy(wr_lane *lane) {
    bool all_is_stored = lane->leaving && !wr_lane_is_busy(lane) && lane->partition.unsealed_records == 0;
    if (lane->has_state && !all_is_stored) lane->crew->context.stats.lost_partitions++;
    end_state(lane, all_is_stored);
    drop_holdings(lane);
    set_goal_state(lane, WR_GOAL_ELSEWHERE);
    lane->feed->reader = NULL;
    free(lane);
}

void wr_lane_stop(wr_lane *lane, const char *format, ...) {
    wr_error cause;
    WR_FORMAT_ARGUMENTS(cause.message, format);
    wr_lane_stop_reading(lane);
    lane->state = WR_LANE_STOPPED;
    wr_fail(&cause, WR_FAILED, "stopped: %s", cause.message);
    say(lane, WR_LOG_ERROR, cause.message);
    if (!lane->crew->first_stop.message[0])
        wr_fail(&lane->crew->first_stop, WR_FAILED, "%s[%d] %s", lane->feed->topic, lane->feed->partition,
                cause.message);
}

void wr_lane_fail(wr_lane *lane, wr_status status) {
    wr_crew *crew = lane->crew;
    if (!wr_status_passes(status)) {
        wr_lane_stop(lane, "%s, at offset %" PRId64, crew->context.reason.message,
                     lane->partition.position.next_offset);
        return;
    }
    crew->context.stats.retries++;
    if (lane->processor_backoff.failures == 0) {
        wr_fail(&crew->context.reason, status, "%s; it will be tried again", crew->context.reason.message);
        say(lane, WR_LOG_WARNING, crew->context.reason.message);
    }
    wr_lane_stop_reading(lane);
    wr_backoff_fail(&lane->processor_backoff, crew->steady_ms);
}

void wr_lane_abandon_state(wr_lane *lane) {
    wr_partition *partition = &lane->partition;
    end_state(lane, false);
    wr_partition_free(partition);
    wr_partition_init(partition, &lane->crew->context, &lane->claim.assignment, lane->feed->topic_partitions);
    partition->position = lane->sealed;
}

static wr_status restore_state(wr_lane *lane) {
    wr_partition *partition = &lane->partition;
    wr_context *context = partition->context;
    const wr_processor *processor = context->processor;
    wr_text saved;
    WR_TRY(wr_partition_restore(partition, wr_buffer_text(&lane->job->checkpoint.snapshot), &saved,
                                &context->reason));
    wr_status status = processor->assigned
                           ? processor->assigned(&partition->state, &partition->assignment, processor->user)
                           : WR_OK;
    lane->has_state = status == WR_OK;
    if (status == WR_OK && saved.size && processor->restore)
        status = processor->restore(saved, partition->state);
    return status == WR_OK
               ? WR_OK
               : wr_fail(&context->reason, status, "the processor could not take the partition: %s",
                         wr_status_text(status));
}

static void restore(wr_lane *lane) {
    wr_status status = restore_state(lane);
    if (status != WR_OK) {
        wr_lane_abandon_state(lane);
        wr_lane_fail(lane, status);
        return;
    }
    wr_buffer_free(&lane->job->checkpoint.snapshot);
    lane->processor_backoff = (wr_backoff){0};
    lane->state = WR_LANE_RUNNING;
    wr_error note = {"reading from the oldest record"};
    if (lane->sealed.next_offset >= 0)
        wr_fail(&note, WR_OK, "reading from offset %" PRId64, lane->sealed.next_offset);
    say(lane, WR_LOG_INFO, note.message);
}

static void take_claim(wr_lane *lane) {
    const wr_checkpoint *checkpoint = &lane->job->checkpoint;
    lane->sequence = checkpoint->sequence;
    lane->sealed = lane->partition.position = checkpoint->position;
    lane->stored_offset = checkpoint->position.next_offset;
    /* The last owner may have died before it told the group. */
    if (lane->stored_offset >= 0)
        lane->crew->source->ops->mirror(lane->crew->source, lane->feed, lane->stored_offset);
    lane->state = WR_LANE_RESTORING;
    if (lane->goal && checkpoint->position.next_offset < lane->goal->end) reopen_goal(lane);
    if (checkpoint->pipeline_has_commits) lane->crew->shared->may_commit = true;
}

static void take_commit(wr_lane *lane) {
    wr_crew *crew = lane->crew;
    const wr_flush *summary = &lane->job->sealed.summary;
    crew->sealed_bytes -= lane->sealed_bytes;
    lane->sealed_bytes = 0;
    crew->stored_series_bytes -= lane->stored_series_bytes;
    size_t bytes = lane->job->stored_series.count * sizeof(wr_stored_id);
    if (crew->stored_series_bytes + bytes > crew->memory_share / 6) {
        wr_stored_series_free(&lane->job->stored_series);
        bytes = 0;
    }
    crew->stored_series_bytes += lane->stored_series_bytes = bytes;

    lane->batch_rows = 0;
    lane->stored_offset = summary->next_offset;
    lane->last_flush_ms = crew->context.now_ms;
    crew->context.stats.flushes++;
    crew->context.stats.rows += summary->rows;
    crew->context.stats.rejects += summary->refused_rows;
    if (summary->next_offset >= 0) crew->source->ops->mirror(crew->source, lane->feed, summary->next_offset);
    if (crew->context.processor->flushed) crew->context.processor->flushed(summary, lane->partition.state);
}

void wr_lane_take_job(wr_lane *lane) {
    lane->job_is_away = false;
    if (lane->job->status != WR_OK) {
        wr_crew_note_store_failure(lane->crew, lane->job);
        if (lane->job->status == WR_BUSY) lane->store_backoff.failures = 0;
        wr_backoff_fail(&lane->store_backoff, lane->crew->steady_ms);
        lane->job_is_due = true;
        lane->queued_ms = lane->crew->steady_ms;
        return;
    }
    lane->store_backoff = (wr_backoff){0};
    lane->first_sent_ms = 0;
    if (lane->job->voided)
        wr_lane_void(lane);
    else if (lane->job->kind == WR_JOB_CLAIM)
        take_claim(lane);
    else
        take_commit(lane);
}

bool wr_lane_is_blocked(const wr_lane *lane) {
    int64_t limit_ms = lane->store_backoff.failures ? BLOCKED_FAILING_MS : BLOCKED_HANGING_MS;
    return lane->first_sent_ms && lane->crew->steady_ms - lane->first_sent_ms >= limit_ms;
}

static void report_goal(wr_lane *lane) {
    lane->goal->next_offset = lane->partition.position.next_offset;
    if (!wr_lane_is_drained(lane) || lane->wants_touch || lane->touch_place) return;
    if (lane->state == WR_LANE_STOPPED) set_goal_state(lane, WR_GOAL_STOPPED);
    if (lane->state == WR_LANE_FINISHED)
        set_goal_state(lane, lane->crew->shared->may_commit ? WR_GOAL_REACHED : WR_GOAL_HELD);
}

/* Each try at a claim has an owner of its own. A try that timed out may still arrive, after a rival's
 * commit; under the same owner, that commit would pass for this lane's. */
static void send_job(wr_lane *lane) {
    const wr_host *host = &lane->crew->host;
    if (lane->state == WR_LANE_CLAIMING &&
        !host->random(host->user, lane->claim.owner, sizeof lane->claim.owner)) {
        say(lane, WR_LOG_WARNING, "no random bytes for a claim; it will be tried again");
        wr_backoff_fail(&lane->store_backoff, lane->crew->steady_ms);
        return;
    }
    lane->job->claim = lane->claim;
    lane->job_is_due = false;
    lane->job_is_away = true;
    lane->slot = WR_SLOT_NONE;
    if (!lane->first_sent_ms) lane->first_sent_ms = lane->crew->steady_ms;
    host->submit(host->user, lane->job);
}

void wr_lane_tend(wr_lane *lane) {
    wr_crew *crew = lane->crew;
    /* A full lane holds up its worker, which costs no second fetch. A blocked one would do so for long. */
    if (lane->leaving || (lane->is_full && wr_lane_is_blocked(lane))) wr_lane_stop_reading(lane);
    wr_lane_resume(lane);
    /* A claim sent late would only take the partition from its next owner. */
    if (lane->leaving && lane->state == WR_LANE_CLAIMING) lane->job_is_due = false;
    if (crew->steady_ms >= lane->processor_backoff.until_ms) {
        if (lane->state == WR_LANE_RESTORING && !lane->leaving) restore(lane);
        if (lane->state == WR_LANE_RUNNING && !lane->leaving && !lane->is_reading && !lane->is_full)
            wr_lane_start_reading(lane);
    }
    wr_lane_seal_if_due(lane);
    if (lane->job_is_due && crew->steady_ms >= lane->store_backoff.until_ms && !wr_lane_awaits_slot(lane))
        send_job(lane);
    if (lane->goal) report_goal(lane);
}
