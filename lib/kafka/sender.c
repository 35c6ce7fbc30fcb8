#include "kafka/sender.h"

#include "base/clock.h"
#include "base/error.h"
#include "kafka/client.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { LOSS_LOG_INTERVAL_MS = 10000 };

struct wr_sender {
    wr_kafka_client client;
    rd_kafka_topic_t *topic;
    atomic_uint_fast64_t pending;
    uint64_t settled; /* in the current poll */
    int64_t next_loss_log_ms;

    pthread_mutex_t loss_lock; /* guards the rest */
    uint64_t unreported_losses, unlogged_losses;
    wr_error loss_cause;
};

static const wr_kafka_property defaults[] = {
    {"enable.idempotence", "true", false},
    /* A partition that does not know the producer yet takes any first batch. If an earlier one was
     * refused meanwhile, as on a new topic, librdkafka then reports that one as delivered too. */
    {"max.in.flight", "1", false},
    {"partitioner", "murmur2_random", false},
    {"allow.auto.create.topics", "false", false},
    {"compression.codec", "lz4", false},
    {"queue.buffering.max.kbytes", "32768", false},
    {"delivery.report.only.error", "false", true},
    {NULL, NULL, false},
};

void wr_sender_note_loss(wr_sender *sender, const char *cause) {
    pthread_mutex_lock(&sender->loss_lock);
    /* The first cause is the telling one: later losses tend to follow from it. */
    if (sender->unreported_losses == 0 || sender->unlogged_losses == 0)
        wr_fail(&sender->loss_cause, WR_FAILED, "%s", cause);
    sender->unreported_losses++;
    sender->unlogged_losses++;
    pthread_mutex_unlock(&sender->loss_lock);
}

static wr_status take_losses(wr_sender *sender, uint64_t *losses, wr_error *error) {
    wr_status status = WR_OK;
    pthread_mutex_lock(&sender->loss_lock);
    if (*losses)
        status = wr_fail(error, WR_FAILED, "%" PRIu64 " %s not delivered to topic \"%s\": %s", *losses,
                         *losses == 1 ? "record was" : "records were", rd_kafka_topic_name(sender->topic),
                         sender->loss_cause.message);
    *losses = 0;
    pthread_mutex_unlock(&sender->loss_lock);
    return status;
}

wr_status wr_sender_report_losses(wr_sender *sender, wr_error *error) {
    return take_losses(sender, &sender->unreported_losses, error);
}

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque) {
    (void)handle;
    wr_sender *sender = opaque;
    if (message->err) wr_sender_note_loss(sender, rd_kafka_err2str(message->err));
    sender->settled++;
}

void wr_sender_poll(wr_sender *sender, int timeout_ms) {
    rd_kafka_poll(sender->client.handle, timeout_ms);
    wr_error losses;
    int64_t now_ms = wr_steady_ms();
    if (now_ms >= sender->next_loss_log_ms &&
        take_losses(sender, &sender->unlogged_losses, &losses) != WR_OK) {
        wr_log(&sender->client.config->logger, WR_LOG_ERROR, "%s", losses.message);
        sender->next_loss_log_ms = now_ms + LOSS_LOG_INTERVAL_MS;
    }
    sender->pending -= sender->settled;
    sender->settled = 0;
}

void wr_sender_wake(wr_sender *sender) {
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(sender->client.handle);
    rd_kafka_queue_yield(queue);
    rd_kafka_queue_destroy(queue);
}

uint64_t wr_sender_pending(const wr_sender *sender) {
    return sender->pending;
}

wr_status wr_sender_send(wr_sender *sender, const wr_record *record, wr_error *error) {
    sender->pending++;
    rd_kafka_resp_err_t code = rd_kafka_producev(
        sender->client.handle, RD_KAFKA_V_RKT(sender->topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_TIMESTAMP(record->timestamp_ms > 0 ? record->timestamp_ms : 0), RD_KAFKA_V_END);
    if (!code) return WR_OK;
    sender->pending--;

    if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL) return WR_RETRY;
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
        return wr_fail(error, WR_BAD_RECORD, "a record of %zu bytes is too large for kafka.message.max.bytes",
                       record->key.size + record->value.size);
    char fatal[512];
    bool stopped = rd_kafka_fatal_error(sender->client.handle, fatal, sizeof fatal);
    return wr_fail(error, WR_FAILED, "cannot send to topic \"%s\": %s", rd_kafka_topic_name(sender->topic),
                   stopped ? fatal : rd_kafka_err2str(code));
}

int32_t wr_sender_hash(wr_text key, int32_t buckets) {
    return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size, buckets, NULL, NULL);
}

static wr_status open_topic(wr_sender *sender, const wr_config *config, wr_error *error) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    sender->client.quiet = true;
    WR_TRY(wr_kafka_client_open(&sender->client, RD_KAFKA_PRODUCER, conf, config, defaults, error));

    const char *topic = config->topics.items[0];
    int32_t partitions;
    WR_TRY(
        wr_kafka_count_partitions(&sender->client, topic, (int)config->start_timeout_ms, &partitions, error));
    sender->client.quiet = false;
    sender->topic = rd_kafka_topic_new(sender->client.handle, topic, NULL);
    if (sender->topic) return WR_OK;
    return wr_fail(error, WR_FAILED, "cannot use topic \"%s\": %s", topic,
                   rd_kafka_err2str(rd_kafka_last_error()));
}

wr_status wr_sender_create(wr_sender **out, const wr_config *config, wr_error *error) {
    if (!config->brokers) return wr_fail(error, WR_MISUSE, "a producer needs the setting \"brokers\"");
    if (config->topics.count != 1) return wr_fail(error, WR_MISUSE, "a producer needs exactly one \"topic\"");
    wr_sender *sender = calloc(1, sizeof *sender);
    if (!sender) return wr_fail_no_memory(error);
    pthread_mutex_init(&sender->loss_lock, NULL);
    wr_status status = open_topic(sender, config, error);
    if (status == WR_OK)
        *out = sender;
    else
        wr_sender_destroy(sender);
    return status;
}

void wr_sender_destroy(wr_sender *sender) {
    if (!sender) return;
    if (sender->topic) rd_kafka_topic_destroy(sender->topic);
    if (sender->client.handle) rd_kafka_destroy(sender->client.handle);
    pthread_mutex_destroy(&sender->loss_lock);
    free(sender);
}
