/* The bridge's tables in Postgres: its notes, the day's ids and the dead letters. Each call connects if it
 * must, and fails with WR_RETRY when Postgres refuses or does not answer in time. */
#ifndef SIDEKIQ_NOTEBOOK_H
#define SIDEKIQ_NOTEBOOK_H

#include "common/postgres.h"
#include "sidekiq/job.h"

typedef struct notebook {
    postgres database;
    const char *pipeline;
    PGresult *result;  /* the last statement's */
    int64_t ids_known; /* the number of the last row of ids read or written */
} notebook;

/* What schema.sql leaves out is INT64_MAX here. */
typedef struct queue_note {
    char queue[MAX_QUEUE_BYTES + 1];
    int64_t queued, scheduled, due_ms;
    uint8_t due_jid[JID_BYTES];
} queue_note;

/* Of the jobs below `next_offset`, only those that `queues` names were still in Redis. */
typedef struct note {
    int64_t next_offset; /* -1 without a note */
    queue_note *queues;  /* in strcmp order */
    size_t queue_count;
} note;

/* Creates the tables if they are missing. */
wr_status notebook_prepare(notebook *book, wr_error *error);
void notebook_close(notebook *book);

/* Frees what `out` held. */
wr_status notebook_read_note(notebook *book, const wr_assignment *partition, note *out, wr_error *error);
/* Does nothing if the stored note reaches further, as it does while lost jobs are being pushed again. */
wr_status notebook_write_note(notebook *book, const wr_assignment *partition, const char *next_offset,
                              const char *queues_json, wr_error *error);

/* Takes in what has been added since this process last read or wrote. */
wr_status notebook_read_ids(notebook *book, id_table *table, wr_error *error);
/* Adds nothing if there is something to read first, since another process may have chosen the same ids. */
wr_status notebook_add_ids(notebook *book, wr_text ids, bool *added, wr_error *error);
wr_status notebook_expire_ids(notebook *book, wr_error *error);

/* Those from `first_offset` on. Safe to repeat. */
wr_status notebook_keep_letters(notebook *book, const wr_store_swap *swap, int64_t first_offset,
                                wr_error *error);

#endif
