/* A lane is one assigned partition on its way from the source to the store: its claim, its reading
 * and its one batch in flight. No I/O and no clock: both come through the crew. */
#ifndef WR_FLUSH_LANE_H
#define WR_FLUSH_LANE_H

#include "flush/holding.h"
#include "flush/job.h"
#include "flush/shared.h"
#include "flush/source.h"

/* What a worker needs from the world besides its source. */
typedef struct wr_host {
    void *user;
    int64_t (*wall_ms)(void *user);
    int64_t (*steady_us)(void *user);
    bool (*random)(void *user, void *bytes, size_t size);
    void (*submit)(void *user, wr_job *job);
    wr_job *(*collect)(void *user); /* a job that has been run, or NULL */
    uint64_t (*store_connections_lost)(void *user);
} wr_host;

/* What the lanes of one worker share. */
typedef struct wr_crew {
    wr_context context;
    wr_host host;
    wr_source *source;
    wr_shared *shared;
    int64_t steady_ms;
    size_t memory_share;
    size_t allowance; /* the rows of one batch under the write budget; 0 without one */
    size_t sealed_bytes, stored_series_bytes;
    int64_t store_quiet_until_ms; /* one line about an outage serves all lanes */
    wr_error first_stop;          /* why the first lane stopped */
} wr_crew;

typedef enum wr_lane_state {
    WR_LANE_CLAIMING,
    WR_LANE_RESTORING,
    WR_LANE_RUNNING,
    WR_LANE_FINISHED, /* at the end of a bounded run */
    WR_LANE_STOPPED,  /* by an error that needs an operator; what it had read is still stored */
    WR_LANE_VOIDED,   /* its claim is void: it holds nothing, and waits to be revoked */
} wr_lane_state;

typedef struct wr_backoff {
    int64_t until_ms;
    int failures;
} wr_backoff;

/* A batch's place in the write budget. */
typedef enum wr_booking { WR_SLOT_NONE, WR_SLOT_ASKED, WR_SLOT_BOOKED } wr_booking;

typedef struct wr_lane {
    wr_partition partition;
    wr_crew *crew;
    wr_feed *feed;
    wr_goal *goal;
    wr_lane_state state;
    bool has_state; /* `assigned` succeeded, so `revoked` or `lost` is owed */
    bool leaving;

    bool is_reading, is_verified, at_end;
    bool last_record_is_gone; /* retention took it, so there is none to verify */
    wr_backoff processor_backoff;
    wr_holding holding;

    wr_claim claim;
    int64_t sequence;   /* of the latest batch sealed */
    wr_position sealed; /* likewise, or as claimed */
    int64_t dirty_since_ms;
    bool wants_spill, wants_touch;
    size_t touch_place; /* from 1, in the worker's touch job */

    wr_job *job;
    bool job_is_away, job_is_due; /* due: to be sent, or sent again */
    size_t sealed_bytes, stored_series_bytes;
    wr_backoff store_backoff;
    int64_t first_sent_ms; /* of a job that has yet to succeed, else 0 */

    bool is_full;                     /* it holds all that one batch may take */
    size_t ended_rows, staged_before; /* see wr_lane_note_fill */
    size_t batch_rows;
    wr_booking slot;
    int64_t queued_ms, slot_ms;

    /* For the statistics, by the wall clock. */
    int64_t assigned_ms, last_record_ms, last_flush_ms;
    int64_t stored_offset;
    uint64_t sealed_records, recent_records;
} wr_lane;

static inline size_t wr_crew_bytes(const wr_crew *crew) {
    return crew->context.open_bytes + crew->sealed_bytes + crew->stored_series_bytes;
}

static inline bool wr_lane_is_busy(const wr_lane *lane) {
    return lane->job_is_away || lane->job_is_due;
}

static inline bool wr_lane_awaits_slot(const wr_lane *lane) {
    return lane->job_is_due && lane->crew->allowance > 0 && lane->batch_rows > 0 &&
           (lane->slot != WR_SLOT_BOOKED || lane->crew->steady_ms < lane->slot_ms);
}

void wr_backoff_fail(wr_backoff *backoff, int64_t steady_ms);
void wr_crew_note_store_failure(wr_crew *crew, const wr_job *job);

/* lane.c: its life. Creation gives NULL when out of memory. */
wr_lane *wr_lane_create(wr_crew *crew, wr_feed *feed, wr_goal *goal);
void wr_lane_tend(wr_lane *lane);
void wr_lane_take_job(wr_lane *lane);
/* Its store has been failing, or hanging, for longer than a mishap would take. */
bool wr_lane_is_blocked(const wr_lane *lane);
void wr_lane_void(wr_lane *lane);
void wr_lane_stop(wr_lane *lane, const char *format, ...) WR_PRINTF(2, 3);
/* Waits and tries again after a passing failure; stops the lane after any other. */
void wr_lane_fail(wr_lane *lane, wr_status status);
/* For a state that cannot be saved: the lane falls back to its last batch, and stores no more. */
void wr_lane_abandon_state(wr_lane *lane);
/* A job that is away stays with the worker, to be destroyed when it returns. */
void wr_lane_destroy(wr_lane *lane);

/* reading.c: the source's events, and verifying the log. */
void wr_lane_start_reading(wr_lane *lane);
void wr_lane_stop_reading(wr_lane *lane);
void wr_lane_read(wr_lane *lane, const wr_record *record);
void wr_lane_reach_end(wr_lane *lane, int64_t next_offset);
void wr_lane_out_of_range(wr_lane *lane, int64_t low, int64_t high);
void wr_lane_interrupt(wr_lane *lane);

/* schedule.c: when to seal. */
void wr_lane_seal_if_due(wr_lane *lane);
/* After a record: brings `is_full` up to date, and returns it. */
bool wr_lane_note_fill(wr_lane *lane);
/* Nothing is left that the lane could still store. */
bool wr_lane_is_drained(const wr_lane *lane);
/* Records were read that no batch holds yet. */
bool wr_lane_is_dirty(const wr_lane *lane);

#endif
