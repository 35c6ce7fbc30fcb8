/* A worker's thread, and the real world behind its host. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "kafka/source.h"

#include <sys/eventfd.h>
#include <sys/random.h>

enum { STEP_MS = 50, IDLE_STEP_MS = 400, REPORT_EVERY_MS = 50, LONGEST_LEAVE_MS = 2000 };

static int64_t wall_ms(void *) {
    return wr_wall_ms();
}

static int64_t steady_us(void *) {
    return wr_clock_us(CLOCK_MONOTONIC);
}

static bool random_bytes(void *, void *bytes, size_t size) {
    return getentropy(bytes, size) == 0;
}

static wr_engine *engine_of(const wr_member *member) {
    return member->pipeline->engine;
}

static void submit(void *user, wr_job *job) {
    wr_member *member = user;
    job->home = member;
    wr_writers_submit(&member->pipeline->flushes, job);
}

static wr_job *collect(void *user) {
    wr_member *member = user;
    if (!member->has_mail) return NULL;
    pthread_mutex_lock(&engine_of(member)->lock);
    wr_job *job = wr_job_queue_pop(&member->returned);
    member->has_mail = member->returned.first || member->copy_wanted;
    pthread_mutex_unlock(&engine_of(member)->lock);
    return job;
}

static uint64_t store_connections_lost(void *user) {
    return engine_of(user)->store_connections_lost;
}

void wr_member_wake(wr_member *member) {
    member->has_mail = true;
    eventfd_write(member->wake_fd, 1);
}

static void wake(void *member) {
    wr_member_wake(member);
}

static void report(wr_member *member, bool has_ended) {
    wr_engine *engine = engine_of(member);
    wr_worker *worker = &member->worker;
    wr_report news = {.recent_records = worker->traffic.weight,
                      .has_joined = worker->has_joined,
                      .has_ended = has_ended,
                      .first_reject = worker->crew.context.first_reject,
                      .first_stop = worker->crew.first_stop};
    wr_worker_stats(worker, &news.stats);
    pthread_mutex_lock(&engine->lock);
    member->report = news;
    wr_member_update_meters(member);
    if (has_ended) pthread_cond_broadcast(&engine->members_changed);
    pthread_mutex_unlock(&engine->lock);
}

static void copy_if_wanted(wr_member *member) {
    wr_engine *engine = engine_of(member);
    pthread_mutex_lock(&engine->lock);
    bool is_wanted = member->copy_wanted;
    pthread_mutex_unlock(&engine->lock);
    if (!is_wanted) return;
    wr_buffer copy = {0};
    wr_member_copy_open_windows(member, &copy);
    pthread_mutex_lock(&engine->lock);
    wr_buffer_free(&member->copy);
    member->copy = copy;
    member->copy_wanted = false;
    pthread_cond_broadcast(&engine->members_changed);
    pthread_mutex_unlock(&engine->lock);
}

static void *work(void *argument) {
    wr_member *member = argument;
    wr_pipeline *pipeline = member->pipeline;
    wr_worker *worker = &member->worker;
    pthread_setname_np(pthread_self(), "wr-worker");
    int64_t reported_ms = 0, deadline_ms = 0;
    /* A long rest must not pass for a stuck callback. */
    bool may_rest = pipeline->engine->config->stuck_after_ms > INT64_C(4) * IDLE_STEP_MS, rests = false;
    while (!wr_worker_has_stopped(worker)) {
        wr_worker_set_memory(worker, pipeline->member_memory);
        wr_worker_step(worker, rests ? IDLE_STEP_MS : STEP_MS);
        int64_t now_ms = worker->crew.steady_ms;
        member->stepped_ms = now_ms;
        if (worker->failure.message[0]) wr_pipeline_fail(pipeline, WR_FAILED, worker->failure.message);
        if (pipeline->stop.deadline_ms != deadline_ms) {
            deadline_ms = pipeline->stop.deadline_ms;
            /* The last tenth is for leaving the group. */
            wr_worker_stop(worker, deadline_ms - (deadline_ms - now_ms) / 10);
        }
        if (member->has_mail) copy_if_wanted(member);
        rests = may_rest && wr_worker_is_idle(worker);
        if (rests || now_ms - reported_ms >= REPORT_EVERY_MS) report(member, false), reported_ms = now_ms;
    }
    if (worker->left_unstored)
        wr_pipeline_fail(
            pipeline, WR_FAILED,
            "not everything was stored before the stop's deadline; nothing is lost: the next run "
            "reads those records again");
    int64_t leave_by_ms = wr_steady_ms() + LONGEST_LEAVE_MS;
    wr_kafka_source_leave(member->source,
                          leave_by_ms < deadline_ms - STEP_MS ? leave_by_ms : deadline_ms - STEP_MS);
    report(member, true);
    wr_worker_free(worker);
    return NULL;
}

wr_status wr_member_start(wr_member *member, wr_error *error) {
    wr_pipeline *pipeline = member->pipeline;
    wr_host host = {member, wall_ms, steady_us, random_bytes, submit, collect, store_connections_lost};
    WR_TRY(wr_kafka_source_open(&member->source, pipeline->config, member->wake_fd, error));
    member->stepped_ms = wr_steady_ms();
    wr_status status = wr_worker_init(&member->worker, pipeline->config, &pipeline->processor, &host,
                                      member->source, &pipeline->shared, pipeline->member_memory);
    member->worker.crew.context.wake = wake;
    member->worker.crew.context.wake_user = member;
    pthread_mutex_lock(&pipeline->engine->lock);
    member->has_thread = status == WR_OK && pthread_create(&member->thread, NULL, work, member) == 0;
    pthread_mutex_unlock(&pipeline->engine->lock);
    if (member->has_thread) return WR_OK;
    wr_worker_free(&member->worker);
    wr_kafka_source_destroy(member->source);
    return wr_fail(error, WR_NO_MEMORY, "cannot start a worker thread: out of memory");
}
