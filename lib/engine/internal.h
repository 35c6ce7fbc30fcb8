/* The engine's threads.
 *
 * A member thread runs one worker on one consumer. Writer threads, each with one connection, run the
 * jobs of all members. The supervisor starts and ends the others, and does what concerns a whole
 * pipeline. One lock guards all that they pass each other; no record ever takes it. */
#ifndef WR_ENGINE_INTERNAL_H
#define WR_ENGINE_INTERNAL_H

#include "engine/worker.h"

#include <pthread.h>
#include <windrow/engine.h>

typedef struct wr_job_queue {
    wr_job *first, *last;
} wr_job_queue;

/* What a member last told the other threads. */
typedef struct wr_report {
    wr_stats stats;
    bool has_joined, has_ended;
    wr_error first_reject, first_stop;
} wr_report;

typedef struct wr_member {
    wr_pipeline *pipeline;
    pthread_t thread;
    bool has_thread;
    int wake_fd;
    wr_source *source;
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
    wr_store *store;
} wr_writer;

struct wr_pipeline {
    wr_engine *engine;
    wr_pipeline *next;
    wr_config *config;
    wr_processor processor;
    wr_shared shared;
    wr_member *members;
    size_t member_count;

    /* The supervisor's. */
    wr_progress *progress; /* one for each partition at the start */
    int64_t *first_sequences;
    size_t partition_count;
    int64_t progress_due_ms, maintenance_due_ms, unsettled_ms;
    bool has_finished;

    /* Under the lock. */
    uint64_t bounded_total, bounded_done;
    bool is_being_read;
};

struct wr_engine {
    wr_config *config;
    wr_pipeline *pipelines;
    pthread_t supervisor;
    bool has_started;
    wr_writer *writers;
    size_t writer_count;
    _Atomic uint64_t store_connections_lost;

    _Atomic int64_t stop_deadline_ms; /* 0 until a stop is asked for */
    int stop_fd, abort_fd, ended_fd;  /* eventfds that stay readable once written */

    pthread_mutex_t lock;
    pthread_cond_t jobs_changed, members_changed;
    wr_job_queue jobs;
    bool writers_must_end;
    wr_status status;
    wr_error error;
};

/* engine.c. The first failure stands, and stops the engine. */
void wr_engine_fail(wr_engine *engine, wr_status status, const char *message);
/* With the lock held. False once the steady deadline has passed. */
bool wr_engine_await_members(wr_engine *engine, int64_t deadline_ms);

/* writers.c */
void wr_job_queue_push(wr_job_queue *queue, wr_job *job);
wr_job *wr_job_queue_pop(wr_job_queue *queue);
wr_status wr_writers_start(wr_engine *engine, wr_error *error);
void wr_writers_end(wr_engine *engine);

/* member.c */
wr_status wr_member_start(wr_member *member, size_t memory_share, wr_error *error);
void wr_member_wake(wr_member *member);

/* open_windows.c, on the member's thread. */
void wr_member_copy_open_windows(wr_member *member, wr_buffer *copy);

/* supervisor.c */
void *wr_supervise(void *engine);

/* outcome.c: when a run is over. */
wr_status wr_pipeline_survey(wr_pipeline *pipeline, wr_store *store, wr_error *error);
void wr_pipeline_judge(wr_pipeline *pipeline, wr_store *store);

#endif
