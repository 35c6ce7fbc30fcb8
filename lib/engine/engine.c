/* The engine's public calls. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "engine/checks.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { WAIT_STEP_MS = 50, STOP_SLACK_MS = 100 };

static int open_event(void) {
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

static void close_event(int event) {
    if (event >= 0) close(event);
}

static wr_status fail_no_event(wr_error *error) {
    return wr_fail(error, WR_FAILED, "cannot open an eventfd: %m");
}

wr_status wr_engine_create(wr_engine **out, const wr_config *config, wr_error *error) {
    *out = NULL;
    wr_engine *engine = malloc(sizeof *engine);
    if (!engine) return wr_fail_no_memory(error);
    *engine = (wr_engine){
        .stop_fd = open_event(),
        .abort_fd = open_event(),
        .ended_fd = open_event(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .jobs_changed = PTHREAD_COND_INITIALIZER,
        .members_changed = PTHREAD_COND_INITIALIZER,
    };
    wr_status status =
        engine->stop_fd < 0 || engine->abort_fd < 0 || engine->ended_fd < 0 ? fail_no_event(error) : WR_OK;
    if (status == WR_OK && wr_config_copy(&engine->config, config) != WR_OK)
        status = wr_fail_no_memory(error);
    if (status == WR_OK)
        *out = engine;
    else
        wr_engine_destroy(engine);
    return status;
}

static void destroy_jobs(wr_job_queue *queue) {
    for (wr_job *job; (job = wr_job_queue_pop(queue));) wr_job_destroy(job);
}

static void destroy_pipeline(wr_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->member_count; i++) {
        wr_member *member = &pipeline->members[i];
        if (member->has_thread) pthread_join(member->thread, NULL);
        destroy_jobs(&member->returned);
        wr_buffer_free(&member->copy);
        close_event(member->wake_fd);
    }
    free(pipeline->members);
    free(pipeline->progress);
    free(pipeline->first_sequences);
    free(pipeline->shared.goals);
    wr_config_destroy(pipeline->config);
    free(pipeline);
}

static wr_status check_new_pipeline(const wr_engine *engine, const wr_config *config, wr_error *error) {
    if (engine->has_started) return wr_fail(error, WR_MISUSE, "pipelines are added before the engine starts");
    const char *missing = !config->pipeline       ? "pipeline"
                          : !config->brokers      ? "brokers"
                          : !config->topics.count ? "topic"
                                                  : NULL;
    if (missing) return wr_fail(error, WR_MISUSE, "the setting '%s' is required", missing);
    for (const wr_pipeline *other = engine->pipelines; other; other = other->next)
        if (strcmp(other->config->pipeline, config->pipeline) == 0)
            return wr_fail(error, WR_MISUSE, "the engine has a pipeline '%s' already", config->pipeline);
    return WR_OK;
}

static wr_status fill_pipeline(wr_pipeline *pipeline, const wr_config *config, wr_error *error) {
    pipeline->members = calloc((size_t)config->threads, sizeof *pipeline->members);
    if (!pipeline->members || wr_config_copy(&pipeline->config, config) != WR_OK)
        return wr_fail_no_memory(error);
    pipeline->config->logger = pipeline->engine->config->logger;
    while (pipeline->member_count < (size_t)config->threads) {
        wr_member *member = &pipeline->members[pipeline->member_count++];
        member->pipeline = pipeline;
        if ((member->wake_fd = open_event()) < 0) return fail_no_event(error);
    }
    return WR_OK;
}

wr_status wr_pipeline_create(wr_pipeline **out, wr_engine *engine, const wr_config *config,
                             const wr_processor *processor, wr_error *error) {
    WR_TRY(check_new_pipeline(engine, config, error));
    WR_TRY(wr_check_pipeline(config, processor, error));
    wr_pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline) return wr_fail_no_memory(error);
    *pipeline = (wr_pipeline){.engine = engine, .next = engine->pipelines, .processor = *processor};
    wr_status status = fill_pipeline(pipeline, config, error);
    if (status != WR_OK) {
        destroy_pipeline(pipeline);
        return status;
    }
    engine->pipelines = pipeline;
    if (out) *out = pipeline;
    return WR_OK;
}

wr_status wr_engine_start(wr_engine *engine, wr_error *error) {
    if (engine->has_started) return wr_fail(error, WR_MISUSE, "an engine starts only once");
    if (!engine->pipelines) return wr_fail(error, WR_MISUSE, "the engine has no pipeline");
    engine->has_started = wr_thread_start(&engine->supervisor, wr_supervise, engine);
    return engine->has_started ? WR_OK : wr_fail(error, WR_FAILED, "cannot start a thread");
}

void wr_engine_stop(wr_engine *engine, int timeout_ms) {
    int saved_errno = errno;
    int64_t deadline_ms = wr_steady_ms() + (timeout_ms > 0 ? timeout_ms : 0), earlier = 0;
    while (!atomic_compare_exchange_weak(&engine->stop_deadline_ms, &earlier, deadline_ms) &&
           (earlier == 0 || earlier > deadline_ms))
        continue;
    eventfd_write(engine->stop_fd, 1);
    errno = saved_errno;
}

void wr_engine_fail(wr_engine *engine, wr_status status, const char *message) {
    pthread_mutex_lock(&engine->lock);
    if (engine->status == WR_OK) engine->status = wr_fail(&engine->error, status, "%s", message);
    pthread_mutex_unlock(&engine->lock);
    if (!engine->stop_deadline_ms) wr_engine_stop(engine, (int)engine->config->stop_timeout_ms);
}

bool wr_engine_await_members(wr_engine *engine, int64_t deadline_ms) {
    struct timespec until = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    if (wr_steady_ms() >= deadline_ms) return false;
    pthread_cond_clockwait(&engine->members_changed, &engine->lock, CLOCK_MONOTONIC, &until);
    return true;
}

/* Past a stop's deadline. A worker that has ended, or never began, holds nothing. */
static void give_up_waiting(wr_engine *engine) {
    bool is_stuck = false;
    pthread_mutex_lock(&engine->lock);
    for (const wr_pipeline *pipeline = engine->pipelines; pipeline; pipeline = pipeline->next)
        for (size_t i = 0; i < pipeline->member_count; i++)
            is_stuck |= pipeline->members[i].has_thread && !pipeline->members[i].report.has_ended;
    pthread_mutex_unlock(&engine->lock);
    if (is_stuck)
        wr_engine_fail(engine, WR_FAILED,
                       "a worker was still busy at the stop's deadline; nothing is lost: the next run reads "
                       "its records again");
}

wr_status wr_engine_wait(wr_engine *engine, int timeout_ms, wr_error *error) {
    if (!engine->has_started) return wr_fail(error, WR_MISUSE, "the engine has not been started");
    int64_t until_ms = timeout_ms < 0 ? INT64_MAX : wr_steady_ms() + timeout_ms;
    for (;;) {
        int64_t left_ms = until_ms - wr_steady_ms();
        int step_ms = left_ms < 0 ? 0 : left_ms < WAIT_STEP_MS ? (int)left_ms : WAIT_STEP_MS;
        if (poll(&(struct pollfd){.fd = engine->ended_fd, .events = POLLIN}, 1, step_ms) > 0) break;
        int64_t now_ms = wr_steady_ms(), deadline_ms = engine->stop_deadline_ms;
        if (deadline_ms && now_ms >= deadline_ms + STOP_SLACK_MS) {
            give_up_waiting(engine);
            break;
        }
        if (now_ms >= until_ms) return wr_fail(error, WR_TIMEOUT, "the engine is still running");
    }
    pthread_mutex_lock(&engine->lock);
    wr_status status = engine->status;
    if (status != WR_OK && error) *error = engine->error;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

void wr_engine_destroy(wr_engine *engine) {
    if (!engine) return;
    if (engine->has_started) {
        wr_engine_stop(engine, (int)engine->config->stop_timeout_ms);
        pthread_join(engine->supervisor, NULL);
    }
    destroy_jobs(&engine->jobs);
    for (wr_pipeline *pipeline = engine->pipelines, *next; pipeline; pipeline = next) {
        next = pipeline->next;
        destroy_pipeline(pipeline);
    }
    close_event(engine->stop_fd);
    close_event(engine->abort_fd);
    close_event(engine->ended_fd);
    wr_config_destroy(engine->config);
    free(engine);
}

void wr_pipeline_stats(wr_pipeline *pipeline, wr_stats *out) {
    pthread_mutex_lock(&pipeline->engine->lock);
    *out = (wr_stats){.bounded_total = pipeline->bounded_total, .bounded_done = pipeline->bounded_done};
    for (size_t i = 0; i < pipeline->member_count; i++) {
        const wr_stats *part = &pipeline->members[i].report.stats;
#define ADD(name) out->name += part->name;
        WR_STATS_TOTALS(ADD)
        WR_STATS_LEVELS(ADD)
        if (part->longest_seal_us > out->longest_seal_us) out->longest_seal_us = part->longest_seal_us;
        if (part->overflow_updates) memcpy(out->overflow_key, part->overflow_key, sizeof out->overflow_key);
    }
    pthread_mutex_unlock(&pipeline->engine->lock);
}
