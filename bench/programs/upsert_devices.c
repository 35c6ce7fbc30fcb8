/* The usual way to keep a device registry: a prepared statement for each event, pipelined. It is spared
 * Kafka and JSON, since it reads the statement's parameters from standard input, parted by tabs.
 *
 *   bench-upsert-devices CONNINFO STATEMENT EVENTS_A_COMMIT
 */
#include "support.h"

#include <libpq-fe.h>

enum { PARAMETERS = 4, MOST_IN_FLIGHT = 1000 };

static void await_commit(PGconn *link) {
    for (ExecStatusType status = PGRES_TUPLES_OK; status != PGRES_PIPELINE_SYNC;) {
        PGresult *result = PQgetResult(link);
        if (!result && PQstatus(link) == CONNECTION_OK) continue; /* between two statements */
        status = PQresultStatus(result);
        if (status == PGRES_FATAL_ERROR) errx(1, "%s", PQerrorMessage(link));
        PQclear(result);
    }
}

static void send_event(PGconn *link, char *line) {
    const char *values[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++) {
        values[i] = strsep(&line, "\t\n");
        if (values[i] && strcmp(values[i], "\\N") == 0) values[i] = NULL;
    }
    if (!PQsendQueryPrepared(link, "", PARAMETERS, values, NULL, NULL, 0))
        errx(1, "%s", PQerrorMessage(link));
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "expected CONNINFO STATEMENT EVENTS_A_COMMIT");
    int64_t events_a_commit = whole_number(argv[3]);
    PGconn *link = PQconnectdb(argv[1]);
    PGresult *prepared = PQprepare(link, "", argv[2], 0, NULL);
    if (PQresultStatus(prepared) != PGRES_COMMAND_OK || !PQenterPipelineMode(link))
        errx(1, "%s", PQerrorMessage(link));
    PQclear(prepared);

    double began = monotonic_seconds();
    int64_t events = 0, awaited_commits = 0;
    char line[4096];
    for (bool more = true; more;) {
        more = fgets(line, sizeof line, stdin);
        if (more) send_event(link, line);
        if (more && ++events % events_a_commit != 0) continue;
        if (!PQpipelineSync(link)) errx(1, "%s", PQerrorMessage(link));
        awaited_commits++;
        for (; awaited_commits > (more ? MOST_IN_FLIGHT / events_a_commit : 0); awaited_commits--)
            await_commit(link);
    }
    report("upserts", "events a second", (double)events / (monotonic_seconds() - began));
    PQfinish(link);
    return 0;
}
