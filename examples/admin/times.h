/* Times and durations as people type them. Postgres does the reading; a mistake ends the program. */
#ifndef EXAMPLES_ADMIN_TIMES_H
#define EXAMPLES_ADMIN_TIMES_H

#include "common/postgres.h"

typedef struct time_options {
    const char *since, *until, *zone;
} time_options;

/* clang-format off */
#define TIME_OPTIONS(times) \
    {"since", "TIME", "such as 2h, yesterday, 14:30, 2027-03-01 or '1 March 2027 9:00'", .value = &(times).since}, \
    {"until", "TIME", "the end, which is not included", .value = &(times).until}, \
    {"time-zone", "ZONE", "for reading and showing times, such as Europe/Berlin (default UTC)", .value = &(times).zone}
/* clang-format on */

/* Opens a transaction that only reads, and sees one moment. Its times are in `zone`, or with NULL in UTC. */
void begin_reading(postgres *database, const char *zone);

/* As SQL's timestamptz reads it; NULL for NULL. The caller frees it. */
char *read_time(postgres *database, const char *flag, const char *text);

/* Likewise for SQL's interval, from a text that is not NULL. */
char *read_duration(postgres *database, const char *flag, const char *text);

#endif
