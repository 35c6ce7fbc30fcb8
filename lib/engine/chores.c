/* What a keeper asks of the store. It has no connection of its own, and takes turns at the writers'. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"

#include <poll.h>
#include <sys/eventfd.h>

enum { RETRY_CHANGE_MS = 1000, WHILE_WRITING_MS = 1000 };

void wr_pipeline_rest(wr_pipeline *pipeline, int timeout_ms) {
    struct pollfd events[] = {{.fd = pipeline->wake_fd, .events = POLLIN},
                              {.fd = pipeline->stop.fd, .events = POLLIN}};
    if (poll(events, 2, timeout_ms) > 0) eventfd_read(pipeline->wake_fd, &(eventfd_t){0});
}

static void send_chore(wr_client *client, wr_chore *chore, wr_job job) {
    chore->job = job;
    chore->job.claim.assignment.pipeline = client->pipeline->config->pipeline;
    chore->is_away = chore->is_untaken = true;
    wr_writers_submit(client, &chore->job);
}

/* True once for each time that it comes back. */
static bool take_chore(wr_chore *chore) {
    if (chore->is_away || !chore->is_untaken) return false;
    chore->is_untaken = false;
    chore->done_ms = wr_steady_ms();
    return true;
}

static wr_status await_chore(wr_pipeline *pipeline, wr_chore *chore, wr_error *error) {
    while (!take_chore(chore)) {
        if (pipeline->stop.deadline_ms)
            wr_writers_recall(&pipeline->chores);
        else
            wr_pipeline_rest(pipeline, -1);
    }
    if (chore->job.status != WR_OK) *error = chore->job.error;
    return chore->job.status;
}

wr_status wr_pipeline_call(wr_pipeline *pipeline, wr_store_call call, wr_error *error) {
    send_chore(&pipeline->chores, &pipeline->errand,
               (wr_job){.kind = WR_JOB_CALL, .call = call, .argument = pipeline});
    return await_chore(pipeline, &pipeline->errand, error);
}

static void send_visit(wr_client *client, int64_t setting) {
    wr_pipeline *pipeline = client->pipeline;
    send_chore(
        client, &pipeline->budget_visit,
        (wr_job){.kind = WR_JOB_PACE, .pace = {.setting = setting, .new_rate = pipeline->wanted_budget}});
}

static void learn_budget(wr_pipeline *pipeline) {
    wr_pace pace = pipeline->budget_visit.job.pace;
    pipeline->shared.write_budget = pace.rate;
    atomic_compare_exchange_strong(&pipeline->wanted_budget, &pace.new_rate, WR_UNCHANGED);
}

wr_status wr_pipeline_open_budget(wr_pipeline *pipeline, wr_error *error) {
    send_visit(&pipeline->chores, pipeline->config->write_budget);
    WR_TRY(await_chore(pipeline, &pipeline->budget_visit, error));
    learn_budget(pipeline);
    return WR_OK;
}

static uint64_t count_flushes(wr_pipeline *pipeline) {
    uint64_t flushes = 0;
    pthread_mutex_lock(&pipeline->engine->lock);
    for (size_t i = 0; i < pipeline->member_count; i++) flushes += pipeline->members[i].report.stats.flushes;
    pthread_mutex_unlock(&pipeline->engine->lock);
    return flushes;
}

/* Under a budget each batch hears of a new one. Otherwise only this tells what another process has set,
 * which is urgent while this one writes. */
static void visit_budget(wr_pipeline *pipeline) {
    wr_chore *visit = &pipeline->budget_visit;
    if (take_chore(visit) && visit->job.status == WR_OK) learn_budget(pipeline);
    if (visit->is_untaken) return;
    int64_t rest_ms = pipeline->config->maintenance_interval_ms;
    uint64_t flushes = count_flushes(pipeline);
    bool writes_freely = flushes != pipeline->flushes_at_visit && pipeline->shared.write_budget == 0;
    if (writes_freely && rest_ms > WHILE_WRITING_MS) rest_ms = WHILE_WRITING_MS;
    if (pipeline->wanted_budget != WR_UNCHANGED) rest_ms = visit->job.status == WR_OK ? 0 : RETRY_CHANGE_MS;
    if (wr_steady_ms() - visit->done_ms < rest_ms) return;
    pipeline->flushes_at_visit = flushes;
    send_visit(&pipeline->flushes, WR_UNCHANGED);
}

static wr_status maintain(void *argument, wr_store *store, wr_error *error) {
    wr_pipeline *pipeline = argument;
    return store->ops->maintain(store, pipeline->config, wr_wall_ms(), &pipeline->has_more_upkeep, error);
}

static void keep_up(wr_pipeline *pipeline) {
    wr_chore *upkeep = &pipeline->upkeep;
    if (take_chore(upkeep)) {
        bool went_well = upkeep->job.status == WR_OK;
        if (!went_well)
            wr_log(&pipeline->config->logger, WR_LOG_WARNING, "upkeep failed, and will be tried again: %s",
                   upkeep->job.error.message);
        /* With more to do it rests as long as it worked, so that flushes keep most of the database. */
        pipeline->maintenance_due_ms = upkeep->done_ms + (went_well && pipeline->has_more_upkeep
                                                              ? upkeep->job.elapsed_ms
                                                              : pipeline->config->maintenance_interval_ms);
    }
    if (!upkeep->is_untaken && wr_steady_ms() >= pipeline->maintenance_due_ms)
        send_chore(&pipeline->chores, upkeep,
                   (wr_job){.kind = WR_JOB_CALL, .call = maintain, .argument = pipeline});
}

void wr_pipeline_do_chores(wr_pipeline *pipeline) {
    if (pipeline->stop.deadline_ms) return;
    visit_budget(pipeline);
    keep_up(pipeline);
}
