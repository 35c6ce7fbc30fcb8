/* Creates a topic, fills it with a workload, and prints the rows that must come of it. */
#include "workload.h"

#include <getopt.h>
#include <librdkafka/rdkafka.h>
#include <unistd.h>

enum { TIMEOUT_MS = 120000 };

#define OPTIONS(X)                                                                                           \
    X(brokers, NULL)                                                                                         \
    X(topic, NULL)                                                                                           \
    X(partitions, "8")                                                                                       \
    X(compression, "none")                                                                                   \
    X(format, "dogstatsd")                                                                                   \
    X(distribution, "uniform")                                                                               \
    X(series, "10000")                                                                                       \
    X(points, "1") /* a record */                                                                            \
    X(records, "0")                                                                                          \
    X(span_records, "1") /* how many would fill all the windows: more than `records` makes a prefix */       \
    X(windows, "10")                                                                                         \
    X(window_ms, "60000")                                                                                    \
    X(rate, "0") /* records a second, dated now; 0 is at full speed, dated from FIRST_WINDOW_MS */           \
    X(seed, "1")

#define AS_INDEX(name, value) OPTION_##name,
#define AS_VALUE(name, value) value,
#define AS_OPTION(name, value) {#name, required_argument, NULL, OPTION_##name},
enum { OPTIONS(AS_INDEX) OPTION_COUNT };
static const char *values[] = {OPTIONS(AS_VALUE)};
static const struct option options[] = {OPTIONS(AS_OPTION){0}};
#define TEXT(name) values[OPTION_##name]
#define NUMBER(name) whole_number(TEXT(name))

static void check_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *) {
    if (message->err) errx(1, "not delivered: %s", rd_kafka_err2str(message->err));
}

static rd_kafka_t *open_producer(void) {
    const char *settings[][2] = {
        {"bootstrap.servers", TEXT(brokers)},     {"compression.type", TEXT(compression)},
        {"enable.idempotence", "true"},           {"batch.size", "131072"},
        {"linger.ms", NUMBER(rate) ? "5" : "50"}, {"queue.buffering.max.kbytes", "65536"},
        {"delivery.report.only.error", "true"},   {"log_level", "3"}};
    char reason[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, check_delivery);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], reason, sizeof reason))
            errx(2, "%s", reason);
    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    if (!producer) errx(1, "%s", reason);
    return producer;
}

static void create_topic(rd_kafka_t *producer) {
    char reason[512];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(TEXT(topic), (int)NUMBER(partitions), 1, reason, sizeof reason);
    if (!topic) errx(2, "%s", reason);
    rd_kafka_queue_t *answers = rd_kafka_queue_new(producer);
    rd_kafka_CreateTopics(producer, &topic, 1, NULL, answers);
    rd_kafka_event_t *answer = rd_kafka_queue_poll(answers, -1);
    if (rd_kafka_event_error(answer)) errx(1, "no topic: %s", rd_kafka_event_error_string(answer));
    size_t count;
    const rd_kafka_topic_result_t *result =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count)[0];
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        errx(1, "no topic: %s", rd_kafka_err2str(code));
    rd_kafka_event_destroy(answer);
    rd_kafka_queue_destroy(answers);
    rd_kafka_NewTopic_destroy(topic);

    /* A partition answers a moment after it is created, and a batch that it refuses is retried slowly. */
    int64_t low, high;
    for (int32_t partition = 0, tries = 0; partition < NUMBER(partitions); partition++)
        while (rd_kafka_query_watermark_offsets(producer, TEXT(topic), partition, &low, &high, 1000)) {
            if (++tries > 1200) errx(1, "partition %d has no leader", partition);
            usleep(50000);
        }
}

static void send_record(rd_kafka_t *producer, rd_kafka_topic_t *topic, int32_t partition, generated record,
                        int64_t time_ms) {
    rd_kafka_resp_err_t code;
    while ((code = rd_kafka_producev(producer, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(partition),
                                     RD_KAFKA_V_KEY(record.key.data, record.key.size),
                                     RD_KAFKA_V_VALUE((void *)record.value.data, record.value.size),
                                     RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_TIMESTAMP(time_ms),
                                     RD_KAFKA_V_END)) == RD_KAFKA_RESP_ERR__QUEUE_FULL)
        rd_kafka_poll(producer, 2);
    if (code) errx(1, "not sent: %s", rd_kafka_err2str(code));
}

static void fill(rd_kafka_t *producer) {
    workload_shape shape = {TEXT(format),      strcmp(TEXT(distribution), "zipf") == 0,
                            NUMBER(series),    NUMBER(points),
                            NUMBER(window_ms), NUMBER(seed)};
    workload *source = workload_create(&shape, stdout);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, TEXT(topic), NULL);
    if (!topic) errx(1, "%s", rd_kafka_err2str(rd_kafka_last_error()));
    int64_t records = NUMBER(records), rate = NUMBER(rate), partitions = NUMBER(partitions);
    int64_t span_ms = NUMBER(windows) * shape.window_ms, span_records = NUMBER(span_records);
    int64_t start_ms = wall_ms();
    for (int64_t i = 0; i < records; i++) {
        int64_t time_ms = rate ? start_ms + i * 1000 / rate : FIRST_WINDOW_MS + i * span_ms / span_records;
        int64_t early_ms = rate ? time_ms - wall_ms() : 0;
        if (early_ms > 0) usleep((useconds_t)early_ms * 1000);
        generated record = workload_next(source, time_ms);
        /* By number, not by hash: uniform keys then load every partition alike. */
        send_record(producer, topic, (int32_t)(record.app % partitions), record, time_ms);
    }
    workload_end_window(source);
    if (rd_kafka_flush(producer, TIMEOUT_MS)) errx(1, "the broker did not take every record");
    rd_kafka_topic_destroy(topic);
}

int main(int argc, char **argv) {
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option >= OPTION_COUNT) return 2;
        values[option] = optarg;
    }
    if (!TEXT(brokers) || !TEXT(topic)) errx(2, "--brokers and --topic are required");
    rd_kafka_t *producer = open_producer();
    create_topic(producer);
    fill(producer);
    rd_kafka_destroy(producer);
    return fflush(stdout) != 0;
}
