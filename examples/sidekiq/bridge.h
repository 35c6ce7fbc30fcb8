/* The store: jobs and checkpoints in Redis, and in Postgres what must outlive Redis. */
#ifndef SIDEKIQ_BRIDGE_H
#define SIDEKIQ_BRIDGE_H

#include "sidekiq/notebook.h"
#include "sidekiq/redis.h"

#include <pthread.h>

/* What becomes of one job of a batch. */
typedef enum fate {
    FATE_SKIP,     /* a repeat, pushed already, or worked off before Redis was lost */
    FATE_PUSH,     /* to its queue, or to the schedule if its time is still to come */
    FATE_SCHEDULE, /* lost from the schedule: it goes back there even if overdue, and so keeps its order */
} fate;

/* A partition that this process has claimed at some time. */
typedef struct lane {
    struct lane *next;
    wr_assignment partition;
    char *key;                  /* of its hash in Redis */
    char stamp[WR_STAMP_BYTES]; /* the last that this process stored */
    note note;                  /* as of the claim */
    char *last_noted;
    bytes fates;                      /* one for each job of the batch that is on its way, */
    char fates_stamp[WR_STAMP_BYTES]; /* which has this stamp */
    bool was_refused;
} lane;

typedef struct bridge {
    pthread_mutex_t lock; /* the engine's threads take turns with all of it */
    redis redis;
    notebook notebook;
    int64_t max_memory, max_queue_length; /* as set */
    int64_t memory_limit;                 /* as Redis last worked it out; 0 before that */
    bool from_oldest;

    id_table ids;
    lane *lanes;
    command command;
    bytes scratch;
    double refused_s; /* when Redis last had no room; 0 once it has had room for a while */
    double expire_ids_at_s;
} bridge;

static inline void copy_stamp(char to[WR_STAMP_BYTES], const char *stamp) {
    memcpy(to, stamp, strlen(stamp) + 1);
}

/* bridge.c */
wr_store_driver bridge_driver(bridge *self);
wr_status bridge_take_notes(bridge *self, wr_error *error);
void bridge_free(bridge *self);

/* fates.c: fills the lane's `fates`. Jobs below `pushed` are in Redis already. */
wr_status decide_fates(bridge *self, lane *from, const wr_store_batch *batch, int64_t pushed,
                       wr_error *error);

/* push.c: a wr_store_driver's `swap`. */
wr_status push(bridge *self, lane *from, const wr_store_swap *swap, bool *swapped, wr_error *error);

#endif
