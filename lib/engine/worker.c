#include "engine/worker.h"

#include "base/error.h"

#include <stdlib.h>

enum {
    TEND_EVERY_MS = 10,
    LONGEST_POLL_MS = 100,
    RECORDS_PER_CLOCK_READ = 256,
    FADE_EVERY_MS = 5000,
    STALL_MS = 1000,
    REFETCH_MS = 1200,
    MOST_SPELLING_BYTES = 8 * 1024 * 1024,
};

static void read_clocks(wr_crew *crew) {
    crew->steady_ms = crew->host.steady_us(crew->host.user) / 1000;
    crew->context.now_ms = crew->host.wall_ms(crew->host.user);
}

static wr_goal *goal_of(const wr_shared *shared, const wr_feed *feed) {
    for (wr_goal *goal = shared->goals; goal < shared->goals + shared->goal_count; goal++)
        if (goal->partition == feed->partition && strcmp(goal->topic, feed->topic) == 0) return goal;
    return NULL;
}

static void on_assigned(void *user, wr_feed *feed) {
    wr_worker *worker = user;
    wr_crew *crew = &worker->crew;
    worker->needs_tending = true;
    if (!feed) {
        worker->has_joined = true;
        crew->context.stats.rebalances++;
        for (size_t i = 0; i < worker->lane_count; i++)
            worker->lanes[i]->partition.topic_partitions = worker->lanes[i]->feed->topic_partitions;
        return;
    }
    wr_goal *goal = crew->shared->goal_count ? goal_of(crew->shared, feed) : NULL;
    bool is_newer_than_the_run = crew->shared->goal_count && !goal;
    if (worker->is_stopping || is_newer_than_the_run) return;
    wr_lane **lanes = realloc(worker->lanes, (worker->lane_count + 1) * sizeof(wr_lane *));
    if (lanes) worker->lanes = lanes;
    wr_lane *lane = lanes ? wr_lane_create(crew, feed, goal) : NULL;
    if (lane) {
        lanes[worker->lane_count++] = lane;
        return;
    }
    wr_log(&crew->context.config->logger, WR_LOG_WARNING, "%s[%d]: out of memory; rejoining the group",
           feed->topic, feed->partition);
    crew->source->ops->rejoin(crew->source);
}

/* Lanes that leave keep to the write budget for half the time that they have. */
static void hurry_before(wr_worker *worker, int64_t deadline_ms) {
    worker->pacer.hurry_ms = (worker->crew.steady_ms + deadline_ms) / 2;
}

static void on_revoking(void *user, wr_feed *feed) {
    wr_worker *worker = user;
    if (feed && feed->reader) {
        wr_lane *lane = feed->reader;
        lane->leaving = true;
        wr_lane_stop_reading(lane);
    }
    if (feed) return;
    read_clocks(&worker->crew);
    worker->is_revoking = worker->needs_tending = true;
    worker->has_joined = false;
    worker->revoke_deadline_ms = worker->crew.steady_ms + worker->crew.context.config->revoke_timeout_ms;
    if (!worker->is_stopping) hurry_before(worker, worker->revoke_deadline_ms);
}

/* With nothing to free by waiting, reading goes on: the budget cannot shrink a processor's state. */
static bool has_room(const wr_worker *worker) {
    return wr_crew_bytes(&worker->crew) <= worker->crew.memory_share || worker->crew.sealed_bytes == 0;
}

static bool is_reject_limit_reached(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    if (crew->context.has_accepted) crew->shared->may_commit = true;
    if (crew->shared->may_commit) return false;
    crew->shared->early_rejects += crew->context.stats.rejects - worker->rejects_reported;
    worker->rejects_reported = crew->context.stats.rejects;
    return crew->shared->early_rejects >= (uint64_t)crew->context.config->max_initial_rejects;
}

static bool on_record(void *user, wr_feed *feed, const wr_record *record) {
    wr_worker *worker = user;
    wr_crew *crew = &worker->crew;
    /* The poll may have waited, and a record without a timestamp takes the time of its arrival. */
    if (worker->records_since_clock++ % RECORDS_PER_CLOCK_READ == 0) read_clocks(crew);
    wr_lane *lane = feed->reader;
    /* Unsigned, so that a missing timestamp, like one in the future, counts as now. */
    lane->last_record_ms = (uint64_t)record->timestamp_ms < (uint64_t)crew->context.now_ms
                               ? record->timestamp_ms
                               : crew->context.now_ms;
    if (wr_traffic_wants_sample(&worker->traffic))
        lane->recent_records += wr_traffic_sample(&worker->traffic, record->key);
    wr_lane_read(lane, record);
    if ((crew->allowance > 0 || lane->partition.effects) && wr_lane_note_fill(lane)) {
        worker->needs_tending = true;
        return false;
    }
    if (!atomic_load_explicit(&crew->shared->may_commit, memory_order_relaxed) &&
        is_reject_limit_reached(worker))
        return false;
    if (wr_crew_bytes(crew) > crew->memory_share / 2 && (!has_room(worker) || wr_worker_must_spill(worker))) {
        worker->needs_tending = true;
        return false;
    }
    return crew->steady_ms - worker->polled_ms < LONGEST_POLL_MS;
}

static void on_end_of_log(void *user, wr_feed *feed, int64_t next_offset) {
    ((wr_worker *)user)->needs_tending = true;
    wr_lane_reach_end(feed->reader, next_offset);
}

static void on_out_of_range(void *, wr_feed *feed, int64_t low, int64_t high) {
    wr_lane_out_of_range(feed->reader, low, high);
}

static void on_interrupted(void *, wr_feed *feed) {
    wr_lane_interrupt(feed->reader);
}

static void on_broken(void *user, wr_feed *feed, const char *reason) {
    wr_worker *worker = user;
    if (feed)
        wr_lane_stop(feed->reader, "%s", reason);
    else
        wr_fail(&worker->failure, WR_FAILED, "%s", reason);
}

void wr_worker_set_memory(wr_worker *worker, size_t memory_share) {
    worker->crew.memory_share = memory_share;
    worker->crew.context.spelling_budget =
        memory_share / 12 < MOST_SPELLING_BYTES ? memory_share / 12 : MOST_SPELLING_BYTES;
}

wr_status wr_worker_init(wr_worker *worker, const wr_config *config, const wr_processor *processor,
                         const wr_host *host, wr_source *source, wr_shared *shared, size_t memory_share) {
    *worker = (wr_worker){
        .crew = {.context = {.config = config,
                             .processor = processor,
                             .outputs = &shared->outputs,
                             .find_header = source->find_header,
                             .header_source = source},
                 .host = *host,
                 .source = source,
                 .shared = shared},
        .pacer = {.job = calloc(1, sizeof(wr_job)), .stretch = 1},
        .touch_job = calloc(1, sizeof(wr_job)),
    };
    wr_context *context = &worker->crew.context;
    if (!worker->touch_job || !worker->pacer.job ||
        !host->random(host->user, &context->seed, sizeof context->seed))
        return WR_NO_MEMORY;
    worker->touch_job->kind = WR_JOB_TOUCH;
    worker->pacer.job->kind = WR_JOB_PACE;
    wr_worker_set_memory(worker, memory_share);
    if (config->max_initial_rejects == 0) shared->may_commit = true;
    source->listener = (wr_source_listener){worker,        on_assigned,     on_revoking,    on_record,
                                            on_end_of_log, on_out_of_range, on_interrupted, on_broken};
    read_clocks(&worker->crew);
    worker->polled_ms = worker->faded_ms = worker->crew.steady_ms;
    return WR_OK;
}

static void collect_jobs(wr_worker *worker) {
    const wr_host *host = &worker->crew.host;
    for (wr_job *job; (job = host->collect(host->user));) {
        worker->needs_tending = true;
        if (job == worker->touch_job) {
            wr_worker_take_touches(worker);
            continue;
        }
        if (job == worker->pacer.job) {
            wr_worker_take_slot(worker);
            continue;
        }
        if (job->kind == WR_JOB_COMMIT) {
            worker->crew.context.stats.flush_ms += (uint64_t)job->elapsed_ms;
            wr_worker_note_commit(worker, job->status);
        }
        size_t i = 0;
        while (i < worker->lane_count && worker->lanes[i]->job != job) i++;
        if (i < worker->lane_count)
            wr_lane_take_job(worker->lanes[i]);
        else
            wr_job_destroy(job);
    }
}

/* One deadline serves all lanes: the group waits for the slowest. */
static void let_lanes_leave(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    bool is_late =
        crew->steady_ms >= (worker->is_stopping ? worker->stop_deadline_ms : worker->revoke_deadline_ms);
    bool all_have_left = true;
    size_t kept = 0;
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        bool is_drained = lane->state == WR_LANE_CLAIMING || wr_lane_is_drained(lane);
        /* A store that says "not now" wants the backlog to stay in Kafka. */
        bool was_refused = lane->job_is_due && lane->job->status == WR_BUSY;
        if (!lane->leaving || !(is_late || was_refused || (is_drained && !lane->job_is_away))) {
            all_have_left &= !lane->leaving;
            worker->lanes[kept++] = lane;
            continue;
        }
        if (!is_drained && !was_refused) {
            wr_log(&crew->context.config->logger, WR_LOG_WARNING,
                   "%s[%d]: not stored in time; its next owner reads those records again", lane->feed->topic,
                   lane->feed->partition);
            worker->left_unstored |= worker->is_stopping;
        }
        wr_lane_destroy(lane);
    }
    worker->lane_count = kept;
    if (worker->is_revoking && all_have_left) {
        worker->is_revoking = false;
        crew->source->ops->release(crew->source);
    }
}

static void fade_traffic(wr_worker *worker) {
    if (worker->crew.steady_ms - worker->faded_ms < FADE_EVERY_MS) return;
    worker->faded_ms = worker->crew.steady_ms;
    wr_traffic_fade(&worker->traffic);
    for (size_t i = 0; i < worker->lane_count; i++) worker->lanes[i]->recent_records /= 2;
}

static void tend(wr_worker *worker) {
    worker->needs_tending = false;
    worker->tended_ms = worker->crew.steady_ms;
    fade_traffic(worker);
    wr_worker_set_allowance(worker);
    wr_worker_choose_spill(worker);
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        if (lane->at_end) wr_partition_catch_up(&lane->partition, worker->caught_up_ms);
        wr_lane_tend(lane);
    }
    wr_worker_pace(worker);
    wr_worker_touch_idle_lanes(worker);
    if (worker->is_revoking || worker->is_stopping) let_lanes_leave(worker);
}

/* An end of log is news of the moment it was fetched. If the worker has since been stuck, or has not
 * read, records may be waiting unseen: then the clock counts only up to when it last kept up, until
 * there has been time to fetch again. */
static void note_poll(wr_worker *worker, bool reads) {
    wr_crew *crew = &worker->crew;
    if (!reads || crew->steady_ms - worker->polled_ms > STALL_MS)
        worker->distrust_until_ms = crew->steady_ms + REFETCH_MS;
    worker->polled_ms = crew->steady_ms;
    worker->polled_wall_ms = crew->context.now_ms;
    worker->records_since_clock = 0;
}

static void note_ended_loads(wr_worker *worker) {
    for (size_t i = 0; i < worker->lane_count; i++)
        worker->needs_tending |= wr_lane_can_resume(worker->lanes[i]);
}

void wr_worker_step(wr_worker *worker, int timeout_ms) {
    wr_crew *crew = &worker->crew;
    read_clocks(crew);
    int64_t slot_ms = worker->pacer.next_slot_ms;
    if (slot_ms && slot_ms - crew->steady_ms < timeout_ms) timeout_ms = (int)(slot_ms - crew->steady_ms);
    if (slot_ms && slot_ms <= crew->steady_ms) worker->needs_tending = true;
    worker->is_paused = worker->is_held || !has_room(worker);
    bool reads = !worker->is_stopping && !worker->is_paused && !is_reject_limit_reached(worker);
    note_poll(worker, reads && !worker->is_revoking);
    note_ended_loads(worker);
    size_t bytes = wr_crew_bytes(crew);
    crew->source->spare_bytes = bytes < crew->memory_share ? crew->memory_share - bytes : 0;
    bool served_all = crew->source->ops->poll(crew->source, worker->needs_tending ? 0 : timeout_ms, reads);
    if (served_all && worker->polled_ms >= worker->distrust_until_ms)
        worker->caught_up_ms = worker->polled_wall_ms;
    read_clocks(crew);
    collect_jobs(worker);
    note_ended_loads(worker);
    if (worker->needs_tending || crew->steady_ms - worker->tended_ms >= TEND_EVERY_MS) tend(worker);
}

void wr_worker_stop(wr_worker *worker, int64_t deadline_ms) {
    worker->is_stopping = worker->needs_tending = true;
    worker->stop_deadline_ms = deadline_ms;
    hurry_before(worker, worker->is_revoking && worker->revoke_deadline_ms < deadline_ms
                             ? worker->revoke_deadline_ms
                             : deadline_ms);
    for (size_t i = 0; i < worker->lane_count; i++) worker->lanes[i]->leaving = true;
}

void wr_worker_free(wr_worker *worker) {
    for (size_t i = 0; i < worker->lane_count; i++) wr_lane_destroy(worker->lanes[i]);
    free(worker->lanes);
    if (!worker->touch_is_away) wr_job_destroy(worker->touch_job);
    if (!worker->pacer.is_away) wr_job_destroy(worker->pacer.job);
    wr_arena_free(&worker->crew.context.arena);
    worker->lanes = NULL;
    worker->lane_count = 0;
    worker->touch_job = worker->pacer.job = NULL;
}
