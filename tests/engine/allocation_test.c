/* Fails each of windrow's allocations in turn. The sanitizer finds what a failure leaks. */
#include "codec/metrics_writer.h"
#include "support/allocations.h"
#include "support/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 6, SERIES = 14, TRIES_BEFORE_MEMORY_RETURNS = 2 };

static void (*const failure_modes[])(uint64_t) = {fail_allocation_once, fail_allocations_from};

static wr_status configure(wr_config **config, const char *path) {
    const char *settings[][2] = {
        {"window", "5m"}, {"topic", "c"}, {"kafka.client.id", "me"}, {"pipeline", "q"}};
    wr_status status = wr_config_create(config);
    if (status == WR_OK) status = wr_config_load(*config, path, NULL);
    for (size_t i = 0; status == WR_OK && i < COUNT_OF(settings); i++) {
        const char *before = wr_config_get(*config, settings[i][0], 0);
        status = wr_config_set(*config, settings[i][0], settings[i][1], NULL);
        assert_string_equal(wr_config_get(*config, settings[i][0], 0),
                            status == WR_OK ? settings[i][1] : before);
    }
    return status;
}

static void a_setting_that_finds_no_memory_changes_nothing(void **) {
    char path[] = "/tmp/windrow-test-XXXXXX";
    int file = mkstemp(path);
    dprintf(file,
            "window=1m\nwindow=1h\ntopic=a\ntopic=b\nkafka.client.id=you\npipeline=p\nretention=1m=1d\n");
    close(file);
    for (size_t mode = 0; mode < COUNT_OF(failure_modes); mode++) {
        uint64_t nth = 0, failures;
        do {
            wr_config *config = NULL;
            failure_modes[mode](++nth);
            wr_status status = configure(&config, path);
            failures = stop_failing_allocations();
            assert_int_equal(status, failures ? WR_NO_MEMORY : WR_OK);
            wr_config_destroy(config);
        } while (failures);
        assert_true(nth > 10);
    }
    unlink(path);
}

typedef void write_fn(FILE *record, int round);

static void write_statsd(FILE *record, int round) {
    for (int i = 0; i < SERIES; i++) fprintf(record, "hits%d:%d.5|c\nms:%d|ms\n", i, round, 1 << i);
    fprintf(record, "nonsense\ndepth:5|g\ndepth:+%d|g\nwho:%d|s", round, round);
}

static void write_dogstatsd(FILE *record, int round) {
    for (int i = 0; i < SERIES; i++) fprintf(record, "hits:1|c|#n:%d\nwho:%d|s\n", i, i * round);
    fprintf(record, "ms:1:2:%d|d|@0.5\n_sc|check|0\nbad:1|c|@0", round);
}

static void write_protobuf(FILE *record, int round) {
    wr_metrics_writer writer = {0};
    wr_buffer packed = {0};
    for (int i = 0; i < 4 * SERIES; i++) {
        wr_point point = {.kind = (wr_kind)(i % 4), .name = wr_span(&"abc\xFF"[i / SERIES], 1)};
        point.value = (wr_value){.integer = i, .member = wr_span("member", 1 + (size_t)round)};
        assert_true(wr_metrics_writer_add(&writer, &point, START_MS + round * MINUTE_MS - i));
    }
    assert_true(wr_metrics_writer_pack(&writer, &packed));
    fwrite(packed.data, 1, packed.size, record);
    wr_buffer_free(&packed);
    wr_metrics_writer_free(&writer);
}

typedef struct scenario {
    wr_config *config;
    wr_processor processor;
    char records[ROUNDS][2048];
    size_t sizes[ROUNDS];
    bool store_failed;
} scenario;

/* The driver's store cannot undo half a batch, so its own failure ends the run. */
static bool must_repeat(scenario *run, wr_status status, int *tries) {
    if (status == WR_FAILED) {
        assert_contains(wr_driver_error(driver), "the store ran out of memory");
        run->store_failed = true;
    }
    if (status == WR_OK || run->store_failed) return false;
    assert_true(status == WR_RETRY || status == WR_NO_MEMORY);
    assert_true(++*tries < 20);
    if (*tries == TRIES_BEFORE_MEMORY_RETURNS) stop_failing_allocations();
    return must_repeat(run, wr_driver_advance(driver, 500), tries) || !run->store_failed;
}

#define INSIST(call) for (int tries = 0; must_repeat(run, call, &tries);)

/* Returns whether all was stored. */
static bool play(scenario *run) {
    run->store_failed = false;
    wr_status status = wr_driver_create(&driver, run->config, &run->processor, 2, START_MS, NULL);
    if (status != WR_OK) {
        assert_int_equal(status, WR_NO_MEMORY);
        return false;
    }
    INSIST(wr_driver_assign(driver, 0)) continue;
    for (int round = 0; round < ROUNDS && !run->store_failed; round++) {
        wr_record record = {wr_span("app", round % 2 ? 3 : 0),
                            wr_span(run->records[round], run->sizes[round]), 0,
                            START_MS + round % 4 * MINUTE_MS};
        INSIST(wr_driver_feed(driver, 0, &record)) continue;
        INSIST(wr_driver_advance(driver, round == 3 ? 2 * HOUR_MS : MINUTE_MS)) continue;
        if (round != 2) continue;
        if ((status = wr_driver_revoke(driver, 0)) == WR_TIMEOUT) return false;
        assert_false(must_repeat(run, status, &(int){0}));
        if (!run->store_failed) INSIST(wr_driver_assign(driver, 0)) continue;
    }
    INSIST(wr_driver_spill(driver)) continue;
    return !run->store_failed;
}

static void sweep(wr_processor processor, write_fn *write_record) {
    static scenario run;
    static outcome expected;
    run = (scenario){.config = config_of("window=1m\nwindow=5m\nmax_series_per_key=100"),
                     .processor = processor};
    for (int round = 0; round < ROUNDS; round++) {
        FILE *record = fmemopen(run.records[round], sizeof run.records[round], "w");
        write_record(record, round);
        run.sizes[round] = (size_t)ftell(record);
        assert_int_equal(fclose(record), 0);
    }
    assert_true(play(&run));
    expected = *stored();
    assert_true(expected.row_count > 0 && expected.letter_count > 0);
    stop_driver(NULL);

    for (size_t mode = 0; mode < COUNT_OF(failure_modes); mode++) {
        uint64_t nth = 0, completed = 0, failures;
        do {
            failure_modes[mode](++nth);
            bool is_complete = play(&run);
            failures = stop_failing_allocations();
            if (is_complete && memcmp(stored(), &expected, sizeof expected) != 0)
                fail_msg("another result after allocation %d failed in mode %zu", (int)nth, mode);
            completed += is_complete;
            stop_driver(NULL);
        } while (failures);
        assert_true(completed > nth / 4);
    }
    wr_config_destroy(run.config);
}

static void statsd_stays_exact(void **) {
    sweep(wr_statsd_processor(), write_statsd);
}

static void dogstatsd_stays_exact(void **) {
    sweep(wr_dogstatsd_processor(), write_dogstatsd);
}

static void protobuf_stays_exact(void **) {
    sweep(wr_protobuf_processor(), write_protobuf);
}

#ifdef WITH_JSON
static void write_json(FILE *record, int round) {
    for (int i = 0; i < SERIES; i++)
        fprintf(record, "{\"app\":\"a%d\",\"tag\":[\"x\",%d],\"n\":%d}\n", i % 2, i % 3, i * round);
    fputs("{\"n\":\"many\"}\n{broken", record);
}

static void json_stays_exact(void **) {
    wr_config *config = config_of("json.key=app\njson.tag=tag\njson.histogram=n\njson.distinct=n");
    wr_processor processor;
    assert_ok(wr_json_processor_create(&processor, config, NULL));
    sweep(processor, write_json);
    wr_json_processor_destroy(&processor);
    wr_config_destroy(config);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(a_setting_that_finds_no_memory_changes_nothing),
        DRIVEN(statsd_stays_exact),
        DRIVEN(dogstatsd_stays_exact),
        DRIVEN(protobuf_stays_exact),
#ifdef WITH_JSON
        DRIVEN(json_stays_exact),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
