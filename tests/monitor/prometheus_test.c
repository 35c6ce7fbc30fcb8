#include "monitor/page.h"
#include "support/allocations.h"
#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static void samples_are_grouped_escaped_and_in_base_units(void **) {
    const wr_metric time = {"a_", "flush_ms", "Time.", true}, share = {"a_", "key_ppm", "Share.", false};
    wr_page page = {0};
    wr_page_sample(&page, time, 12005);
    wr_page_sample(&page, share, 250000);
    wr_page_label(&page, "absent", NULL);
    wr_page_label(&page, "one", "\"é\\\n");
    wr_page_label(&page, "two", "cut\xFF");
    wr_page_sample(&page, time, UINT64_MAX);
    char *text = wr_page_finish(&page);
    assert_string_equal(text,
                        "# HELP a_flush_seconds_total Time.\n"
                        "# TYPE a_flush_seconds_total counter\n"
                        "a_flush_seconds_total 12.005\n"
                        "a_flush_seconds_total{one=\"\\\"é\\\\\\n\",two=\"cut\"} 18446744073709551.615\n"
                        "# HELP a_key_ratio Share.\n"
                        "# TYPE a_key_ratio gauge\n"
                        "a_key_ratio 0.250000\n");
    free(text);
}

/* The engine is never started, so nothing is asked of these brokers. */
static wr_config *config;
static wr_engine *engine;

static wr_status add_pipeline(wr_pipeline **out, const char *name) {
    wr_processor processor = wr_statsd_processor();
    wr_status status = wr_config_set(config, "pipeline", name, NULL);
    return status == WR_OK ? wr_pipeline_create(out, engine, config, &processor, NULL) : status;
}

static int create(void **) {
    config = config_of("brokers=unused.invalid\ntopic=events");
    return wr_engine_create(&engine, config, NULL) != WR_OK || add_pipeline(NULL, "stays") != WR_OK;
}

static int destroy(void **) {
    wr_engine_destroy(engine);
    wr_config_destroy(config);
    return 0;
}

static wr_status make_page(char **out) {
    return wr_prometheus_text(out, &(wr_monitored){"main", .engine = engine}, 1);
}

static void a_page_is_whole_or_fails(void **) {
    char *whole, *text;
    assert_ok(make_page(&whole));
    for (uint64_t nth = 1, failed = 1; failed; nth++) {
        fail_allocation_once(nth);
        wr_status status = make_page(&text);
        failed = stop_failing_allocations();
        assert_int_equal(status, failed ? WR_NO_MEMORY : WR_OK);
        if (!failed) assert_string_equal(text, whole);
        free(text);
    }
    free(whole);
}

static atomic_bool has_churned;

static void *churn(void *status) {
    wr_pipeline *pipeline;
    for (int i = 0; i < 300 && (*(wr_status *)status = add_pipeline(&pipeline, "goes")) == WR_OK; i++)
        wr_pipeline_destroy(pipeline);
    has_churned = true;
    return NULL;
}

static void pipelines_may_come_and_go_meanwhile(void **) {
    pthread_t thread;
    wr_status status;
    assert_int_equal(pthread_create(&thread, NULL, churn, &status), 0);
    for (bool is_last = false; !is_last;) {
        is_last = has_churned;
        char *text;
        assert_ok(make_page(&text));
        assert_contains(text, "\nwindrow_ready{engine=\"main\",pipeline=\"stays\"} 0\n");
        if (is_last) assert_null(strstr(text, "goes"));
        free(text);
    }
    pthread_join(thread, NULL);
    assert_ok(status);
    assert_int_equal(wr_engine_check_ready(engine, NULL), WR_RETRY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_are_grouped_escaped_and_in_base_units),
        cmocka_unit_test(a_page_is_whole_or_fails),
        cmocka_unit_test(pipelines_may_come_and_go_meanwhile),
    };
    return cmocka_run_group_tests(tests, create, destroy);
}
