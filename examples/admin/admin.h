/* The commands of windrow-admin, and what they share. */
#ifndef EXAMPLES_ADMIN_ADMIN_H
#define EXAMPLES_ADMIN_ADMIN_H

#include "admin/text.h"
#include "common/commands.h"
#include "common/postgres.h"

extern const program_command status_command, query_command, dead_letters_command, migrate_command,
    resume_command, prune_command, drop_command;

/* clang-format off */
#define PIPELINE_OPTION(help, is_required) {"pipeline", "NAME", help, .setting = "pipeline", .required = is_required}
#define YES_OPTION(target) {"yes", NULL, "do not ask", .value = target}
/* clang-format on */

/* SQL: whether the process that made checkpoint `c`'s claim has a session. */
#define OWNER_IS_CONNECTED                                                                                   \
    "EXISTS (SELECT FROM pg_stat_activity WHERE (datname, application_name) = (current_database(), "         \
    "c.claimed_by))"

/* 0 if the database has no schema. Exits if it is newer than this program. */
int read_schema_version(postgres *database);

/* Exits unless the schema is this program's, and knows the pipeline if one is named. */
postgres open_database(const wr_config *config);

/* The setting `pipeline`, or "". */
const char *named_pipeline(const wr_config *config);

/* For the commands that read or delete all of a pipeline's rows: an hour, unless `store_timeout` was set. */
void allow_long_statements(wr_config *config);

/* Calls a function of the schema, with `argument` unless that is NULL, and commits. The caller frees its
 * answer. */
char *change_pipeline(postgres *database, const char *function, const char *pipeline, const char *argument);

/* Prints what reading the pipeline's records again would do outside its metrics. */
void print_replay_effects(postgres *database, const char *pipeline);

/* Returns only if `yes` is set, or the user agrees on a terminal. */
void confirm(const char *yes);

#endif
