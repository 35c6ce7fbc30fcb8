/* One attempt at the store, handed from a worker to a writer and back. While a job is away, the
 * worker touches none of it. */
#ifndef WR_FLUSH_JOB_H
#define WR_FLUSH_JOB_H

#include "flush/ledger.h"
#include "flush/store.h"
#include "partition/order.h"

typedef enum wr_job_kind { WR_JOB_CLAIM, WR_JOB_COMMIT, WR_JOB_TOUCH, WR_JOB_PACE, WR_JOB_CALL } wr_job_kind;

typedef wr_status (*wr_store_call)(void *argument, wr_store *store, wr_error *error);

typedef struct wr_job {
    wr_job_kind kind;
    wr_claim claim;
    int32_t topic_partitions;
    wr_checkpoint checkpoint;
    wr_sealed sealed;
    wr_stored_series stored_series;
    wr_buffer touches; /* of wr_touch */
    wr_pace pace;
    size_t unbooked_rows; /* of a batch that could not wait for the write budget */
    wr_store_call call;
    void *argument;

    wr_status status;
    bool voided;
    wr_error error;

    /* For whoever carries it. */
    struct wr_job *next;
    void *home;
    int64_t elapsed_ms;
} wr_job;

void wr_job_run(wr_job *job, wr_store *store);
void wr_job_destroy(wr_job *job);

#endif
