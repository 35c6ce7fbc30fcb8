/* The load command's one transaction. Every failure ends the program, and so changes nothing. */
#ifndef EXAMPLES_TARGETING_DATABASE_H
#define EXAMPLES_TARGETING_DATABASE_H

#include "targeting/reader.h"

#include <libpq-fe.h>
#include <windrow/config.h>

typedef enum kind { CONTENTS, PAGES, USERS, KINDS } kind;

typedef struct database {
    PGconn *connection;
    bool copying;
    json_t *times; /* spelling to milliseconds, since many rules share an instant */
} database;

/* Waits for any other load to end, and creates the schema if need be. */
database database_begin(const wr_config *config);

/* `body.data` is NULL to delete. */
void database_stage(database *to, kind what, const char *id, wr_text body, place where);

/* Refuses what is no date, or might be two. */
int64_t database_read_time(database *to, const char *spelling, place where);

/* Refuses repeated ids and missing contents, joins the pages with their contents, and commits. */
void database_commit(database *to);

#endif
