/* What an operator needs when the log no longer fits a checkpoint. `store` comes from
 * wr_postgres_store_create, and need not be prepared. */
#ifndef WR_POSTGRES_RESUME_H
#define WR_POSTGRES_RESUME_H

#include "postgres/store.h"

typedef struct wr_listed_checkpoint {
    const char *topic; /* lent for the call */
    int32_t partition;
    int64_t sequence;
    wr_position position;
} wr_listed_checkpoint;

typedef void (*wr_listed_checkpoint_fn)(void *user, const wr_listed_checkpoint *checkpoint);

/* Visits the pipeline's checkpoints by topic and partition: none, if the database has no schema. */
wr_status wr_postgres_list_checkpoints(wr_store *store, const char *pipeline, wr_listed_checkpoint_fn visit,
                                       void *user, wr_error *error);

/* If the checkpoint still has `sequence`, makes it go on from `next_offset`, voids its claim and records
 * the gap with its `reason`; rows and snapshot stay. Otherwise changes nothing and clears `*moved`. */
wr_status wr_postgres_move_checkpoint(wr_store *store, const wr_assignment *partition, int64_t sequence,
                                      int64_t next_offset, const char *reason, bool *moved, wr_error *error);

#endif
