/* The program's own connection, for the list of apps and for look-ups. Registrations go through the engine.
 */
#ifndef EXAMPLES_DEVICES_DATABASE_H
#define EXAMPLES_DEVICES_DATABASE_H

#include <libpq-fe.h>
#include <windrow/windrow.h>

#define DEVICES_SCHEMA "devices"

typedef struct database {
    const wr_config *config;
    PGconn *link;
    wr_error error;
} database;

typedef enum schema_need { SCHEMA_MUST_EXIST, SCHEMA_MAY_BE_MADE } schema_need;

/* Exits if it cannot. */
database database_open(const wr_config *config, schema_need need);
void database_close(database *self);

/* Runs a statement with text parameters, which end with NULL, connecting again if need be. The caller
 * clears the rows. NULL is a failure, which `error` explains. */
PGresult *database_try(database *self, const char *sql, const char *const *parameters);

/* The same, but a failure ends the program. */
PGresult *database_ask(database *self, const char *sql, const char *const *parameters);

#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
