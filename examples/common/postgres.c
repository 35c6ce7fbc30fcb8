#include "common/postgres.h"

#include "common/program.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_BINARY_PARAMETERS = 16 };

void postgres_close(postgres *self) {
    PQfinish(self->link);
    self->link = NULL;
}

static bool fail(postgres *self, const char *message, const char *hint) {
    explain(&self->error, "Postgres: %s%s%s", message, hint ? ". " : "", hint ? hint : "");
    postgres_close(self);
    return false;
}

static void ignore_notice(void *, const char *message) {
    (void)message;
}

static bool connect_link(postgres *self) {
    check(wr_config_check_postgres(self->config, &self->error), &self->error);
    char seconds[24];
    snprintf(seconds, sizeof seconds, "%lld",
             (long long)wr_config_get_number(self->config, "start_timeout") / 1000 + 1);
    const char *const keywords[] = {"fallback_application_name", "connect_timeout",
                                    "target_session_attrs",      "dbname",
                                    "client_encoding",           NULL};
    const char *const values[] = {program_invocation_short_name,
                                  seconds,
                                  self->only_reads ? "" : "read-write",
                                  wr_config_get(self->config, "postgres", 0),
                                  "UTF8",
                                  NULL};
    self->link = need_memory(PQconnectdbParams(keywords, values, true));
    PQsetNoticeProcessor(self->link, ignore_notice, NULL);
    return PQstatus(self->link) == CONNECTION_OK && PQsetnonblocking(self->link, true) == 0;
}

static bool send_statement(postgres *self, const char *sql, const char *const *parameters, const int *sizes) {
    int count = 0, is_binary[MAX_BINARY_PARAMETERS];
    while (parameters && parameters[count]) count++;
    assert(!sizes || count <= MAX_BINARY_PARAMETERS);
    for (int i = 0; sizes && i < count; i++) is_binary[i] = sizes[i] > 0;
    self->sqlstate[0] = '\0';
    bool sent = (self->link || connect_link(self)) &&
                (count ? PQsendQueryParams(self->link, sql, count, NULL, parameters, sizes,
                                           sizes ? is_binary : NULL, sizes != NULL)
                       : PQsendQuery(self->link, sql));
    return sent || fail(self, PQerrorMessage(self->link), NULL);
}

/* NULL after the last result, and after a failure, which leaves no link. */
static PGresult *next_result(postgres *self) {
    for (double until_s = 0; PQisBusy(self->link);) {
        if (until_s == 0)
            until_s = steady_seconds() + (double)wr_config_get_number(self->config, "store_timeout") / 1000;
        short events = PQflush(self->link) > 0 ? POLLIN | POLLOUT : POLLIN;
        poll(&(struct pollfd){.fd = PQsocket(self->link), .events = events}, 1, 100);
        bool is_late = steady_seconds() > until_s;
        if (!is_late && PQconsumeInput(self->link)) continue;
        fail(self, is_late ? "no answer within the setting store_timeout" : PQerrorMessage(self->link), NULL);
        return NULL;
    }
    PGresult *result = PQgetResult(self->link);
    if (!result || PQresultStatus(result) != PGRES_FATAL_ERROR) return result;
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    snprintf(self->sqlstate, sizeof self->sqlstate, "%s", sqlstate ? sqlstate : "");
    fail(self, message ? message : PQerrorMessage(self->link),
         PQresultErrorField(result, PG_DIAG_MESSAGE_HINT));
    PQclear(result);
    return NULL;
}

PGresult *postgres_try_binary(postgres *self, const char *sql, const char *const *parameters,
                              const int *sizes) {
    if (!send_statement(self, sql, parameters, sizes)) return NULL;
    PGresult *last = NULL;
    for (PGresult *next; (next = next_result(self)); last = next) PQclear(last);
    if (self->link) return last;
    PQclear(last);
    return NULL;
}

PGresult *postgres_try(postgres *self, const char *sql, const char *const *parameters) {
    return postgres_try_binary(self, sql, parameters, NULL);
}

PGresult *postgres_ask(postgres *self, const char *sql, const char *const *parameters) {
    PGresult *rows = postgres_try(self, sql, parameters);
    if (!rows) die(EXIT_FAILURE, "%s", self->error.message);
    return rows;
}

void postgres_run(postgres *self, const char *sql, const char *const *parameters) {
    PQclear(postgres_ask(self, sql, parameters));
}

char *postgres_value(postgres *self, const char *sql, const char *const *parameters) {
    SCOPED_ROWS rows = postgres_ask(self, sql, parameters);
    return PQntuples(rows) == 0 || PQgetisnull(rows, 0, 0) ? NULL
                                                           : need_memory(strdup(PQgetvalue(rows, 0, 0)));
}

uint64_t postgres_each(postgres *self, const char *sql, const char *const *parameters,
                       void (*visit)(void *user, const PGresult *row), void *user) {
    uint64_t count = 0;
    if (send_statement(self, sql, parameters, NULL)) PQsetSingleRowMode(self->link);
    for (PGresult *row; self->link && (row = next_result(self)); PQclear(row)) {
        if (PQntuples(row) == 0) continue;
        visit(user, row);
        count++;
    }
    if (!self->link) die(EXIT_FAILURE, "%s", self->error.message);
    return count;
}
