#include "postgres/schema.h"

#include <stdio.h>
#include <windrow/admin.h>

static const struct {
    int64_t version;
    const char *sql;
} migrations[] = {
#include "migrations.inc"
};
enum { MIGRATION_COUNT = sizeof migrations / sizeof *migrations };

#define TAKE_TURN "SELECT pg_advisory_xact_lock(hashtext('windrow.schema'), 0)"

/* CREATE SCHEMA IF NOT EXISTS would need a right on the database even where the schema was made for us. */
static const char first_tables[] =
    "DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'windrow') "
    "THEN CREATE SCHEMA windrow; END IF; END $$;"
    "CREATE TABLE windrow.schema_version AS SELECT 0 AS version;";

int wr_schema_version(void) {
    return (int)migrations[MIGRATION_COUNT - 1].version;
}

static void add_sql(wr_buffer *script, const char *sql) {
    wr_buffer_append(script, sql, strlen(sql));
    wr_buffer_append(script, "\n", 1);
}

wr_status wr_schema_script(char **out, int from) {
    char check[256], end[128];
    snprintf(check, sizeof check,
             "DO $$ BEGIN IF (SELECT max(version) FROM windrow.schema_version) <> %d THEN "
             "RAISE 'this script is for a schema of version %d'; END IF; END $$;\n",
             from, from);
    snprintf(end, sizeof end, "UPDATE windrow.schema_version SET version = %d;\nCOMMIT;",
             wr_schema_version());
    wr_buffer script = {0};
    add_sql(&script, "BEGIN ISOLATION LEVEL READ COMMITTED;\n" TAKE_TURN ";");
    if (from == 0) add_sql(&script, first_tables);
    add_sql(&script, check);
    for (size_t i = 0; i < MIGRATION_COUNT; i++)
        if (migrations[i].version > from) add_sql(&script, migrations[i].sql);
    add_sql(&script, end);
    wr_buffer_append(&script, "", 1);
    *out = script.failed ? NULL : strdup(script.data);
    wr_buffer_free(&script);
    return *out ? WR_OK : WR_NO_MEMORY;
}

wr_status wr_pg_schema_version(wr_pg *pg, int64_t *version) {
    *version = 0;
    WR_PG_RESULT rows = NULL;
    wr_statement find = {
        .sql = "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('windrow', 'schema_version')"};
    WR_TRY(wr_pg_read(pg, &find, &rows));
    if (PQntuples(rows) == 0) return WR_OK;

    WR_TRY(wr_pg_read(pg, &(wr_statement){.sql = "SELECT max(version) FROM windrow.schema_version"}, &rows));
    *version = wr_pg_integer(rows, 0, 0);
    if (*version <= wr_schema_version()) return WR_OK;
    return wr_fail(pg->error, WR_FAILED,
                   "the database's windrow schema has version %lld, newer than this program's %lld: upgrade "
                   "the program",
                   (long long)*version, (long long)wr_schema_version());
}

static wr_status migrate_alone(wr_pg *pg) {
    int64_t version;
    WR_TRY(wr_pg_script(pg, TAKE_TURN));
    WR_TRY(wr_pg_schema_version(pg, &version)); /* again: another process may have been first */
    if (version == wr_schema_version()) return wr_pg_script(pg, "ROLLBACK");

    if (version == 0) WR_TRY(wr_pg_script(pg, first_tables));
    for (size_t i = 0; i < MIGRATION_COUNT; i++)
        if (migrations[i].version > version) WR_TRY(wr_pg_script(pg, migrations[i].sql));
    wr_statement record = {.sql = "UPDATE windrow.schema_version SET version = $1"};
    wr_bind_int8(&record, wr_schema_version());
    return wr_pg_commit(pg, &record, NULL);
}

wr_status wr_pg_migrate(wr_pg *pg) {
    int64_t version;
    WR_TRY(wr_pg_schema_version(pg, &version));
    if (version == wr_schema_version()) return WR_OK;
    WR_TRY(wr_pg_begin(pg));
    return wr_pg_abandon(pg, migrate_alone(pg));
}
