/* windrow-admin prune. */
#include "admin/admin.h"

static const char *confirmed;

static int run(wr_config *config, char **operands) {
    (void)operands;
    allow_long_statements(config);
    postgres database = open_database(config);
    const char *pipeline = named_pipeline(config);
    SCOPED_TEXT unused = postgres_value(
        &database, "SELECT nullif(count(*), 0) FROM windrow.unused_series($1)", PARAMETERS(pipeline));
    if (unused) {
        printf("This removes %s series that have no rows left. No query's answer changes, and nothing is "
               "repeated.\n"
               "If the pipeline is running, it waits meanwhile, and then goes on from its checkpoints.\n",
               unused);
        confirm(confirmed);
        SCOPED_TEXT pruned = change_pipeline(&database, "prune_series", pipeline, NULL);
        printf("Removed %s series.\n", pruned);
    } else {
        puts("Every series has rows, so nothing was changed.");
    }
    postgres_close(&database);
    return EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    PIPELINE_OPTION("the pipeline", true),
    YES_OPTION(&confirmed),
    {0},
};

const program_command prune_command = {
    .name = "prune",
    .about = {"prune --postgres CONNINFO --pipeline NAME [OPTION]...",
              "Removes the series whose rows have all expired.", options},
    .run = run,
};
