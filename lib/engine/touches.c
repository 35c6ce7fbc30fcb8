/* Idle lanes store only their watermarks, all in one job, which also tests their claims. */
#include "engine/worker.h"

enum { PROBE_STOPPED_EVERY_MS = 2000 };

static bool holds_claim(const wr_lane *lane) {
    return lane->state != WR_LANE_CLAIMING && lane->state != WR_LANE_VOIDED;
}

void wr_worker_touch_idle_lanes(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    if (worker->touch_is_away || crew->steady_ms < worker->touch_backoff.until_ms) return;
    uint64_t connections_lost = crew->host.store_connections_lost(crew->host.user);
    bool store_may_have_gone_back = connections_lost != worker->store_connections_lost;
    bool probes_stopped = crew->steady_ms >= worker->next_probe_ms;
    worker->store_connections_lost = connections_lost;
    if (probes_stopped) worker->next_probe_ms = crew->steady_ms + PROBE_STOPPED_EVERY_MS;

    wr_buffer *touches = &worker->touch_job->touches;
    wr_buffer_truncate(touches, 0);
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        if (!holds_claim(lane) || lane->leaving) continue;
        lane->wants_touch |= store_may_have_gone_back || (probes_stopped && lane->state == WR_LANE_STOPPED);
        /* A batch on its way tests the claim itself. */
        if (!lane->wants_touch || wr_lane_is_busy(lane) || !wr_buffer_reserve(touches, sizeof(wr_touch)))
            continue;
        const wr_partition *partition = &lane->partition;
        if (partition->unsealed_records == 0 &&
            !wr_windows_have_ended(&partition->windows, partition->position.watermark_ms))
            lane->sealed.watermark_ms = partition->position.watermark_ms;
        wr_touch touch = {lane->claim, lane->sequence, lane->sealed.watermark_ms, false};
        wr_buffer_append(touches, &touch, sizeof touch);
        lane->wants_touch = false;
        lane->touch_place = touches->size / sizeof touch;
    }
    if (touches->size == 0) return;
    worker->touch_is_away = true;
    crew->host.submit(crew->host.user, worker->touch_job);
}

void wr_worker_take_touches(wr_worker *worker) {
    const wr_job *job = worker->touch_job;
    worker->touch_is_away = false;
    if (job->status == WR_OK) {
        worker->touch_backoff = (wr_backoff){0};
    } else {
        wr_crew_note_store_failure(&worker->crew, job);
        wr_backoff_fail(&worker->touch_backoff, worker->crew.steady_ms);
    }
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        if (!lane->touch_place) continue;
        const wr_touch *touch = (const wr_touch *)job->touches.data + lane->touch_place - 1;
        lane->touch_place = 0;
        /* If a batch overtook the touch, the sequence no longer says anything. */
        if (!holds_claim(lane) || lane->sequence != touch->sequence) continue;
        if (job->status != WR_OK)
            lane->wants_touch = true;
        else if (touch->voided)
            wr_lane_void(lane);
    }
}
