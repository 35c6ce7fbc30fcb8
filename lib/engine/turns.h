/* Whose job gets a free connection. No threads and no clock: writers.c brings both.
 *
 * Of those who wait, the one that has had the least time goes first. Those that have proved slow or
 * failing share a few connections by kind, so that some are always left for the rest. */
#ifndef WR_ENGINE_TURNS_H
#define WR_ENGINE_TURNS_H

#include "flush/job.h"

enum {
    /* Beyond `writers`, which the slow may fill: two for other trouble, and one for the quick. */
    WR_SPARE_SEATS = 3,
    WR_SLOW_JOB_MS = 250,
    WR_EVICT_AFTER_MS = 500,
    WR_HUNG_JOB_MS = 5000,
};

typedef struct wr_job_queue {
    wr_job *first, *last;
} wr_job_queue;

void wr_job_queue_push(wr_job_queue *queue, wr_job *job);
wr_job *wr_job_queue_pop(wr_job_queue *queue);

typedef enum wr_standing { WR_QUICK, WR_SLOW, WR_FAILING, WR_HUNG, WR_SLOW_UPKEEP, WR_STANDINGS } wr_standing;

/* One pipeline's flushes, or its upkeep. */
typedef struct wr_client {
    struct wr_client *next; /* of those with jobs waiting */
    struct wr_pipeline *pipeline;
    bool is_upkeep;
    wr_job_queue jobs;
    size_t seated;
    int64_t used_ms;
    wr_standing standing;
    wr_job_kind blamed_kind;
    bool has_just_failed;
} wr_client;

/* A connection, and the job that has it. */
typedef struct wr_seat {
    wr_client *client; /* NULL while it is free */
    wr_job *job;
    int64_t since_ms;
    wr_standing came_as;
    bool is_evicted;
} wr_seat;

typedef struct wr_turns {
    wr_seat *seats; /* `writers` + WR_SPARE_SEATS */
    size_t writers;
    bool is_shared; /* by several pipelines. One alone needs no protection from itself */
    wr_client *waiting;
    int64_t used_ms; /* of the client served last */
} wr_turns;

static inline size_t wr_turns_seat_count(const wr_turns *turns) {
    return turns->writers + WR_SPARE_SEATS;
}

void wr_turns_add(wr_turns *turns, wr_client *client, wr_job *job);
/* Takes back all the client's jobs that wait. */
wr_job_queue wr_turns_withdraw(wr_turns *turns, wr_client *client);
/* Gives the first free seat to the job whose turn it is. NULL if there is no such seat or job. */
wr_seat *wr_turns_seat_next(wr_turns *turns, int64_t now_ms);
/* Frees the seat, and judges its client by the job's status and time. */
void wr_turns_leave(wr_seat *seat, int64_t now_ms);
/* When a client waits only because others have proved worse than they seemed, and so hold more seats than
 * their kind may: a seat whose job must end. Call it until it gives NULL. */
wr_seat *wr_turns_evict(wr_turns *turns, int64_t now_ms);

#endif
