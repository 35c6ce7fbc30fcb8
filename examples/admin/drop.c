/* windrow-admin drop. Three things keep it apart from a live pipeline: Kafka deletes no group that has a
 * member, windrow.drop_pipeline refuses after any activity since the plan, and windrow.claim refuses after
 * the drop. */
#include "admin/admin.h"
#include "admin/kafka.h"

static const char *confirmed;

static const char contents_sql[] =
    "SELECT (SELECT count(*) FROM windrow.window_rows"
    "        WHERE window_id IN (SELECT id FROM windrow.windows WHERE pipeline = $1)) AS \"rows of metrics\","
    " (SELECT count(*) FROM windrow.series WHERE pipeline = $1) AS series,"
    " (SELECT count(*) FROM windrow.windows WHERE pipeline = $1) AS windows,"
    " (SELECT count(*) FROM windrow.shelves WHERE pipeline = $1) AS \"shelves (tables of rows)\","
    " (SELECT count(*) FROM windrow.checkpoints WHERE pipeline = $1) AS \"checkpoints, with open windows\","
    " (SELECT count(*) FROM windrow.gaps WHERE pipeline = $1) AS \"recorded gaps\","
    " (SELECT count(*) FROM windrow.dead_letters WHERE pipeline = $1) AS \"dead letters\","
    " (SELECT count(*) FROM windrow.budgets WHERE pipeline = $1) AS \"write budgets\","
    " (SELECT count(*) FROM windrow.outbox WHERE pipeline = $1) AS \"outbox messages never sent\","
    " (SELECT count(*) FROM windrow.tombstones"
    "  WHERE relation IN (SELECT windrow.own_tables($1))) AS tombstones";

static void refuse_if_running(postgres *database, const char *pipeline, const kafka_group *group) {
    SCOPED_TEXT owners =
        postgres_value(database,
                       "SELECT string_agg(DISTINCT claimed_by, ', ') FROM windrow.checkpoints c "
                       "WHERE pipeline = $1 AND " OWNER_IS_CONNECTED,
                       PARAMETERS(pipeline));
    if (group->member_count > 0)
        die(EXIT_FAILURE,
            "the pipeline is running (%s), so nothing was changed; stop it first. A process that was killed "
            "counts until its Kafka session ends",
            owners ? printable(wr_str(owners)) : "its consumer group has members");
    if (owners && !group->exists)
        die(EXIT_FAILURE,
            "the pipeline seems to be running (%s), though these brokers list no group '%s', so nothing was "
            "changed; stop it first, or check --brokers",
            printable(wr_str(owners)), group->name);
}

static void print_plan(postgres *database, const char *pipeline, const kafka_group *group) {
    print_line("This removes for good, of the pipeline ", wr_str(pipeline));
    SCOPED_ROWS counts = postgres_ask(database, contents_sql, PARAMETERS(pipeline));
    for (int column = 0; column < PQnfields(counts); column++)
        printf("  %s: %s\n", PQfname(counts, column), PQgetvalue(counts, 0, column));
    if (group->exists) print_line("  the offsets of the consumer group: ", wr_str(group->name));
    puts("Its Kafka topics and its processor's own tables stay. Started again, it replays from the oldest "
         "record.");
    print_replay_effects(database, pipeline);
}

static char *read_activity(postgres *database, const char *pipeline) {
    return postgres_value(database, "SELECT windrow.activity($1)", PARAMETERS(pipeline));
}

[[noreturn]] static void refuse_after_activity(void) {
    die(EXIT_FAILURE, "the pipeline started or wrote meanwhile, so nothing was removed from the database");
}

static int run(wr_config *config, char **operands) {
    (void)operands;
    allow_long_statements(config);
    postgres database = open_database(config);
    const char *pipeline = named_pipeline(config);
    SCOPED_TEXT seen = read_activity(&database, pipeline);
    kafka cluster;
    kafka_group group;
    if (!kafka_open(&cluster, config) || !kafka_describe_group(&cluster, pipeline, &group))
        die(EXIT_FAILURE, "%s; nothing was changed", cluster.error.message);
    refuse_if_running(&database, pipeline, &group);
    print_plan(&database, pipeline, &group);
    confirm(confirmed);

    SCOPED_TEXT seen_now = read_activity(&database, pipeline);
    if (strcmp(seen, seen_now) != 0) refuse_after_activity();
    /* The offsets go first: they only mirror the checkpoints, so nothing is lost if the rest fails. */
    if (!kafka_delete_group(&cluster, group.name))
        die(EXIT_FAILURE, "%s; nothing was changed", cluster.error.message);
    SCOPED_TEXT dropped = change_pipeline(&database, "drop_pipeline", pipeline, seen);
    if (*dropped != 't') refuse_after_activity();
    print_line("Dropped the pipeline ", wr_str(pipeline));
    kafka_group_free(&group);
    kafka_close(&cluster);
    postgres_close(&database);
    return EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    PIPELINE_OPTION("the pipeline", true),
    PROGRAM_BROKERS_OPTION,
    YES_OPTION(&confirmed),
    {0},
};

const program_command drop_command = {
    .name = "drop",
    .about = {"drop --postgres CONNINFO --brokers HOSTS --pipeline NAME [OPTION]...",
              "Removes all that a stopped pipeline has stored.\nShows what that is, and asks first.",
              options},
    .run = run,
};
