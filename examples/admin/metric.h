/* Finding the metric that a query names, and what can be worked out from it. A mistake ends the program. */
#ifndef EXAMPLES_ADMIN_METRIC_H
#define EXAMPLES_ADMIN_METRIC_H

#include "common/postgres.h"

typedef struct metric {
    const char *name, *pipeline, *kind;
    const char *finest_window; /* as an interval */
    PGresult *rows;            /* holds these; the caller clears it */
} metric;

/* `pipeline` and `kind` may be "" where that leaves no doubt. */
metric find_metric(postgres *database, const char *name, const char *pipeline, const char *kind);

/* Separated by commas. */
const char *default_statistics(const metric *of);

/* SQL that aggregates rows of windrow.rollup, which the caller frees. */
char *statistic_sql(const metric *of, const char *statistic);

#endif
