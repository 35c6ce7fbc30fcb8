/* Wrong calls fail at once and say what is wrong. The connection string is malformed, so no engine
 * here gets as far as a server. */
#include "support/test.h"

#define NAMED "pipeline=p\nbrokers=127.0.0.1:0\ntopic=t\n"

static wr_engine *engine;
static wr_error error;

static int create_engine(void **) {
    wr_config *config = config_of("postgres=no_such_option=1");
    assert_ok(wr_engine_create(&engine, config, NULL));
    wr_config_destroy(config);
    return 0;
}

static int destroy_engine(void **) {
    wr_engine_destroy(engine);
    return 0;
}

static wr_status add(wr_processor processor, const char *settings) {
    wr_config *config = config_of(settings);
    wr_status status = wr_pipeline_create(NULL, engine, config, &processor, &error);
    wr_config_destroy(config);
    return status;
}

static void assert_misuse(wr_status status, const char *cause) {
    assert_int_equal(status, WR_MISUSE);
    assert_contains(error.message, cause);
}

static void missing_or_contradictory_settings_are_named(void **) {
    const char *cases[][2] = {{"brokers=b\ntopic=t", "'pipeline'"},
                              {"pipeline=p\ntopic=t", "'brokers'"},
                              {"pipeline=p\nbrokers=b", "'topic'"},
                              {NAMED "window=2s\nwindow=3s", "multiple"},
                              {NAMED "retention=5m=1d", "retention"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_misuse(add(wr_statsd_processor(), cases[i][0]), cases[i][1]);
    assert_ok(add(wr_statsd_processor(), NAMED));
    assert_misuse(add(wr_statsd_processor(), NAMED), "already");
}

static wr_status save_nothing(wr_saver *, void *) {
    return WR_OK;
}

static void an_incomplete_processor_is_refused(void **) {
    wr_processor processor = wr_statsd_processor();
    assert_misuse(add((wr_processor){.record = processor.record}, NAMED), "version");
    assert_misuse(add((wr_processor){.version = WR_PROCESSOR_VERSION}, NAMED), "record");
    processor.save = save_nothing;
    assert_misuse(add(processor, NAMED), "restore");
}

static void calls_out_of_order_are_refused(void **) {
    assert_misuse(wr_engine_wait(engine, 0, &error), "not been started");
    assert_ok(add(wr_statsd_processor(), NAMED));
    assert_ok(wr_engine_start(engine, NULL));
    assert_misuse(wr_engine_start(engine, &error), "once");
    assert_misuse(wr_engine_wait(engine, -1, &error), "postgres");
    assert_misuse(add(wr_statsd_processor(), NAMED "pipeline=q"), "stopped");
}

#define WITH_ENGINE(test) cmocka_unit_test_setup_teardown(test, create_engine, destroy_engine)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_ENGINE(missing_or_contradictory_settings_are_named),
        WITH_ENGINE(an_incomplete_processor_is_refused),
        WITH_ENGINE(calls_out_of_order_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
