/* Statistics in Prometheus's text format. docs/operating.md says what to watch. */
#ifndef WINDROW_PROMETHEUS_H
#define WINDROW_PROMETHEUS_H

#include <windrow/cache.h>
#include <windrow/engine.h>
#include <windrow/producer.h>

#define WR_PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Any of the three may be NULL. `name` becomes the label `engine`, `cache` or `producer`, and may be NULL
 * where there is just one of the kind. */
typedef struct wr_monitored {
    const char *name;
    wr_engine *engine; /* with whichever pipelines it has at that moment */
    wr_cache *cache;
    wr_producer *producer;
} wr_monitored;

/* Makes one page about all `items`, which the caller frees with free(). Waits for no server. Any thread, even
 * while others create and destroy pipelines. Fails with WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_prometheus_text(char **out, const wr_monitored *items, size_t count);

#endif
