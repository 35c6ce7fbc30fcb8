#include "admin/admin.h"

#include <strings.h>
#include <unistd.h>

int read_schema_version(postgres *database) {
    SCOPED_TEXT exists = postgres_value(
        database, "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('windrow', 'schema_version')",
        NULL);
    if (!exists) return 0;
    SCOPED_TEXT text =
        postgres_value(database, "SELECT coalesce(max(version), 0) FROM windrow.schema_version", NULL);
    int version = (int)strtol(text, NULL, 10);
    if (version > wr_schema_version())
        die(EXIT_FAILURE, "the schema has version %d, newer than this program's %d: upgrade the program",
            version, wr_schema_version());
    return version;
}

const char *named_pipeline(const wr_config *config) {
    const char *pipeline = wr_config_get(config, "pipeline", 0);
    return pipeline ? pipeline : "";
}

static void require_pipeline(postgres *database, const char *pipeline) {
    /* A process that wakes after its pipeline was dropped may leave a window or a series. */
    SCOPED_TEXT others = postgres_value(
        database,
        "SELECT coalesce(string_agg(DISTINCT pipeline, ', '), 'none') FROM windrow.window_sizes "
        "HAVING bool_or(pipeline = $1) IS NOT TRUE AND NOT EXISTS (SELECT FROM windrow.windows WHERE "
        "pipeline = $1)",
        PARAMETERS(pipeline));
    if (others)
        die(EXIT_FAILURE, "this database has no pipeline '%s'; it has: %s", pipeline,
            printable(wr_str(others)));
}

postgres open_database(const wr_config *config) {
    postgres database = {.config = config};
    int version = read_schema_version(&database);
    if (version == 0)
        die(EXIT_FAILURE, "the database '%s' has no windrow schema: no pipeline has run in it",
            PQdb(database.link));
    if (version < wr_schema_version())
        die(EXIT_FAILURE, "the schema has version %d, and this program needs %d: run windrow-admin migrate",
            version, wr_schema_version());
    if (*named_pipeline(config)) require_pipeline(&database, named_pipeline(config));
    return database;
}

void allow_long_statements(wr_config *config) {
    wr_config *defaults = create_config();
    if (wr_config_get_number(config, "store_timeout") == wr_config_get_number(defaults, "store_timeout"))
        check(wr_config_set(config, "store_timeout", "1h", NULL), NULL);
    wr_config_destroy(defaults);
}

/* The server finishes a statement whose client has gone, so the COMMIT is sent only after its answer. If this
 * process freezes in between, the server soon takes the locks back. */
char *change_pipeline(postgres *database, const char *function, const char *pipeline, const char *argument) {
    postgres_run(
        database,
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'", NULL);
    SCOPED_TEXT sql = text_format("SELECT windrow.%s($1%s)", function, argument ? ", $2" : "");
    char *answer = postgres_value(database, sql, PARAMETERS(pipeline, argument));
    postgres_run(database, "COMMIT", NULL);
    return answer;
}

void print_replay_effects(postgres *database, const char *pipeline) {
    SCOPED_ROWS effects = postgres_ask(
        database,
        "SELECT CASE kind"
        "  WHEN 'table' THEN format('upsert and delete their keyed rows in %s again; %s', name,"
        "    coalesce('these columns would count twice: ' || added_columns, 'none of its columns adds up'))"
        "  WHEN 'topic' THEN format('send their outbox messages to the topic %s again', name)"
        "  ELSE 'run the processor''s transaction hook again, with whatever it writes or sends' END "
        "FROM (SELECT kind, name, added_columns FROM windrow.outputs WHERE pipeline = $1"
        "      UNION SELECT 'topic', destination COLLATE \"default\", NULL FROM windrow.outbox WHERE "
        "pipeline = $1)"
        "     AS outputs ORDER BY kind, name",
        PARAMETERS(pipeline));
    if (PQntuples(effects) == 0)
        puts("A replay would repeat no keyed rows and no outbox messages: this pipeline has written none.");
    else
        puts("A replay of records would:");
    for (int row = 0; row < PQntuples(effects); row++) print_line("  ", wr_str(PQgetvalue(effects, row, 0)));
}

void confirm(const char *yes) {
    fflush(stdout);
    if (yes) return;
    if (!isatty(STDIN_FILENO)) die(EXIT_FAILURE, "nothing was changed; add --yes to go ahead");
    fputs("Go ahead? [y/N] ", stderr);
    char answer[16] = "";
    if (fgets(answer, sizeof answer, stdin)) answer[strcspn(answer, " \r\n")] = '\0';
    if (strcasecmp(answer, "y") != 0 && strcasecmp(answer, "yes") != 0)
        die(EXIT_FAILURE, "nothing was changed");
}
