/* Keys from Postgres. A connection lasts for one query, so a restart or a failover needs no handling. */
#include "common/postgres.h"
#include "common/program.h"
#include "common/text.h"
#include "ingest/key_sources.h"

#include <inttypes.h>

static bool read_rows(key_table *table, const PGresult *rows) {
    if (PQnfields(rows) != 2)
        return explain(&table->problem, "it must give two columns: the API key and the app id");
    for (int row = 0; row < PQntuples(rows); row++)
        key_table_add(table, wr_str(PQgetvalue(rows, row, 0)), wr_str(PQgetvalue(rows, row, 1)), "row",
                      (size_t)row + 1);
    key_table_finish(table, "row");
    return true;
}

bool read_key_query(key_table *table, const wr_config *config) {
    /* Without a timeout of its own, the server would keep each query that waits for a lock. */
    SCOPED_TEXT sql = text_format("SET LOCAL statement_timeout = %" PRId64 "; %s",
                                  wr_config_get_number(config, "store_timeout"),
                                  wr_config_get(config, "ingest.keys_query", 0));
    postgres database = {.config = config, .only_reads = true};
    SCOPED_ROWS rows = postgres_try(&database, sql, NULL);
    postgres_close(&database);
    if (rows) return read_rows(table, rows);
    /* The message of a data exception quotes the value, which may be a key. */
    if (strncmp(database.sqlstate, "22", 2) == 0)
        return explain(&table->problem, "a data exception (%s)", database.sqlstate);
    return explain(&table->problem, "%s", database.error.message);
}
