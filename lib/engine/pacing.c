/* Keeps a worker's batches within the write budget. It books one slot at a time, for the batch that has
 * waited longest, so a busy partition can use the whole budget and a crash leaves little of it unused. */
#include "engine/worker.h"

#include <math.h>

enum { MOST_STRETCH = 16, FEWEST_BATCHES_AWAY = 2 };
#define EASING 0.9

void wr_worker_note_commit(wr_worker *worker, wr_status status) {
    double *stretch = &worker->pacer.stretch;
    if (status == WR_RETRY) *stretch = fmin(*stretch * 2, MOST_STRETCH);
    if (status == WR_OK) *stretch = fmax(*stretch * EASING, 1);
}

void wr_worker_set_allowance(wr_worker *worker) {
    double rate = (double)worker->crew.shared->write_budget / worker->pacer.stretch;
    worker->crew.allowance = (size_t)ceil(rate / WR_BATCHES_A_SECOND);
}

void wr_worker_take_slot(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    wr_pacer *pacer = &worker->pacer;
    const wr_job *job = pacer->job;
    pacer->is_away = false;
    if (job->status == WR_OK) {
        crew->shared->write_budget = job->pace.rate;
        pacer->backoff = (wr_backoff){0};
    } else {
        wr_crew_note_store_failure(crew, job);
        wr_backoff_fail(&pacer->backoff, crew->steady_ms);
    }
    int64_t past_horizon_ms = job->pace.wait_ms - WR_HORIZON_MS;
    if (past_horizon_ms > 0)
        pacer->backoff.until_ms =
            crew->steady_ms + (past_horizon_ms < WR_HORIZON_MS ? past_horizon_ms : WR_HORIZON_MS);
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        if (lane->slot != WR_SLOT_ASKED) continue;
        lane->slot = job->status == WR_OK && past_horizon_ms <= 0 ? WR_SLOT_BOOKED : WR_SLOT_NONE;
        lane->slot_ms = crew->steady_ms + job->pace.wait_ms;
    }
}

static void ask(wr_worker *worker, wr_lane *lane) {
    wr_pacer *pacer = &worker->pacer;
    lane->slot = WR_SLOT_ASKED;
    pacer->job->claim = lane->claim;
    pacer->job->pace = wr_pace_for(llround((double)lane->batch_rows * pacer->stretch));
    pacer->is_away = true;
    worker->crew.host.submit(worker->crew.host.user, pacer->job);
}

/* A lane that must leave cannot wait for ever. It writes now, and later batches wait the longer. */
static void hurry(wr_lane *lane) {
    if (lane->slot != WR_SLOT_BOOKED) lane->job->unbooked_rows = lane->batch_rows;
    lane->slot = WR_SLOT_BOOKED;
    lane->slot_ms = 0;
    wr_lane_tend(lane);
}

void wr_worker_pace(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    wr_pacer *pacer = &worker->pacer;
    wr_lane *longest = NULL;
    int64_t batches_away = 0;
    bool is_waiting = false;
    pacer->next_slot_ms = 0;
    worker->is_held = false;
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        if (lane->leaving && crew->steady_ms >= pacer->hurry_ms && wr_lane_awaits_slot(lane)) hurry(lane);
        worker->is_held |= lane->is_full && lane->is_reading;
        batches_away += lane->job_is_away && lane->batch_rows > 0;
        if (!wr_lane_awaits_slot(lane) || crew->steady_ms < lane->store_backoff.until_ms) continue;
        is_waiting = true;
        if (lane->slot == WR_SLOT_BOOKED) pacer->next_slot_ms = lane->slot_ms;
        if (!longest || lane->queued_ms < longest->queued_ms) longest = lane;
    }
    if (pacer->waiting_since_ms)
        crew->context.stats.throttled_ms += (uint64_t)(crew->steady_ms - pacer->waiting_since_ms);
    pacer->waiting_since_ms = is_waiting ? crew->steady_ms : 0;

    /* Batches that piled up behind a stalled database would all land at once. */
    bool is_stalled = batches_away >= FEWEST_BATCHES_AWAY && batches_away >= crew->context.config->writers;
    if (longest && !pacer->is_away && !pacer->next_slot_ms && !is_stalled &&
        crew->steady_ms >= pacer->backoff.until_ms)
        ask(worker, longest);
}
