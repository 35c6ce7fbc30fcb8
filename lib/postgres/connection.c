#include "postgres/connection.h"

#include "base/clock.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>

/* The protocol relies on each statement seeing what others committed, whatever the role's default. */
#define BEGIN "BEGIN ISOLATION LEVEL READ COMMITTED"

/* A busy server does not notice that its client has left, so each try would leave a connection behind. */
#define LIMIT_STATEMENTS                                                                                     \
    "SELECT set_config('statement_timeout', '%d', true) WHERE current_setting('statement_timeout') = '0'"

wr_status wr_pg_wait(wr_pg *pg, short events, int64_t until_ms) {
    struct pollfd watched[] = {{.fd = PQsocket(pg->link), .events = events},
                               {.fd = pg->cancel_fd, .events = POLLIN}};
    for (;;) {
        int64_t left_ms = until_ms - wr_steady_ms();
        if (left_ms <= 0) return WR_TIMEOUT;
        int ready = poll(watched, 2, left_ms < INT_MAX ? (int)left_ms : INT_MAX);
        if (ready < 0 && errno != EINTR) return wr_fail(pg->error, WR_RETRY, "cannot wait for Postgres: %m");
        if (ready <= 0) continue;
        return watched[1].revents ? wr_fail(pg->error, WR_RETRY, "the wait for Postgres was cancelled")
                                  : WR_OK;
    }
}

wr_status wr_pg_fail_with_link(wr_pg *pg, wr_status status, const char *what) {
    char line[sizeof pg->error->message];
    size_t size = 0;
    for (const char *at = PQerrorMessage(pg->link); *at && size < sizeof line; at++) {
        if (!isspace((unsigned char)at[0]))
            line[size++] = at[0];
        else if (at[1] && !isspace((unsigned char)at[1]))
            line[size++] = ' ';
    }
    return wr_fail(pg->error, status, "%s: %.*s", what, (int)size, line);
}

static wr_status disconnect(wr_pg *pg, wr_status status) {
    PQfinish(pg->link);
    pg->link = NULL;
    pg->store.connections_lost++;
    return status;
}

static wr_status broken(wr_pg *pg) {
    return disconnect(pg, wr_pg_fail_with_link(pg, WR_RETRY, "lost the connection to Postgres"));
}

/* Also reads while it waits to write, or the two ends could wait for each other. */
static wr_status exchange(wr_pg *pg, short events) {
    wr_status status = wr_pg_wait(pg, events, pg->deadline_ms);
    if (status == WR_TIMEOUT)
        status = wr_fail(pg->error, WR_RETRY, "Postgres did not answer within store_timeout (%lld ms)",
                         (long long)pg->config->store_timeout_ms);
    if (status != WR_OK) return disconnect(pg, status);
    return PQconsumeInput(pg->link) ? WR_OK : broken(pg);
}

static wr_status flush(wr_pg *pg) {
    int unsent;
    while ((unsent = PQflush(pg->link)) > 0) WR_TRY(exchange(pg, POLLIN | POLLOUT));
    return unsent == 0 ? WR_OK : broken(pg);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool passes(const char *sqlstate, const PGresult *result) {
    static const char *const passing[] = {"40", "53", "55P03", "57", "58"};
    for (size_t i = 0; i < sizeof passing / sizeof *passing; i++)
        if (starts_with(sqlstate, passing[i])) return true;
    /* A check that fails with no constraint's name: retention has just dropped the row's partition. */
    return strcmp(sqlstate, "23514") == 0 && !PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME);
}

static wr_status refusal(wr_pg *pg, const PGresult *result) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (!sqlstate || !message) return broken(pg);
    snprintf(pg->sqlstate, sizeof pg->sqlstate, "%s", sqlstate);
    /* A pooler's own errors lack the severity. After 25006, read-only, another host may take writes. */
    if (!severity || strcmp(severity, "ERROR") != 0 || strcmp(sqlstate, "25006") == 0)
        return disconnect(pg, wr_fail(pg->error, WR_RETRY, "must reconnect to Postgres: %s (SQLSTATE %s)",
                                      message, sqlstate));
    return wr_fail(pg->error, passes(sqlstate, result) ? WR_RETRY : WR_FAILED, "Postgres: %s (SQLSTATE %s)",
                   message, sqlstate);
}

/* Reads the results of one thing sent, and keeps the last in `*kept`. */
static wr_status collect(wr_pg *pg, PGresult **kept) {
    wr_status status = WR_OK;
    while (pg->link) {
        while (PQisBusy(pg->link)) WR_TRY(exchange(pg, POLLIN));
        PGresult *result = PQgetResult(pg->link);
        if (!result) break;
        PQclear(*kept);
        *kept = result;
        ExecStatusType kind = PQresultStatus(result);
        if (kind == PGRES_COPY_IN || kind == PGRES_PIPELINE_SYNC) break;
        if (kind == PGRES_FATAL_ERROR || kind == PGRES_BAD_RESPONSE) status = refusal(pg, result);
    }
    return status;
}

static wr_status await_verdict(wr_pg *pg) {
    WR_PG_RESULT result = NULL;
    WR_TRY(flush(pg));
    return collect(pg, &result);
}

wr_status wr_pg_abandon(wr_pg *pg, wr_status status) {
    if (status == WR_OK || !pg->link || PQtransactionStatus(pg->link) == PQTRANS_IDLE) return status;
    wr_error *error = pg->error;
    pg->error = NULL; /* the first failure is the one to tell */
    bool rolled_back = PQsendQuery(pg->link, "ROLLBACK") && await_verdict(pg) == WR_OK;
    pg->error = error;
    return rolled_back || !pg->link ? status : disconnect(pg, status);
}

wr_status wr_pg_script(wr_pg *pg, const char *sql) {
    return PQsendQuery(pg->link, sql) ? wr_pg_abandon(pg, await_verdict(pg)) : broken(pg);
}

static int timeout_ms(const wr_pg *pg) {
    return pg->config->store_timeout_ms < INT_MAX ? (int)pg->config->store_timeout_ms : INT_MAX;
}

wr_status wr_pg_begin(wr_pg *pg) {
    char sql[320];
    snprintf(sql, sizeof sql, BEGIN "; SET LOCAL idle_in_transaction_session_timeout = %d; " LIMIT_STATEMENTS,
             timeout_ms(pg), timeout_ms(pg));
    size_t size = strlen(sql);
    if (pg->store.lock_patience_ms > 0)
        snprintf(sql + size, sizeof sql - size, "; SET LOCAL lock_timeout = %d", pg->store.lock_patience_ms);
    return wr_pg_script(pg, sql);
}

wr_status wr_pg_copy(wr_pg *pg, wr_buffer *part, bool last) {
    if (part->failed) return disconnect(pg, wr_fail_no_memory(pg->error));
    if (PQputCopyData(pg->link, part->data, (int)part->size) != 1) return broken(pg);
    wr_buffer_truncate(part, 0);
    if (!last) return flush(pg);
    return PQputCopyEnd(pg->link, NULL) == 1 ? wr_pg_abandon(pg, await_verdict(pg)) : broken(pg);
}

static bool send_statement(wr_pg *pg, const wr_statement *statement) {
    return PQsendQueryParams(pg->link, statement->sql, statement->count, statement->types, statement->values,
                             statement->lengths, statement->formats, true);
}

static bool send_limit(wr_pg *pg) {
    char sql[sizeof LIMIT_STATEMENTS + sizeof "2147483647"];
    snprintf(sql, sizeof sql, LIMIT_STATEMENTS, timeout_ms(pg));
    return send_statement(pg, &(wr_statement){.sql = sql});
}

/* One round trip. Even without BEGIN, all up to the pipeline's sync is one transaction. */
static wr_status run(wr_pg *pg, const wr_statement *statement, bool commits, PGresult **rows) {
    if (statement->out_of_memory) return wr_fail_no_memory(pg->error);
    bool is_alone = PQtransactionStatus(pg->link) == PQTRANS_IDLE, begins = is_alone && commits;
    bool sent =
        PQenterPipelineMode(pg->link) && (!begins || send_statement(pg, &(wr_statement){.sql = BEGIN})) &&
        (!is_alone || send_limit(pg)) && send_statement(pg, statement) &&
        (!commits || send_statement(pg, &(wr_statement){.sql = "COMMIT"})) && PQpipelineSync(pg->link);
    if (!sent) return broken(pg);
    WR_TRY(flush(pg));

    WR_PG_RESULT ignored = NULL;
    WR_PG_RESULT commit = NULL;
    PGresult **answers[] = {begins ? &ignored : NULL, is_alone ? &ignored : NULL, rows ? rows : &ignored,
                            commits ? &commit : NULL, &ignored};
    wr_status status = WR_OK;
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
        wr_status answered = answers[i] ? collect(pg, answers[i]) : WR_OK;
        if (!pg->link) return answered;
        if (status == WR_OK) status = answered;
    }
    if (!PQexitPipelineMode(pg->link)) return broken(pg);
    if (status == WR_OK && commits && strcmp(PQcmdStatus(commit), "COMMIT") != 0)
        return wr_fail(pg->error, WR_RETRY, "Postgres answered COMMIT with %s", PQcmdStatus(commit));
    return status;
}

wr_status wr_pg_read(wr_pg *pg, const wr_statement *statement, PGresult **rows) {
    return wr_pg_abandon(pg, run(pg, statement, false, rows));
}

wr_status wr_pg_commit(wr_pg *pg, const wr_statement *statement, PGresult **rows) {
    return wr_pg_abandon(pg, run(pg, statement, true, rows));
}

void wr_bind(wr_statement *statement, wr_pg_type type, wr_text bytes) {
    assert(statement->count < WR_PG_MAX_PARAMETERS);
    int at = statement->count++;
    statement->types[at] = type;
    statement->values[at] = bytes.size ? bytes.data : ""; /* a null pointer would mean NULL */
    statement->lengths[at] = (int)bytes.size;
    statement->formats[at] = 1;
}

void wr_bind_text(wr_statement *statement, const char *text) {
    wr_bind(statement, WR_PG_TEXT, wr_str(text));
}

void wr_bind_int8(wr_statement *statement, int64_t value) {
    uint64_t *number = &statement->numbers[statement->count];
    *number = htobe64((uint64_t)value);
    wr_bind(statement, WR_PG_INT8, wr_span(number, sizeof *number));
}

void wr_bind_array(wr_statement *statement, const wr_buffer *array) {
    statement->out_of_memory |= array->failed;
    wr_bind(statement, WR_PG_INFERRED, wr_buffer_text(array));
}

void wr_bind_assignment(wr_statement *statement, const wr_assignment *assignment) {
    wr_bind_text(statement, assignment->pipeline);
    wr_bind_text(statement, assignment->topic);
    wr_bind_int8(statement, assignment->partition);
}

void wr_bind_claim(wr_statement *statement, const wr_claim *claim) {
    wr_bind_assignment(statement, &claim->assignment);
    wr_bind(statement, WR_PG_UUID, wr_span(claim->owner, sizeof claim->owner));
}

int64_t wr_pg_integer(const PGresult *rows, int row, int column) {
    const uint8_t *bytes = (const uint8_t *)PQgetvalue(rows, row, column);
    int size = PQgetlength(rows, row, column);
    uint64_t value = size > 0 && bytes[0] > INT8_MAX ? UINT64_MAX : 0;
    for (int i = 0; i < size; i++) value = value << 8 | bytes[i];
    return (int64_t)value;
}
