/* Fails each allocation of a producer's life and of an engine's, on real servers. */
#include "engine/servers.h"
#include "support/allocations.h"

#include <stdio.h>

enum { POINTS = 4 };

/* Returns how many points it delivered. */
static int64_t deliver_points(const wr_config *config) {
    wr_producer *producer;
    wr_status status = wr_producer_create(&producer, config, NULL);
    if (status != WR_OK) {
        assert_int_equal(status, WR_NO_MEMORY);
        return 0;
    }
    int64_t taken = 0;
    for (int i = 0; i < POINTS; i++) {
        wr_point point = {wr_span("ab", 1 + (size_t)i % 2), WR_COUNTER, wr_str("m"), .value.integer = 1,
                          .time_ms = START_MS + i};
        status = wr_producer_add(producer, &point, NULL);
        assert_true(status == WR_OK || status == WR_NO_MEMORY);
        taken += status == WR_OK;
    }
    if ((status = wr_producer_flush(producer, PATIENCE_MS, NULL)) == WR_NO_MEMORY)
        status = wr_producer_flush(producer, PATIENCE_MS, NULL);
    assert_ok(status);
    wr_producer_destroy(producer);
    return taken;
}

static void a_producer_delivers_exactly_the_points_that_it_took(void **) {
    make_topic();
    wr_config *config = server_config("", "");
    int64_t delivered = 0;
    uint64_t nth = 0;
    do {
        fail_allocation_once(++nth);
        delivered += deliver_points(config);
    } while (stop_failing_allocations());
    wr_config_destroy(config);
    finish(start_engine(NULL, "p", wr_protobuf_processor(), "until_end=true"));
    assert_true(delivered > POINTS);
    assert_int_equal(stored_sum("p"), delivered);
}

static wr_status run_to_the_end(const wr_config *config, wr_error *error) {
    wr_engine *engine;
    wr_processor processor = wr_statsd_processor();
    wr_status status = wr_engine_create(&engine, config, error);
    if (status == WR_OK) status = wr_pipeline_create(NULL, engine, config, &processor, error);
    if (status == WR_OK) status = wr_engine_start(engine, error);
    if (status == WR_OK) status = wr_engine_wait(engine, PATIENCE_MS, error);
    wr_engine_destroy(engine);
    return status;
}

/* Threads make the order of allocations vary, so a run may skip one and repeat another. */
static void an_engine_stores_exact_results_or_says_that_it_could_not_start(void **) {
    make_topic();
    produce(3, 1, START_MS, "m:5|c\nms:2|ms\nnonsense");
    uint64_t nth = 0, completed = 0, failures;
    do {
        char name[32];
        snprintf(name, sizeof name, "p%d", (int)++nth);
        wr_config *config = server_config(name, "until_end=true\nwriters=1\nkafka.fetch.wait.max.ms=5");
        wr_error error;
        fail_allocation_once(nth);
        wr_status status = run_to_the_end(config, &error);
        failures = stop_failing_allocations();
        wr_config_destroy(config);
        if (status == WR_NO_MEMORY && failures) continue;
        if (status != WR_OK) fail_msg("after allocation %d failed: %s", (int)nth, error.message);
        assert_int_equal(stored_sum(name), 21);
        assert_int_equal(query_number("SELECT count(*) FROM windrow.dead_letters WHERE pipeline = $1", name),
                         3);
        completed++;
    } while (failures);
    assert_true(completed > 1 && completed < nth);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_producer_delivers_exactly_the_points_that_it_took),
        cmocka_unit_test(an_engine_stores_exact_results_or_says_that_it_could_not_start),
    };
    return run_on_servers(tests, COUNT_OF(tests));
}
