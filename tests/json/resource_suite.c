/* The processor without memory, and shared between threads. */
#include "json/run.h"

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 3, EVENTS = 20000 };

static thread_local int callocs_until_failure; /* 0: none fails */

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    bool fails = callocs_until_failure == 1;
    if (callocs_until_failure) callocs_until_failure--;
    return fails ? NULL : __real_calloc(count, size);
}

static void creation_reports_each_failed_allocation(void **) {
    wr_config *config = config_of("json.time=a.b.c\njson.time_format=%F\njson.where=x=1\njson.sum=a.n");
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        wr_processor processor;
        callocs_until_failure = failures + 1;
        wr_status status = wr_json_processor_create(&processor, config, NULL);
        failed = callocs_until_failure == 0;
        callocs_until_failure = 0;
        assert_int_equal(status, failed ? WR_NO_MEMORY : WR_OK);
        wr_json_processor_destroy(&processor);
    }
    assert_true(failures > 0);
    wr_config_destroy(config);
}

static void *feed_events(void *driver) {
    for (int i = 1; i <= EVENTS; i++) {
        char event[32];
        snprintf(event, sizeof event, "{\"n\":%d}", i);
        wr_record record = {.value = wr_str(event), .timestamp_ms = NOW_MS};
        if (wr_driver_feed(driver, 0, &record) != WR_OK) break;
    }
    return NULL;
}

static void add_sum(void *total, const wr_row *row) {
    *(uint64_t *)total += row->whole_low;
}

static void threads_share_one_processor(void **) {
    wr_config *config = config_of("json.sum=n\njson.tag=absent");
    wr_processor processor;
    assert_ok(wr_json_processor_create(&processor, config, NULL));
    wr_driver *drivers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        assert_ok(wr_driver_create(&drivers[i], config, &processor, 1, NOW_MS, NULL));
        assert_ok(wr_driver_assign(drivers[i], 0));
        assert_int_equal(pthread_create(&threads[i], NULL, feed_events, drivers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_ok(wr_driver_spill(drivers[i]));
        uint64_t total = 0;
        wr_driver_rows(drivers[i], add_sum, &total);
        assert_int_equal(total, EVENTS + EVENTS * (EVENTS + 1) / 2);
        wr_driver_destroy(drivers[i]);
    }
    wr_json_processor_destroy(&processor);
    wr_config_destroy(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creation_reports_each_failed_allocation),
        cmocka_unit_test(threads_share_one_processor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
