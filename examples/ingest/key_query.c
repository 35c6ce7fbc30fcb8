/* Keys from Postgres. A connection lasts for one query, so a restart or a failover needs no handling. */
#include "common/program.h"
#include "ingest/key_sources.h"

#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static bool await_result(PGconn *connection, double deadline_s) {
    while (PQisBusy(connection)) {
        int left_ms = (int)((deadline_s - steady_seconds()) * 1000);
        if (left_ms <= 0) return false;
        poll(&(struct pollfd){.fd = PQsocket(connection), .events = POLLIN}, 1, left_ms);
        if (!PQconsumeInput(connection)) break;
    }
    return true;
}

static bool read_rows(key_table *table, const PGresult *result) {
    if (PQresultStatus(result) != PGRES_TUPLES_OK || PQnfields(result) != 2) {
        const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        if (PQresultStatus(result) != PGRES_FATAL_ERROR)
            return explain(&table->problem, "it must give two columns: the API key and the app id");
        if (!state) return explain(&table->problem, "the connection was lost");
        /* The message of a data exception quotes the value, which may be a key. */
        if (strncmp(state, "22", 2) == 0) return explain(&table->problem, "a data exception (%s)", state);
        return explain(&table->problem, "%s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    }
    for (int row = 0; row < PQntuples(result); row++)
        key_table_add(table, wr_str(PQgetvalue(result, row, 0)), wr_str(PQgetvalue(result, row, 1)), "row",
                      (size_t)row + 1);
    key_table_finish(table, "row");
    return true;
}

static bool run_query(key_table *table, PGconn *connection, const char *query, int timeout_s) {
    /* Without a timeout of its own, the server would keep each query that waits for a lock. */
    char *statements;
    if (asprintf(&statements, "set local statement_timeout = '%ds'; %s", timeout_s, query) < 0)
        need_memory(NULL);
    bool is_sent = PQstatus(connection) == CONNECTION_OK && PQsendQuery(connection, statements);
    free(statements);
    if (!is_sent) return explain(&table->problem, "%s", PQerrorMessage(connection));

    double deadline_s = steady_seconds() + timeout_s;
    PGresult *last = NULL;
    bool in_time;
    for (PGresult *next; (in_time = await_result(connection, deadline_s)) && (next = PQgetResult(connection));
         last = next)
        PQclear(last);
    bool is_whole =
        in_time ? read_rows(table, last)
                : explain(&table->problem, "Postgres did not answer within %d s (start_timeout)", timeout_s);
    PQclear(last);
    return is_whole;
}

bool read_key_query(key_table *table, const wr_config *config) {
    const char *address = wr_config_get(config, "postgres", 0);
    /* libpq's own complaint could quote the password. */
    PQconninfoOption *parsed = PQconninfoParse(address ? address : "", NULL);
    if (!parsed) return explain(&table->problem, "--postgres is not a libpq connection string or URI");
    PQconninfoFree(parsed);

    int timeout_s = (int)((wr_config_get_number(config, "start_timeout") + 999) / 1000);
    char timeout[16];
    snprintf(timeout, sizeof timeout, "%d", timeout_s);
    const char *names[] = {"connect_timeout", "fallback_application_name", "dbname", NULL};
    const char *values[] = {timeout, "windrow-ingest", address, NULL};
    PGconn *connection = PQconnectdbParams(names, values, true);
    bool is_whole = run_query(table, connection, wr_config_get(config, "ingest.keys_query", 0), timeout_s);
    PQfinish(connection);
    return is_whole;
}
