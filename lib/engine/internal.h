/* The engine's threads.
 *
 * A member thread runs one worker on one consumer. A keeper thread starts and ends one pipeline's members,
 * and does what concerns that whole pipeline, so whatever it waits for holds up no other. Writer threads,
 * each with one connection, run the jobs of all. The supervisor waits for no server and no callback: it
 * passes a stop on, and says when the run is over. One lock guards all that they pass each other; no record
 * ever takes it, and nothing blocks under it. */
#ifndef WR_ENGINE_INTERNAL_H
#define WR_ENGINE_INTERNAL_H

#include "engine/relay.h"
#include "engine/turns.h"
#include "engine/worker.h"

#include <pthread.h>
#include <windrow/engine.h>

/* What a member last told the other threads. */
typedef struct wr_report {
    wr_stats stats;
    uint64_t recent_records; /* what the hot keys are shares of */
    bool has_joined, has_ended;
    wr_error first_reject, first_stop;
} wr_report;

typedef struct wr_member {
    wr_pipeline *pipeline;
    pthread_t thread;
    bool has_thread;
    int wake_fd;
    wr_source *source; /* the keeper destroys it */
    wr_worker worker;
    _Atomic int64_t stepped_ms;
    _Atomic bool has_mail; /* jobs have come back, or open windows are wanted */
    int64_t stuck_reported_ms;

    /* Under the lock. */
    wr_job_queue returned;
    wr_report report;
    bool copy_wanted;
    wr_buffer copy; /* each lane's snapshot after its size */
} wr_member;

typedef struct wr_writer {
    wr_engine *engine;
    pthread_t thread;
    pthread_cond_t has_job;
    int cancel_fd;
    wr_store *store;
} wr_writer;

/* A keeper's use of the store. */
typedef struct wr_chore {
    wr_job job; /* first, so that a job without a home is its chore */
    _Atomic bool is_away;
    bool is_untaken; /* the keeper has yet to look at how it went */
    int64_t done_ms;
} wr_chore;

/* A deadline, and an eventfd that is written when it is set. */
typedef struct wr_stop {
    _Atomic int64_t deadline_ms; /* 0 until a stop is asked for */
    int fd;
} wr_stop;

struct wr_pipeline {
    wr_engine *engine;
    wr_config *config;
    wr_processor processor;
    wr_shared shared;
    wr_member *members;
    size_t member_count;
    pthread_t keeper;
    int wake_fd; /* the keeper's */
    wr_stop stop;
    _Atomic size_t member_memory;
    _Atomic int64_t wanted_budget; /* WR_UNCHANGED once the store has it */

    /* The keeper's. */
    wr_progress *progress; /* one for each partition at the start */
    int64_t *first_sequences;
    size_t partition_count;
    int64_t progress_due_ms, maintenance_due_ms, sounding_due_ms, unsettled_ms;
    wr_chore errand, upkeep, budget_visit;
    bool has_more_upkeep;
    uint64_t flushes_at_visit;

    /* Under the lock. */
    wr_pipeline *next;
    bool has_keeper, is_running, is_relaying, has_ended;
    wr_status status;
    wr_error error;
    wr_client flushes, chores;
    wr_ledger ledger; /* for a store that keeps none */
    wr_buffer meters; /* of wr_meter, by partition and then topic */
    wr_alarm_state alarm;
    uint64_t bounded_total, bounded_done;
    bool is_being_read;
};

struct wr_engine {
    wr_config *config;
    wr_alarm_fn on_alarm;
    void *alarm_user;
    pthread_t supervisor;
    wr_writer *writers; /* one for each seat */
    size_t writer_count;
    _Atomic uint64_t store_connections_lost;
    wr_stop stop; /* its eventfd wakes the supervisor for any other reason too */
    int ended_fd; /* stays readable once written */

    pthread_mutex_t lock;
    pthread_cond_t members_changed;
    wr_pipeline *pipelines;
    wr_turns turns;
    wr_relay *relay;
    _Atomic bool has_started;
    bool has_writers, writers_must_end;
    bool runs_until_stopped, supervisor_sleeps;
    wr_status status;
    wr_error error;
};

/* engine.c */
wr_status wr_event_open(int *out, wr_error *error);
void wr_event_close(int event);
/* Only ever brings the deadline forward. Safe in a signal handler. */
void wr_stop_ask(wr_stop *stop, int64_t deadline_ms);
/* With the lock held. False once the steady deadline has passed. */
bool wr_engine_await_members(wr_engine *engine, int64_t deadline_ms);

/* pipeline.c */
void wr_pipeline_stop_by(wr_pipeline *pipeline, int64_t deadline_ms);
/* The first failure stands, and stops this pipeline alone. */
void wr_pipeline_fail(wr_pipeline *pipeline, wr_status status, const char *message);
/* The next four with the lock held. */
void wr_pipeline_note_failure(wr_pipeline *pipeline, wr_status status, const char *message);
void wr_pipeline_launch(wr_pipeline *pipeline);
void wr_pipeline_note_leftovers(wr_pipeline *pipeline); /* at a stop's deadline, they are a failure */
void wr_pipeline_note_end(wr_pipeline *pipeline);
/* Waits for a pipeline that has been stopped, and takes it from its engine. */
void wr_pipeline_free(wr_pipeline *pipeline);

/* shares.c, with the lock held. */
/* Whenever a pipeline starts or ends. */
void wr_engine_divide(wr_engine *engine);
/* Fails if the limit on open files leaves no room for a pipeline that is about to be added. */
wr_status wr_engine_check_files(const wr_engine *engine, const wr_pipeline *added, wr_error *error);

/* writers.c */
wr_status wr_writers_start(wr_engine *engine, wr_error *error);
void wr_writers_end(wr_engine *engine);
void wr_writers_submit(wr_client *client, wr_job *job);
/* Sends the client's jobs home unrun or cut short, and waits until none is left. */
void wr_writers_recall(wr_client *client);
/* With the lock held, every so often while jobs wait. */
void wr_writers_watch(wr_engine *engine);

/* member.c */
wr_status wr_member_start(wr_member *member, wr_error *error);
void wr_member_wake(wr_member *member);

/* open_windows.c, on the member's thread. */
void wr_member_copy_open_windows(wr_member *member, wr_buffer *copy);

/* supervisor.c and keeper.c */
void *wr_supervise(void *engine);
void *wr_keep(void *pipeline);

/* chores.c, on the keeper's thread. */
/* Runs `call` on a writer's store and waits for it, unless the pipeline is stopped first. */
wr_status wr_pipeline_call(wr_pipeline *pipeline, wr_store_call call, wr_error *error);
/* Tells the store the budget's setting, and learns the budget. */
wr_status wr_pipeline_open_budget(wr_pipeline *pipeline, wr_error *error);
void wr_pipeline_do_chores(wr_pipeline *pipeline);
/* Rests until the keeper is woken or stopped, or the time is up. */
void wr_pipeline_rest(wr_pipeline *pipeline, int timeout_ms);

/* outcome.c: when a run is over. */
wr_status wr_pipeline_survey(wr_pipeline *pipeline, wr_error *error);
void wr_pipeline_judge(wr_pipeline *pipeline);

/* stats.c, with the lock held. */
void wr_pipeline_read_stats(const wr_pipeline *pipeline, wr_stats *out);
size_t wr_pipeline_read_meters(const wr_pipeline *pipeline, wr_partition_stats *out, size_t capacity);

/* readiness.c, with the lock held: what follows "the pipeline" in a message, or NULL if it is ready. */
const char *wr_pipeline_hindrance(const wr_pipeline *pipeline);

/* meters.c */
/* On the member's thread, with the lock held. */
void wr_member_update_meters(wr_member *member);
/* On the keeper's. */
void wr_pipeline_watch_backlog(wr_pipeline *pipeline);

static inline wr_meter *wr_meters(const wr_pipeline *pipeline) {
    return (wr_meter *)pipeline->meters.data;
}

static inline size_t wr_meter_count(const wr_pipeline *pipeline) {
    return pipeline->meters.size / sizeof(wr_meter);
}

#endif
