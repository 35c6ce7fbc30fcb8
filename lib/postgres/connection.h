/* One libpq connection whose every wait has a deadline. It keeps no state on the server between
 * transactions, so it works through a pooler. After a failure it is outside any transaction, or closed. */
#ifndef WR_POSTGRES_CONNECTION_H
#define WR_POSTGRES_CONNECTION_H

#include "base/error.h"
#include "flush/store.h"
#include "postgres/wire.h"

#include <libpq-fe.h>

typedef struct wr_pg {
    wr_store store; /* first, so that a store is its connection */
    const wr_config *config;
    int cancel_fd;
    PGconn *link; /* NULL while closed */
    int64_t deadline_ms;
    wr_error *error;  /* of the store call under way */
    char sqlstate[6]; /* of the last statement that the server refused in that call */
} wr_pg;

static inline wr_pg *wr_pg_of(wr_store *store) {
    return (wr_pg *)store;
}

/* Starts a store call: sets its deadline and where its failure is told, and connects if need be. */
wr_status wr_pg_enter(wr_pg *pg, wr_error *error);

/* After a step that made progress, so that no batch is too large ever to be stored. */
void wr_pg_renew_deadline(wr_pg *pg);

/* Refuses a connection string that libpq cannot read, without quoting it. */
wr_status wr_pg_check_conninfo(const char *conninfo, wr_error *error);

/* Waits for the socket. Fails with WR_TIMEOUT at `until_ms`, and with WR_RETRY once cancelled. */
wr_status wr_pg_wait(wr_pg *pg, short events, int64_t until_ms);

/* Fails with `what` and libpq's last message, on one line. */
wr_status wr_pg_fail_with_link(wr_pg *pg, wr_status status, const char *what);

static inline void wr_pg_clear(PGresult **result) {
    PQclear(*result);
}
#define WR_PG_RESULT __attribute__((cleanup(wr_pg_clear))) PGresult *
#define WR_SCOPED_BUFFER __attribute__((cleanup(wr_buffer_free))) wr_buffer

enum { WR_PG_MAX_PARAMETERS = 16 };

/* A statement and its binary parameters, which it borrows. */
typedef struct wr_statement {
    const char *sql;
    int count;
    Oid types[WR_PG_MAX_PARAMETERS];
    const char *values[WR_PG_MAX_PARAMETERS];
    int lengths[WR_PG_MAX_PARAMETERS], formats[WR_PG_MAX_PARAMETERS];
    uint64_t numbers[WR_PG_MAX_PARAMETERS];
    bool out_of_memory;
} wr_statement;

void wr_bind(wr_statement *statement, wr_pg_type type, wr_text bytes);
void wr_bind_text(wr_statement *statement, const char *text);
void wr_bind_int8(wr_statement *statement, int64_t value);
void wr_bind_array(wr_statement *statement, const wr_buffer *array);
/* Pipeline, topic and partition; a claim adds its owner. */
void wr_bind_assignment(wr_statement *statement, const wr_assignment *assignment);
void wr_bind_claim(wr_statement *statement, const wr_claim *claim);

/* In the next three, `rows` may be NULL; otherwise the caller clears it, even after a failure. */
wr_status wr_pg_read(wr_pg *pg, const wr_statement *statement, PGresult **rows);

/* Sends the statement and COMMIT at once, in the open transaction or else a new one. Its rows must be
 * few: the server sends them while it holds the locks. */
wr_status wr_pg_commit(wr_pg *pg, const wr_statement *statement, PGresult **rows);

/* Any number of statements without parameters. The last may start a COPY. */
wr_status wr_pg_script(wr_pg *pg, const char *sql);

/* Opens a transaction that the server ends if this process goes silent in it, or a statement outlasts our
 * wait for it. */
wr_status wr_pg_begin(wr_pg *pg);

/* Sends a part of a COPY and empties the buffer. After the `last`, awaits the verdict. */
wr_status wr_pg_copy(wr_pg *pg, wr_buffer *part, bool last);

/* Ends the open transaction, if any, and passes `status` on. */
wr_status wr_pg_abandon(wr_pg *pg, wr_status status);

/* A boolean or an integer of any width. */
int64_t wr_pg_integer(const PGresult *rows, int row, int column);

#endif
