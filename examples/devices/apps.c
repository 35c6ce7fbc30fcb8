/* The commands that edit the list of apps, and the look-up. */
#include "devices/apps.h"

#include "common/apps.h"
#include "common/program.h"
#include "devices/commands.h"
#include "embedded.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

postgres open_registry(const wr_config *config, schema_need need) {
    postgres db = {.config = config};
    SCOPED_ROWS missing = postgres_ask(&db,
                                       "BEGIN ISOLATION LEVEL READ COMMITTED;"
                                       "SELECT pg_advisory_xact_lock(hashtext('devices.apps'));"
                                       "SELECT WHERE to_regclass('devices.apps') IS NULL",
                                       NULL);
    if (PQntuples(missing) > 0 && need == SCHEMA_MUST_EXIST)
        die(EXIT_FAILURE, "no app was ever added to this database");
    if (PQntuples(missing) > 0) postgres_run(&db, SCHEMA_SQL, NULL);
    postgres_run(&db, "COMMIT", NULL);
    return db;
}

/* The topic also names the pipeline and its consumer group. */
static void choose_topic(char topic[TOPIC_NAME_BYTES], wr_config *config, const char *app) {
    const char *pattern = topic_option ? topic_option : "devices." APP_PLACEHOLDER;
    if (strstr(pattern, APP_PLACEHOLDER) && !is_app_id(wr_str(app)))
        die(EXIT_USAGE, "this app's id cannot be part of a topic's name; give one with --topic");
    if (!topic_of_app(topic, pattern, app))
        die(EXIT_USAGE, "--topic takes up to 200 letters, digits, dots, underscores and hyphens");
    wr_error error;
    check(wr_config_set(config, "topic", topic, &error), &error);
    check(wr_config_set(config, "pipeline", topic, &error), &error);
}

/* However it was spelt. */
static const char *budget_digits(char digits[static 24], const wr_config *config) {
    snprintf(digits, 24, "%" PRId64, wr_config_get_number(config, "write_budget"));
    return digits;
}

int add_app(wr_config *config, char **operands) {
    const char *app = operands[0];
    if (!*app) die(EXIT_USAGE, "the app's id is empty");
    char topic[TOPIC_NAME_BYTES], budget[24];
    choose_topic(topic, config, app);
    postgres db = open_registry(config, SCHEMA_MAY_BE_MADE);
    PGresult *added = postgres_ask(&db,
                                   "INSERT INTO devices.apps VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
                                   " RETURNING devices.stem(app), devices.create_tables(app)",
                                   PARAMETERS(app, topic, budget_digits(budget, config)));
    if (PQntuples(added) == 0)
        die(EXIT_FAILURE, "the app %s or its topic %s is in the list already; see 'list'", app, topic);
    app_tables tables = tables_of_stem(PQgetvalue(added, 0, 0));
    say("added %s: from the topic %s to the tables devices.%s and devices.%s", app, topic, tables.devices,
        tables.tokens);
    PQclear(added);
    postgres_close(&db);
    return EXIT_SUCCESS;
}

/* The first parameter is the app. */
static int change_app(const wr_config *config, const char *sql, const char *const *parameters) {
    postgres db = open_registry(config, SCHEMA_MUST_EXIST);
    PGresult *changed = postgres_ask(&db, sql, parameters);
    if (PQntuples(changed) == 0) die(EXIT_FAILURE, "there is no app %s; see 'list'", parameters[0]);
    PQclear(changed);
    postgres_close(&db);
    return EXIT_SUCCESS;
}

int set_budget(wr_config *config, char **operands) {
    wr_error error;
    char budget[24];
    check(wr_config_set(config, "write_budget", operands[1], &error), &error);
    return change_app(config, "UPDATE devices.apps SET write_budget = $2 WHERE app = $1 RETURNING app",
                      PARAMETERS(operands[0], budget_digits(budget, config)));
}

int remove_app(wr_config *config, char **operands) {
    return change_app(config, "DELETE FROM devices.apps WHERE app = $1 RETURNING app",
                      PARAMETERS(operands[0]));
}

/* Closes the database, and returns how many lines there were. */
static int print_lines(postgres *db, const char *sql, const char *const *parameters) {
    PGresult *lines = postgres_ask(db, sql, parameters);
    int count = PQntuples(lines);
    for (int i = 0; i < count; i++) puts(PQgetvalue(lines, i, 0));
    if (fflush(stdout) != 0 || ferror(stdout)) die(EXIT_FAILURE, "cannot write: %m");
    PQclear(lines);
    postgres_close(db);
    return count;
}

int list_apps(wr_config *config, char **operands) {
    (void)operands;
    postgres db = open_registry(config, SCHEMA_MUST_EXIST);
    print_lines(&db,
                "SELECT to_json(a) FROM (SELECT app, topic, write_budget AS budget,"
                " 'devices.' || devices.stem(app) || '_devices' AS devices,"
                " 'devices.' || devices.stem(app) || '_tokens' AS tokens FROM devices.apps) a ORDER BY app",
                NULL);
    return EXIT_SUCCESS;
}

app_tables tables_of_stem(const char *stem) {
    app_tables tables;
    snprintf(tables.devices, sizeof tables.devices, "%s_devices", stem);
    snprintf(tables.tokens, sizeof tables.tokens, "%s_tokens", stem);
    return tables;
}

app_tables find_tables(postgres *db, const char *app) {
    PGresult *stem = postgres_ask(
        db,
        "SELECT stem FROM devices.stem($1) WHERE to_regclass('devices.' || stem || '_tokens') IS NOT NULL",
        PARAMETERS(app));
    if (PQntuples(stem) == 0) die(EXIT_FAILURE, "there is no app %s; see 'list'", app);
    app_tables tables = tables_of_stem(PQgetvalue(stem, 0, 0));
    PQclear(stem);
    return tables;
}

int look_up_token(wr_config *config, char **operands) {
    postgres db = open_registry(config, SCHEMA_MUST_EXIST);
    app_tables tables = find_tables(&db, operands[0]);
    char sql[512];
    snprintf(sql, sizeof sql,
             "SELECT to_json(found) FROM (SELECT device_id AS device, t.token,"
             " (extract(epoch FROM registered_at) * 1000)::bigint AS time_ms, metadata"
             " FROM devices.%s t JOIN devices.%s USING (device_id) WHERE t.token = $1) found",
             tables.tokens, tables.devices);
    if (print_lines(&db, sql, PARAMETERS(operands[1])) > 0) return EXIT_SUCCESS;
    say("no device of %s holds this token", operands[0]);
    return EXIT_FAILURE;
}
