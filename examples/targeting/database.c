#include "targeting/database.h"

#include "common/postgres.h"
#include "common/program.h"
#include "common/text.h"
#include "embedded.h"

#include <inttypes.h>
#include <stdlib.h>

[[noreturn]] static void fail(const database *to) {
    die(EXIT_FAILURE, "Postgres: %s", PQerrorMessage(to->connection));
}

static PGresult *checked(const database *to, PGresult *result) {
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK && status != PGRES_COPY_IN) fail(to);
    return result;
}

static void end_copy(database *to) {
    if (!to->copying) return;
    to->copying = false;
    if (PQputCopyEnd(to->connection, NULL) != 1) fail(to);
    for (PGresult *result; (result = PQgetResult(to->connection));) PQclear(checked(to, result));
}

static PGresult *run(database *to, const char *sql) {
    end_copy(to);
    return checked(to, PQexec(to->connection, sql));
}

database database_begin(const wr_config *config) {
    postgres server = {.config = config};
    postgres_run(&server, "BEGIN ISOLATION LEVEL READ COMMITTED", NULL);
    /* From here on there is no deadline: a load takes as long as its files, and may wait for another. */
    database to = {.connection = server.link, .times = json_object()};
    if (PQsetnonblocking(to.connection, false) != 0) fail(&to);
    PQclear(run(&to, SCHEMA_SQL));
    return to;
}

static void put(const database *to, const char *bytes, size_t size) {
    if (PQputCopyData(to->connection, bytes, (int)size) != 1) fail(to);
}

/* One CSV field. libpq buffers the pieces. */
static void put_quoted(const database *to, wr_text text) {
    char piece[4096] = "\"";
    size_t size = 1;
    for (const char *at = text.data; at < text.data + text.size; at++) {
        if (*at == '"') piece[size++] = '"';
        piece[size++] = *at;
        if (size < sizeof piece - 4) continue;
        put(to, piece, size);
        size = 0;
    }
    piece[size++] = '"';
    piece[size++] = ',';
    put(to, piece, size);
}

void database_stage(database *to, kind what, const char *id, wr_text body, place where) {
    if (!to->copying)
        PQclear(run(to, "COPY staged (id, file, body, kind, line, \"column\") FROM STDIN (FORMAT csv)"));
    to->copying = true;
    put_quoted(to, wr_str(id));
    put_quoted(to, wr_str(where.file));
    if (body.data) put_quoted(to, body);
    static const char *const nouns[] = {[CONTENTS] = "content", [PAGES] = "page", [USERS] = "user"};
    char rest[64];
    put(to, rest,
        (size_t)snprintf(rest, sizeof rest, "%s%s,%" PRIu64 ",%" PRIu64 "\n", body.data ? "" : ",",
                         nouns[what], where.line, where.column));
}

int64_t database_read_time(database *to, const char *spelling, place where) {
    const json_t *known = json_object_get(to->times, spelling);
    if (known) return json_integer_value(known);
    if (text_matches(spelling, "(^|[ ,])[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]"))
        refuse(where, "\"%s\" could have its day or its month first; write it like 2027-03-01", spelling);
    end_copy(to);
    /* Postgres reads GMT+2 as POSIX does, west of Greenwich. People mean east. */
    PGresult *result =
        PQexecParams(to->connection,
                     "SELECT floor(extract(epoch FROM regexp_replace($1, "
                     "'(?<!/)(utc|gmt) *(?=[-+])| *[(].*[)]$', ' ', 'gi')::timestamptz) * 1000)"
                     "::bigint",
                     1, NULL, &spelling, NULL, NULL, 0);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!text_matches(spelling, "[0-9]{4}") || (state && strncmp(state, "22", 2) == 0))
        refuse(where, "\"%s\" is not a date; write it like 2027-03-01T09:00:00+01:00", spelling);
    int64_t time_ms = strtoll(PQgetvalue(checked(to, result), 0, 0), NULL, 10);
    PQclear(result);
    json_object_set_new(to->times, spelling, json_integer(time_ms));
    return time_ms;
}

void database_commit(database *to) {
    PGresult *mistake = run(to, MISTAKES_SQL);
    if (PQntuples(mistake) > 0) {
        place where = {PQgetvalue(mistake, 0, 0), strtoull(PQgetvalue(mistake, 0, 1), NULL, 10),
                       strtoull(PQgetvalue(mistake, 0, 2), NULL, 10)};
        refuse(where, "%s", PQgetvalue(mistake, 0, 3));
    }
    PQclear(mistake);
    PQclear(run(to, MERGE_SQL));
    PQclear(run(to, "COMMIT"));
    PQfinish(to->connection);
    json_decref(to->times);
}
