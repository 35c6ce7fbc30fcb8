#ifndef EXAMPLES_DEVICES_APPS_H
#define EXAMPLES_DEVICES_APPS_H

#include "devices/database.h"

enum { TABLE_NAME_BYTES = 64 };

typedef struct app_tables {
    char devices[TABLE_NAME_BYTES], tokens[TABLE_NAME_BYTES]; /* of letters, digits and underscores */
} app_tables;

app_tables tables_of_stem(const char *stem);

/* Exits unless the app has tables, as one that was removed still does. */
app_tables find_tables(database *db, const char *app);

#endif
