#include "flush/job.h"

#include "base/error.h"

#include <stdlib.h>

/* The batch is stored either way, so a failure here only forgives its rows. */
static void book_late(wr_job *job, wr_store *store) {
    wr_pace pace = wr_pace_for((int64_t)job->unbooked_rows);
    pace.is_written = true;
    if (pace.rows > 0 && store->ops->pace)
        store->ops->pace(store, job->claim.assignment.pipeline, &pace, &job->error);
    job->unbooked_rows = 0;
}

static wr_status commit(wr_job *job, wr_store *store) {
    if (wr_sealed_order(&job->sealed, &job->stored_series) != WR_OK) return wr_fail_no_memory(&job->error);
    WR_TRY(store->ops->commit(store, &job->claim, &job->sealed.batch, &job->voided, &job->error));
    wr_stored_series_learn(&job->stored_series, &job->sealed.batch);
    wr_sealed_free(&job->sealed); /* here, so that the worker need not */
    book_late(job, store);
    return WR_OK;
}

void wr_job_run(wr_job *job, wr_store *store) {
    job->voided = false;
    switch (job->kind) {
    case WR_JOB_CLAIM:
        wr_buffer_free(&job->checkpoint.snapshot);
        job->status =
            store->ops->claim(store, &job->claim, job->topic_partitions, &job->checkpoint, &job->error);
        break;
    case WR_JOB_COMMIT:
        job->status = commit(job, store);
        break;
    case WR_JOB_TOUCH:
        job->status = store->ops->touch(store, (wr_touch *)job->touches.data,
                                        job->touches.size / sizeof(wr_touch), &job->error);
        break;
    case WR_JOB_PACE:
        job->status = store->ops->pace(store, job->claim.assignment.pipeline, &job->pace, &job->error);
        break;
    case WR_JOB_CALL:
        job->status = job->call(job->argument, store, &job->error);
        break;
    }
}

void wr_job_destroy(wr_job *job) {
    if (!job) return;
    wr_buffer_free(&job->checkpoint.snapshot);
    wr_sealed_free(&job->sealed);
    wr_stored_series_free(&job->stored_series);
    wr_buffer_free(&job->touches);
    free(job);
}
