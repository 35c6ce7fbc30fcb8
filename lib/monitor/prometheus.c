#include "engine/census.h"
#include "monitor/page.h"

#include <stdio.h>
#include <windrow/prometheus.h>

/* These use the `page`, `prefix` and `stats` of the place where they stand. */
#define TOTAL(field, help) wr_page_sample(page, (wr_metric){prefix, #field, help, true}, stats->field);
#define LEVEL(field, help) SHOW(#field, stats->field, help);
#define SHOW(name, value, help)                                                                              \
    wr_page_sample(page, (wr_metric){prefix, name, help, false}, (uint64_t)(value))

static void add_partition(wr_page *page, const wr_partition_stats *stats) {
    const char *prefix = "windrow_partition_";
    char number[16];
    snprintf(number, sizeof number, "%d", (int)stats->partition);
    wr_page_label(page, "topic", stats->topic);
    wr_page_label(page, "partition", number);
    TOTAL(records, "Records read since the partition was assigned.")
    LEVEL(lag_records, "Records unread or, while the store fails, unstored.")
    LEVEL(lag_ms, "How long the oldest of the lagging records has waited.")
    SHOW("paused", stats->is_paused, "1 while the write budget, memory or a passing failure holds it up.");
    SHOW("stopped", stats->is_stopped, "1 after an error that needs an operator.");
    if (stats->watermark_ms > 0)
        SHOW("watermark_timestamp_ms", stats->watermark_ms, "The time up to which windows have closed.");
    if (stats->last_flush_ms > 0)
        SHOW("last_flush_timestamp_ms", stats->last_flush_ms, "When it last flushed.");
}

static void add_pipeline(wr_page *page, const wr_census *pipeline) {
    const char *prefix = "windrow_";
    const wr_stats *stats = &pipeline->stats;
    wr_page_label(page, "pipeline", pipeline->name);
    WR_STATS_TOTALS(TOTAL)
    WR_STATS_LEVELS(LEVEL)
    LEVEL(lag_ms, "The greatest lag of any partition owned.")
    LEVEL(longest_seal_us, "The longest that sealing a batch has held up a worker.")
    LEVEL(write_budget, "Rows a second that the pipeline may write; 0 is no limit.")
    SHOW("alarm_raised", stats->alarm_is_raised, "1 while the backlog's alarm is raised.");
    SHOW("ready", stats->is_ready, "1 while records can flow from Kafka to the store.");
    SHOW("skew_ppm", stats->partition_skew * 1e6, "Recent records of the busiest partition over the mean.");
    SHOW("hottest_key_ppm", stats->hot_keys[0].share * 1e6, "The hottest key's share of recent records.");
    for (size_t i = 0, outer = page->labels.size; i < pipeline->partition_count; i++) {
        add_partition(page, &pipeline->partitions[i]);
        wr_buffer_truncate(&page->labels, outer);
    }
}

static void add_engine(wr_page *page, wr_engine *engine) {
    wr_arena arena = {0};
    wr_census *pipeline;
    page->failed |= wr_engine_take_census(&pipeline, engine, &arena) != WR_OK;
    for (size_t outer = page->labels.size; pipeline; pipeline = pipeline->next) {
        add_pipeline(page, pipeline);
        wr_buffer_truncate(&page->labels, outer);
    }
    wr_arena_free(&arena);
}

static void add_cache(wr_page *page, wr_cache *cache) {
    const char *prefix = "windrow_cache_";
    wr_cache_stats stats[1];
    wr_cache_read_stats(cache, stats);
    WR_CACHE_TOTALS(TOTAL)
    WR_CACHE_LEVELS(LEVEL)
}

static void add_producer(wr_page *page, wr_producer *producer) {
    const char *prefix = "windrow_producer_";
    wr_producer_totals stats[1];
    wr_producer_stats(producer, stats);
    WR_PRODUCER_TOTALS(TOTAL)
    WR_PRODUCER_LEVELS(LEVEL)
    SHOW("broken", stats->is_broken, "1 once Kafka will take nothing more from this producer.");
}

static wr_page *about(wr_page *page, const char *kind, const char *name) {
    wr_buffer_truncate(&page->labels, 0);
    wr_page_label(page, kind, name);
    return page;
}

wr_status wr_prometheus_text(char **out, const wr_monitored *items, size_t count) {
    wr_page page = {0};
    wr_page_sample(about(&page, "version", wr_version()),
                   (wr_metric){"windrow_", "build_info", "The library's version, as a label.", false}, 1);
    for (size_t i = 0; i < count; i++) {
        if (items[i].engine) add_engine(about(&page, "engine", items[i].name), items[i].engine);
        if (items[i].cache) add_cache(about(&page, "cache", items[i].name), items[i].cache);
        if (items[i].producer) add_producer(about(&page, "producer", items[i].name), items[i].producer);
    }
    *out = wr_page_finish(&page);
    return *out ? WR_OK : WR_NO_MEMORY;
}
