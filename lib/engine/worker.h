/* One member of a pipeline's consumer group, and its lanes. It has no thread, clock or socket of its
 * own, so the engine, the test driver and the simulator all run this same code. */
#ifndef WR_ENGINE_WORKER_H
#define WR_ENGINE_WORKER_H

#include "engine/backlog.h"
#include "engine/traffic.h"
#include "flush/lane.h"

typedef struct wr_pacer {
    wr_job *job;
    bool is_away;
    wr_backoff backoff;
    double stretch;       /* 1, or how many times slower than the budget while the store pushes back */
    int64_t next_slot_ms; /* 0 unless a batch waits for one that is booked */
    int64_t hurry_ms;     /* when lanes that are leaving stop waiting */
    int64_t waiting_since_ms;
} wr_pacer;

typedef struct wr_worker {
    wr_crew crew;
    wr_lane **lanes;
    size_t lane_count;

    wr_job *touch_job;
    bool touch_is_away;
    wr_backoff touch_backoff;
    int64_t next_probe_ms; /* when stopped lanes next look whether an operator has moved them */
    uint64_t store_connections_lost;

    wr_pacer pacer;
    bool is_held;   /* by a lane that is full */
    bool is_paused; /* by that, or for want of memory */

    bool has_joined, is_revoking;
    int64_t revoke_deadline_ms;
    bool is_stopping;
    int64_t stop_deadline_ms;
    bool left_unstored; /* a stop ran out of time */
    wr_error failure;   /* of the whole source */

    size_t open_bytes_judged; /* when a spill was last considered */
    bool needs_tending;
    int64_t tended_ms;
    int64_t polled_ms, polled_wall_ms;
    int64_t caught_up_ms, distrust_until_ms; /* see note_poll */
    unsigned records_since_clock;
    uint64_t rejects_reported;
    int64_t faded_ms;
    wr_traffic traffic;
} wr_worker;

/* The worker must not move, and all the arguments must outlive it. Fails with WR_NO_MEMORY. */
wr_status wr_worker_init(wr_worker *worker, const wr_config *config, const wr_processor *processor,
                         const wr_host *host, wr_source *source, wr_shared *shared, size_t memory_share);

void wr_worker_set_memory(wr_worker *worker, size_t memory_share);

/* Polls the source, waiting up to `timeout_ms`, then does what is due. */
void wr_worker_step(wr_worker *worker, int timeout_ms);

/* From now on steps only store what is held. */
void wr_worker_stop(wr_worker *worker, int64_t deadline_ms);

static inline bool wr_worker_has_stopped(const wr_worker *worker) {
    return worker->is_stopping && worker->lane_count == 0;
}

/* Lanes that remain are lost. Jobs that are still away become their carrier's to destroy. */
void wr_worker_free(wr_worker *worker);

/* sightings.c */
/* It holds nothing, and has read all there is, so no step is urgent until its source or host has news. */
bool wr_worker_is_idle(const wr_worker *worker);
void wr_worker_stats(wr_worker *worker, wr_stats *out);
wr_sighting wr_worker_sight(const wr_worker *worker, const wr_lane *lane);

/* pacing.c */
void wr_worker_set_allowance(wr_worker *worker);
void wr_worker_pace(wr_worker *worker);
void wr_worker_take_slot(wr_worker *worker);
/* Push-back halves the pace, and each success regains a part. */
void wr_worker_note_commit(wr_worker *worker, wr_status status);

/* touches.c */
void wr_worker_touch_idle_lanes(wr_worker *worker);
void wr_worker_take_touches(wr_worker *worker);

/* budget.c */
bool wr_worker_must_spill(const wr_worker *worker);
void wr_worker_choose_spill(wr_worker *worker);

#endif
