/* The moving part of examples/quickstart: a Kafka cluster in this process, four apps that send it
 * requests, and an engine that aggregates them. Prints each flush, then writes the totals to a file. */
#include "common/program.h"

#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PARTITIONS = 2, TICKS = 1000, TICK_MS = 10, PEAK_PER_TICK = 150, PATIENCE_MS = 20000 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static const char topic[] = "requests";
static const char *const apps[] = {"checkout", "search", "feed", "login"};
static const char *const regions[] = {"eu", "us", "asia"};

static void print_flush(const wr_flush *flush, void *) {
    if (flush->rows == 0) return;
    printf("  flush: partition %" PRId32 ", %" PRIu64 " window%s, %2" PRIu64
           " rows, one transaction, next offset %" PRId64 "\n",
           flush->assignment.partition, flush->windows, flush->windows == 1 ? "" : "s", flush->rows,
           flush->next_offset);
    fflush(stdout);
}

static void set(wr_config *config, const char *name, const char *value) {
    wr_error error;
    check(wr_config_set(config, name, value, &error), &error);
}

static rd_kafka_t *open_cluster_host(void) {
    char problem[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, NULL); /* it would warn that the host itself has no broker */
    rd_kafka_t *host = rd_kafka_new(RD_KAFKA_PRODUCER, conf, problem, sizeof problem);
    if (!host) die(EXIT_FAILURE, "%s", problem);
    return host;
}

/* Lets time pass, and exits if the engine fails meanwhile. */
static void watch(wr_engine *engine, int ms) {
    wr_error error;
    wr_status status = wr_engine_wait(engine, ms, &error);
    if (status != WR_TIMEOUT) check(status, &error);
}

static void await_reading(wr_engine *engine, wr_pipeline *pipeline, uint64_t updates) {
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += TICK_MS) {
        wr_stats stats;
        wr_pipeline_stats(pipeline, &stats);
        if (stats.partitions == PARTITIONS && stats.updates >= updates) return;
        watch(engine, TICK_MS);
    }
    die(EXIT_FAILURE, "the engine did not read %" PRIu64 " events in time", updates);
}

/* Each app's traffic is a wave of its own, so that the chart has a shape. */
static uint64_t send_tick(wr_producer *producer, int tick) {
    uint64_t sent = 0;
    for (size_t app = 0; app < COUNT_OF(apps); app++) {
        double wave = 0.55 + 0.45 * sin(2 * M_PI * tick / TICKS + (double)app / 2);
        for (int i = 0; i < wave * PEAK_PER_TICK; i++, sent++) {
            wr_tag region = {wr_str("region"), wr_str(regions[i % COUNT_OF(regions)])};
            wr_point request = {.key = wr_str(apps[app]),
                                .kind = WR_COUNTER,
                                .name = wr_str("requests"),
                                .tags = &region,
                                .tag_count = 1,
                                .value.integer = 1};
            wr_error error;
            check(wr_producer_add(producer, &request, &error), &error);
        }
    }
    return sent;
}

static uint64_t send_traffic(const wr_config *config, wr_engine *engine) {
    wr_producer *producer;
    wr_error error;
    check(wr_producer_create(&producer, config, &error), &error);
    uint64_t sent = 0;
    for (int tick = 0; tick < TICKS; tick++) {
        sent += send_tick(producer, tick);
        watch(engine, TICK_MS);
    }
    check(wr_producer_flush(producer, PATIENCE_MS, &error), &error);
    wr_producer_destroy(producer);
    return sent;
}

static void run(const wr_config *config, FILE *totals) {
    wr_processor processor = wr_protobuf_processor();
    processor.flushed = print_flush;
    wr_engine *engine;
    wr_pipeline *pipeline;
    wr_error error;
    check(wr_engine_create(&engine, config, &error), &error);
    check(wr_pipeline_create(&pipeline, engine, config, &processor, &error), &error);
    check(wr_engine_start(engine, &error), &error);

    await_reading(engine, pipeline, 0);
    uint64_t sent = send_traffic(config, engine);
    await_reading(engine, pipeline, sent);
    /* A stop keeps open windows in the snapshot, so let the clock close the last one first. */
    wr_stats stats;
    int waited_ms = 0;
    do {
        watch(engine, 200);
        wr_pipeline_stats(pipeline, &stats);
    } while (stats.series > 0 && (waited_ms += 200) < PATIENCE_MS);
    wr_engine_stop(engine, PATIENCE_MS);
    check(wr_engine_wait(engine, -1, &error), &error);

    wr_pipeline_stats(pipeline, &stats);
    fprintf(totals, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", sent, stats.rows, stats.flushes);
    wr_engine_destroy(engine);
}

int main(int argc, char **argv) {
    const char *postgres = getenv("WINDROW_POSTGRES");
    FILE *totals = argc == 2 && postgres ? fopen(argv[1], "w") : NULL;
    if (!totals) die(EXIT_USAGE, "run examples/quickstart instead");

    rd_kafka_t *host = open_cluster_host();
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(host, 1);
    if (!cluster || rd_kafka_mock_topic_create(cluster, topic, PARTITIONS, 1))
        die(EXIT_FAILURE, "cannot start librdkafka's in-process cluster");

    wr_config *config = create_config();
    set(config, "brokers", rd_kafka_mock_cluster_bootstraps(cluster));
    set(config, "postgres", postgres);
    set(config, "topic", topic);
    set(config, "pipeline", "quickstart");
    set(config, "window", "1s");
    set(config, "grace", "750ms");
    run(config, totals);

    wr_config_destroy(config);
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(host);
    return fclose(totals) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
