/* A program's own connection to Postgres. It waits `start_timeout` for each host, and `store_timeout` for
 * each answer. Parameters are text and end with NULL; a statement without any may be several. */
#ifndef EXAMPLES_COMMON_POSTGRES_H
#define EXAMPLES_COMMON_POSTGRES_H

#include <libpq-fe.h>
#include <windrow/windrow.h>

#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Set `config` and zero the rest. It connects when first used, and again after a failure. */
typedef struct postgres {
    const wr_config *config;
    bool only_reads; /* a standby will do */
    PGconn *link;
    wr_error error;
    char sqlstate[6]; /* of the error, if the server gave one */
} postgres;

void postgres_close(postgres *self);

/* The caller clears the rows. NULL is a failure, which `error` explains, and which ends any transaction. */
PGresult *postgres_try(postgres *self, const char *sql, const char *const *parameters);

/* Likewise. A parameter with a size is sent as those bytes, and all values of the rows come in binary. */
PGresult *postgres_try_binary(postgres *self, const char *sql, const char *const *parameters,
                              const int *sizes);

/* In all that follow, a failure ends the program. */
PGresult *postgres_ask(postgres *self, const char *sql, const char *const *parameters);
void postgres_run(postgres *self, const char *sql, const char *const *parameters);

/* A copy of the first value, which the caller frees; NULL if it is null or there is no row. */
char *postgres_value(postgres *self, const char *sql, const char *const *parameters);

/* Lends each row as it arrives, as a result of one row. Returns how many there were. */
uint64_t postgres_each(postgres *self, const char *sql, const char *const *parameters,
                       void (*visit)(void *user, const PGresult *row), void *user);

static inline void postgres_clear(PGresult **rows) {
    PQclear(*rows);
}
#define SCOPED_ROWS __attribute__((cleanup(postgres_clear))) PGresult *

#endif
