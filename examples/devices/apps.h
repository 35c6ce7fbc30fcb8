/* The list of apps, and their tables. */
#ifndef EXAMPLES_DEVICES_APPS_H
#define EXAMPLES_DEVICES_APPS_H

#include "common/postgres.h"

#define DEVICES_SCHEMA "devices"

typedef enum schema_need { SCHEMA_MUST_EXIST, SCHEMA_MAY_BE_MADE } schema_need;

/* The program's own connection; registrations go through the engine's. Exits if it fails. */
postgres open_registry(const wr_config *config, schema_need need);

enum { TABLE_NAME_BYTES = 64 };

typedef struct app_tables {
    char devices[TABLE_NAME_BYTES], tokens[TABLE_NAME_BYTES]; /* of letters, digits and underscores */
} app_tables;

app_tables tables_of_stem(const char *stem);

/* Exits unless the app has tables, as one that was removed still does. */
app_tables find_tables(postgres *db, const char *app);

#endif
