#include "devices/database.h"

#include "common/program.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static const char schema[] =
#include "schema.inc"
    ;

static PGresult *fail(database *self, const char *message) {
    snprintf(self->error.message, sizeof self->error.message, "Postgres: %s", message);
    database_close(self);
    return NULL;
}

static bool connect_link(database *self) {
    char seconds[24];
    snprintf(seconds, sizeof seconds, "%lld",
             (long long)wr_config_get_number(self->config, "start_timeout") / 1000 + 1);
    const char *const keywords[] = {"fallback_application_name", "connect_timeout",
                                    "target_session_attrs",      "dbname",
                                    "client_encoding",           NULL};
    const char *const values[] = {
        "windrow-devices", seconds, "read-write", wr_config_get(self->config, "postgres", 0), "UTF8", NULL};
    self->link = PQconnectdbParams(keywords, values, true);
    return PQstatus(self->link) == CONNECTION_OK;
}

/* The last result of what was sent, or the first failure. */
static PGresult *await_rows(database *self) {
    double until_s = steady_seconds() + (double)wr_config_get_number(self->config, "store_timeout") / 1000;
    PGresult *last = NULL;
    for (;;) {
        while (PQisBusy(self->link)) {
            poll(&(struct pollfd){.fd = PQsocket(self->link), .events = POLLIN}, 1, 100);
            bool is_late = steady_seconds() > until_s;
            if (!is_late && PQconsumeInput(self->link)) continue;
            PQclear(last);
            return fail(self, is_late ? "no answer within store_timeout" : PQerrorMessage(self->link));
        }
        PGresult *next = PQgetResult(self->link);
        if (!next) return last;
        PQclear(last);
        last = next;
        if (PQresultStatus(last) != PGRES_FATAL_ERROR) continue;
        const char *message = PQresultErrorField(last, PG_DIAG_MESSAGE_PRIMARY);
        fail(self, message ? message : PQerrorMessage(self->link));
        PQclear(last);
        return NULL;
    }
}

PGresult *database_try(database *self, const char *sql, const char *const *parameters) {
    int count = 0;
    while (parameters && parameters[count]) count++;
    bool sent = (self->link || connect_link(self)) &&
                (count ? PQsendQueryParams(self->link, sql, count, NULL, parameters, NULL, NULL, false)
                       : PQsendQuery(self->link, sql));
    return sent ? await_rows(self) : fail(self, PQerrorMessage(self->link));
}

PGresult *database_ask(database *self, const char *sql, const char *const *parameters) {
    PGresult *rows = database_try(self, sql, parameters);
    if (!rows) die(EXIT_FAILURE, "%s", self->error.message);
    return rows;
}

database database_open(const wr_config *config, schema_need need) {
    database self = {.config = config};
    check(wr_config_check_postgres(config, &self.error), &self.error);
    PGresult *missing = database_ask(&self,
                                     "BEGIN ISOLATION LEVEL READ COMMITTED;"
                                     "SELECT pg_advisory_xact_lock(hashtext('devices.apps'));"
                                     "SELECT WHERE to_regclass('devices.apps') IS NULL",
                                     NULL);
    if (PQntuples(missing) > 0 && need == SCHEMA_MUST_EXIST)
        die(EXIT_FAILURE, "no app was ever added to this database");
    if (PQntuples(missing) > 0) PQclear(database_ask(&self, schema, NULL));
    PQclear(missing);
    PQclear(database_ask(&self, "COMMIT", NULL));
    return self;
}

void database_close(database *self) {
    PQfinish(self->link);
    self->link = NULL;
}
