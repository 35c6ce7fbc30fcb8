/* windrow-admin migrate. */
#include "admin/admin.h"

static const char *only_print, *from_text;

static char *script_from(int version) {
    char *script;
    check(wr_schema_script(&script, version), NULL);
    return script;
}

static void migrate(postgres *database) {
    /* The engines' own lock, so that one that starts now cannot migrate between the look and the script. */
    postgres_run(
        database,
        "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('windrow.schema'), 0)",
        NULL);
    int version = read_schema_version(database);
    if (version == wr_schema_version()) {
        printf("The schema is up to date, at version %d.\n", version);
        return;
    }
    SCOPED_TEXT script = script_from(version);
    postgres_run(database, script, NULL);
    if (version == 0)
        printf("Created the schema windrow, at version %d.\n", wr_schema_version());
    else
        printf("Upgraded the schema from version %d to %d. Repeat any grants, for what is new.\n", version,
               wr_schema_version());
}

static int run(wr_config *config, char **operands) {
    (void)operands;
    bool has_database = wr_config_get(config, "postgres", 0);
    if (from_text && !only_print) die(EXIT_USAGE, "--from goes with --print");
    if (!has_database && !only_print)
        die(EXIT_USAGE, "--postgres CONNINFO or --print is required; see --help");
    allow_long_statements(config);
    postgres database = {.config = config};
    if (only_print) {
        int version = from_text      ? (int)read_number("--from", from_text, 0, wr_schema_version())
                      : has_database ? read_schema_version(&database)
                                     : 0;
        SCOPED_TEXT script = script_from(version);
        fputs(script, stdout);
    } else {
        migrate(&database);
    }
    postgres_close(&database);
    return EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_POSTGRES_OPTION(false),
    {"print", NULL, "only print the SQL: what the database lacks, or without --postgres all",
     .value = &only_print},
    {"from", "VERSION", "with --print: upgrade from this version, and do not connect", .value = &from_text},
    {0},
};

const program_command migrate_command = {
    .name = "migrate",
    .about = {"migrate [--postgres CONNINFO] [--print] [OPTION]...",
              "Creates or upgrades the schema, or prints the SQL that does.", options},
    .run = run,
};
