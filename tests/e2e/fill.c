/* Sends a slice of a seeded stream of DogStatsD counters, and prints what it adds up to: one line of
 * "WINDOW_START_MS KEY ROUTE COUNT SUM" for each series and minute. It shares no code with windrow. */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/test.h"

enum { PARTITIONS = 8, APPS = 64, ROUTES = 16, WINDOWS = 64, WINDOW_MS = 60000, RECORDS_PER_MS = 4 };
enum { MOST_LATE_MS = 3 * WINDOW_MS };
static const int64_t START_MS = INT64_C(1700000040000);

static struct total {
    int64_t count, sum;
} totals[WINDOWS][APPS][ROUTES];

static void require(bool condition, const char *problem) {
    if (condition) return;
    fprintf(stderr, "e2e_fill: %s\n", problem);
    exit(1);
}

static void on_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *) {
    require(!message->err, rd_kafka_err2str(message->err));
}

static rd_kafka_t *open_producer(const char *brokers) {
    const char *properties[][2] = {{"bootstrap.servers", brokers},
                                   {"enable.idempotence", "true"},
                                   {"max.in.flight", "1"},
                                   {"delivery.report.only.error", "true"},
                                   {"linger.ms", "20"}};
    char problem[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        require(!rd_kafka_conf_set(conf, properties[i][0], properties[i][1], problem, sizeof problem),
                problem);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, problem, sizeof problem);
    require(producer, problem);
    return producer;
}

static void send_record(rd_kafka_t *producer, rd_kafka_topic_t *topic, uint64_t index,
                        unsigned late_percent) {
    uint64_t random = index;
    int app = next_random(&random) % APPS, route = next_random(&random) % ROUTES;
    int amount = next_random(&random) % 1000;
    int64_t elapsed_ms = MOST_LATE_MS + index / RECORDS_PER_MS;
    if (next_random(&random) % 100 < late_percent) elapsed_ms -= next_random(&random) % MOST_LATE_MS;

    require(elapsed_ms / WINDOW_MS < WINDOWS, "the slice lies past the last window");
    struct total *total = &totals[elapsed_ms / WINDOW_MS][app][route];
    total->count++;
    total->sum += amount;

    char key[16], line[64];
    size_t key_size = snprintf(key, sizeof key, "app%d", app);
    size_t line_size = snprintf(line, sizeof line, "hits:%d|c|#route:%d", amount, route);
    rd_kafka_resp_err_t error;
    while ((error = rd_kafka_producev(producer, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(app % PARTITIONS),
                                      RD_KAFKA_V_KEY(key, key_size), RD_KAFKA_V_VALUE(line, line_size),
                                      RD_KAFKA_V_TIMESTAMP(START_MS + elapsed_ms),
                                      RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END)) ==
           RD_KAFKA_RESP_ERR__QUEUE_FULL)
        rd_kafka_poll(producer, 5);
    require(!error, rd_kafka_err2str(error));
}

static void print_totals(void) {
    for (int64_t window = 0; window < WINDOWS; window++)
        for (int app = 0; app < APPS; app++)
            for (int route = 0; route < ROUTES; route++) {
                struct total total = totals[window][app][route];
                if (total.count)
                    printf("%" PRId64 " app%d %d %" PRId64 " %" PRId64 "\n", START_MS + window * WINDOW_MS,
                           app, route, total.count, total.sum);
            }
}

int main(int argc, char **argv) {
    require(argc == 6, "usage: e2e_fill BROKERS TOPIC FIRST COUNT LATE_PERCENT");
    uint64_t first = strtoull(argv[3], NULL, 10), count = strtoull(argv[4], NULL, 10);
    unsigned late_percent = strtoul(argv[5], NULL, 10);
    rd_kafka_t *producer = open_producer(argv[1]);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, argv[2], NULL);
    require(topic, "no such topic");
    for (uint64_t index = first; index < first + count; index++)
        send_record(producer, topic, index, late_percent);
    require(!rd_kafka_flush(producer, 60000), "not every record was delivered");
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(producer);
    print_totals();
    return 0;
}
