/* Caches under real engines, on Kafka and Postgres. The key "appN" has the value N. */
#include "engine/servers.h"

#include <stdlib.h>
#include <windrow/cache.h>

enum { APPS = 2000, RECORDS = 5 * APPS };

#define APPS_QUERY "SELECT app, substr(app, 4) FROM unnest($1::text[]) app"

typedef struct process {
    wr_cache *cache;
    wr_engine *engine;
    wr_pipeline *pipeline;
} process;

static wr_status add_value(wr_partition *out, const wr_record *record, void *cache) {
    const wr_cache_value *value;
    wr_status status = wr_lookup(out, cache, record->key, &value);
    if (status != WR_OK) return status;
    wr_set_key(out, wr_str(""));
    return wr_count(out, wr_str("n"), NULL, 0, strtol(value->entries[0].bytes.data, NULL, 10));
}

static process start_process(const char *query, const char *settings) {
    process self;
    wr_config *config = server_config("p", "");
    wr_cache_options options = {.version = WR_CACHE_VERSION};
    assert_ok(wr_cache_create_sql(&self.cache, config, &options, query, NULL, NULL));
    wr_config_destroy(config);
    wr_processor processor = {.version = WR_PROCESSOR_VERSION, .user = self.cache, .record = add_value};
    self.engine = start_engine(&self.pipeline, "p", processor, settings);
    return self;
}

static wr_cache_stats cached(process self) {
    wr_cache_stats now;
    wr_cache_read_stats(self.cache, &now);
    return now;
}

static wr_stats progress(process self) {
    wr_stats now;
    wr_pipeline_stats(self.pipeline, &now);
    return now;
}

static void end_process(process self) {
    finish(self.engine);
    AWAIT(cached(self).keys == 0);
    wr_cache_destroy(self.cache);
}

static int64_t sum_of(int records) {
    return (int64_t)records * (APPS - 1) / 2;
}

/* The query takes its time, so that on any machine records arrive while it runs. */
static void a_cold_backlog_loads_in_batches_with_no_retry(void **) {
    make_topic();
    produce(RECORDS, APPS, START_MS, "x");
    process only = start_process(APPS_QUERY ", pg_sleep(0.05)", "until_end=true\nthreads=2");
    assert_ok(wr_engine_wait(only.engine, PATIENCE_MS, NULL));
    assert_in_range(cached(only).loads, 2, APPS / 10);
    assert_false(was_logged("a passing failure"));
    end_process(only);
    assert_int_equal(stored_sum("p"), sum_of(RECORDS));
}

static void two_processes_cache_half_the_apps_each_and_then_query_nothing(void **) {
    const char *settings = "kafka.heartbeat.interval.ms=100\nthreads=1";
    make_topic();
    process first = start_process(APPS_QUERY, settings);
    produce(RECORDS, APPS, START_MS, "x");
    AWAIT(progress(first).records == RECORDS);
    assert_int_equal(cached(first).keys, APPS);

    process second = start_process(APPS_QUERY, settings);
    AWAIT(progress(first).partitions == PARTITIONS / 2 && progress(second).partitions == PARTITIONS / 2);
    uint64_t loads = 0;
    for (uint64_t sent = 2; sent <= 3; sent++) {
        loads = cached(first).loads + cached(second).loads;
        produce(RECORDS, APPS, START_MS, "x");
        AWAIT(progress(first).records + progress(second).records >= sent * RECORDS);
    }
    assert_int_equal(cached(first).loads + cached(second).loads, loads);
    assert_int_equal(cached(first).keys + cached(second).keys, APPS);
    assert_in_range(cached(first).keys, APPS * 4 / 10, APPS * 6 / 10);
    wr_engine_stop(first.engine, PATIENCE_MS);
    wr_engine_stop(second.engine, PATIENCE_MS);
    end_process(first);
    end_process(second);
}

/* The query fails until a large object exists. */
static void an_outage_that_outlasts_the_holding_skips_no_record(void **) {
    static char padding[400];
    memset(padding, 'x', sizeof padding - 1);
    make_topic();
    produce(RECORDS, APPS, START_MS, padding);
    process only =
        start_process(APPS_QUERY " WHERE lo_get(2) IS NOT NULL", "until_end=true\nmemory=16MiB\nthreads=1");
    AWAIT(cached(only).failures > 1 && progress(only).memory_bytes >= (uint64_t)PARTITIONS * 256 * 1024);
    assert_int_equal(progress(only).records, 0);
    query_number("SELECT lo_create(2) WHERE $1 <> ''", "p");
    end_process(only);
    assert_int_equal(stored_sum("p"), sum_of(RECORDS));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cold_backlog_loads_in_batches_with_no_retry),
        cmocka_unit_test(two_processes_cache_half_the_apps_each_and_then_query_nothing),
        cmocka_unit_test(an_outage_that_outlasts_the_holding_skips_no_record),
    };
    return run_on_servers(tests, COUNT_OF(tests));
}
