/* Where checkpoints and rows live. A store is one connection, used by one thread at a time.
 *
 * Each call makes one attempt within the store's deadline, connecting first if it must; the caller
 * owns retries. WR_RETRY means that the outcome may be unknown and that the same call is safe to
 * repeat. WR_FAILED means that repeating is safe too, but is unlikely to help before someone acts. */
#ifndef WR_FLUSH_STORE_H
#define WR_FLUSH_STORE_H

#include "base/config.h"
#include "partition/batch.h"

/* The right to write one partition. `owner` is random, since a counter could repeat after a failover. */
typedef struct wr_claim {
    wr_assignment assignment;
    uint8_t owner[16];
} wr_claim;

typedef struct wr_checkpoint {
    int64_t sequence; /* 0 before the first commit */
    wr_position position;
    wr_buffer snapshot;        /* the caller's to free, even after a failure */
    bool pipeline_has_commits; /* on any of its partitions */
} wr_checkpoint;

/* An idle partition's watermark, and the test of its claim. */
typedef struct wr_touch {
    wr_claim claim;
    int64_t sequence;
    int64_t watermark_ms;
    bool voided; /* out: the checkpoint has another owner or sequence, and was left alone */
} wr_touch;

/* One partition of the pipeline's topics. */
typedef struct wr_progress {
    const char *topic;
    int32_t partition;
    int64_t sequence, next_offset; /* out: 0 and -1 without a checkpoint */
} wr_progress;

typedef struct wr_store wr_store;
struct wr_pace;

typedef struct wr_store_ops {
    /* Before all else, and on any one store: creates or checks the schema, and records the pipeline
     * with its window sizes and retention. */
    wr_status (*prepare)(wr_store *store, const wr_config *pipeline, wr_error *error);

    /* Makes `claim` the owner, creating the checkpoint if there is none. `topic_partitions` lets the
     * store know which checkpoints are still missing. */
    wr_status (*claim)(wr_store *store, const wr_claim *claim, int32_t topic_partitions, wr_checkpoint *out,
                       wr_error *error);

    /* Stores the batch whole, if the checkpoint has this owner and the sequence before the batch's.
     * With this owner and the batch's own sequence an earlier try committed: it succeeds and stores
     * nothing. In any other state it succeeds, stores nothing and sets `*voided`. */
    wr_status (*commit)(wr_store *store, const wr_claim *claim, const wr_batch *batch, bool *voided,
                        wr_error *error);

    /* All of one pipeline. Leaves the sequence as it is, and never lowers a watermark. */
    wr_status (*touch)(wr_store *store, wr_touch *touches, size_t count, wr_error *error);

    wr_status (*progress)(wr_store *store, const char *pipeline, wr_progress *partitions, size_t count,
                          wr_error *error);

    /* A bounded step of upkeep (tables ahead, retention, compaction), safe beside flushes and other
     * processes' upkeep. Sets `*more` when another step would find work. */
    wr_status (*maintain)(wr_store *store, const wr_config *pipeline, int64_t now_ms, bool *more,
                          wr_error *error);

    void (*destroy)(wr_store *store);

    /* After `prepare`: runs the setup, creates or checks the tables, and notes what their columns can
     * hold. NULL in a store without tables. */
    wr_status (*prepare_outputs)(wr_store *store, wr_outputs *outputs, wr_error *error);

    /* After that: records them under the pipeline's name, for an operator. May be NULL. */
    wr_status (*note_outputs)(wr_store *store, const char *pipeline, const wr_outputs *outputs,
                              wr_error *error);

    /* Draws on the pipeline's write budget; see flush/ledger.h. NULL where processes cannot share one. */
    wr_status (*pace)(wr_store *store, const char *pipeline, struct wr_pace *pace, wr_error *error);
} wr_store_ops;

struct wr_store {
    const wr_store_ops *ops;
    uint64_t connections_lost; /* after one, the database may have gone back in time */
    int lock_patience_ms; /* the caller's: how long a flush may wait for a lock; 0 for the store's own limit
                           */
};

#endif
