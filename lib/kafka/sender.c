#include "kafka/sender.h"

#include "base/clock.h"
#include "base/error.h"
#include "kafka/outlet.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <windrow/outbox.h>

enum { LOSS_LOG_INTERVAL_MS = 10000, LONGEST_PURGE_MS = 1000 };

struct wr_sender {
    wr_kafka_client client;
    bool spreads;
    wr_outlet *own;
    atomic_uint_fast64_t pending, records_sent, records_failed, records_spread, points_sent, points_failed;
    uint64_t settled; /* in the current poll */
    int64_t next_loss_log_ms;

    pthread_mutex_t lock; /* guards the rest */
    void *outlets;        /* a tree, by name */
    uint64_t unreported_losses, unlogged_losses;
    wr_error loss_cause;
};

/* Travels with a record whose fate is of further interest. */
typedef struct receipt {
    wr_delivery_fn delivered;
    void *user;
    size_t points;
} receipt;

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

static void note_loss(wr_sender *sender, const char *topic, size_t points, const char *cause) {
    sender->records_failed++;
    sender->points_failed += points;
    pthread_mutex_lock(&sender->lock);
    /* The first cause is the telling one: later losses tend to follow from it. */
    if (sender->unreported_losses == 0 || sender->unlogged_losses == 0)
        wr_fail(&sender->loss_cause, WR_FAILED, "to topic \"%s\": %s", topic, cause);
    sender->unreported_losses++;
    sender->unlogged_losses++;
    pthread_mutex_unlock(&sender->lock);
}

static wr_status take_losses(wr_sender *sender, uint64_t *losses, wr_error *error) {
    wr_status status = WR_OK;
    pthread_mutex_lock(&sender->lock);
    if (*losses)
        status = wr_fail(error, WR_FAILED, "%" PRIu64 " %s not delivered %s", *losses,
                         *losses == 1 ? "record was" : "records were", sender->loss_cause.message);
    *losses = 0;
    pthread_mutex_unlock(&sender->lock);
    return status;
}

wr_status wr_sender_report_losses(wr_sender *sender, wr_error *error) {
    return take_losses(sender, &sender->unreported_losses, error);
}

static wr_status status_of_delivery(rd_kafka_resp_err_t code) {
    if (code == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT) return WR_TIMEOUT;
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) return WR_BAD_RECORD;
    return code ? WR_FAILED : WR_OK;
}

static void on_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *opaque) {
    wr_sender *sender = opaque;
    receipt *fate = message->_private;
    size_t points = fate ? fate->points : 0;
    const char *cause = rd_kafka_err2str(message->err);
    if (message->err) {
        note_loss(sender, rd_kafka_topic_name(message->rkt), points, cause);
    } else {
        sender->records_sent++;
        if (points) sender->points_sent += points;
    }
    if (fate && fate->delivered) fate->delivered(fate->user, status_of_delivery(message->err), cause);
    free(fate);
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

wr_status wr_sender_check_ready(wr_sender *sender, int timeout_ms, wr_error *why) {
    if (wr_sender_totals(sender).is_broken)
        return wr_fail(why, WR_FAILED, "Kafka takes nothing more from this producer");
    rd_kafka_resp_err_t code = wr_kafka_ping(&sender->client, timeout_ms);
    return code ? wr_fail(why, WR_RETRY, "Kafka does not answer: %s", rd_kafka_err2str(code)) : WR_OK;
}

wr_producer_totals wr_sender_totals(wr_sender *sender) {
    return (wr_producer_totals){.records_sent = sender->records_sent,
                                .records_failed = sender->records_failed,
                                .records_spread = sender->records_spread,
                                .points_sent = sender->points_sent,
                                .points_failed = sender->points_failed,
                                .records_pending = sender->pending,
                                .is_broken = rd_kafka_fatal_error(sender->client.handle, NULL, 0)};
}

static int compare_names(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static wr_status add_outlet(wr_sender *sender, const char *name, wr_outlet **out, wr_error *error) {
    WR_TRY(wr_outlet_open(out, &sender->client, name, sender->spreads, error));
    if (tsearch(*out, &sender->outlets, compare_names)) return WR_OK;
    wr_outlet_close(*out);
    return wr_fail_no_memory(error);
}

static wr_status find_outlet(wr_sender *sender, const char *name, wr_outlet **out, wr_error *error) {
    *out = sender->own;
    if (!name) return wr_sender_check_own_topic(sender, error);
    pthread_mutex_lock(&sender->lock);
    wr_outlet **found = tfind(&name, &sender->outlets, compare_names);
    if (found) *out = *found;
    wr_status status = found ? WR_OK : add_outlet(sender, name, out, error);
    pthread_mutex_unlock(&sender->lock);
    return status;
}

wr_status wr_sender_check_own_topic(const wr_sender *sender, wr_error *error) {
    return sender->own ? WR_OK
                       : wr_fail(error, WR_MISUSE, "this needs a producer with exactly one \"topic\"");
}

static rd_kafka_headers_t *list_headers(const wr_envelope *envelope, bool may_spread) {
    if (envelope->header_count == 0 && !may_spread) return NULL;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(envelope->header_count + may_spread);
    for (size_t i = 0; i < envelope->header_count; i++) {
        wr_tag header = envelope->headers[i];
        rd_kafka_header_add(headers, header.name.size ? header.name.data : "", (ssize_t)header.name.size,
                            header.value.data, (ssize_t)header.value.size);
    }
    if (may_spread) rd_kafka_header_add(headers, WR_SPREAD_HEADER, -1, "", 0);
    return headers;
}

static wr_status explain_refusal(wr_sender *sender, const wr_outlet *outlet, const wr_record *record,
                                 rd_kafka_resp_err_t code, wr_error *error) {
    if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL) return wr_fail(error, WR_RETRY, "the queue to Kafka is full");
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
        return wr_fail(error, WR_BAD_RECORD, "a record of %zu bytes is too large for kafka.message.max.bytes",
                       record->key.size + record->value.size);
    char fatal[512];
    bool stopped = rd_kafka_fatal_error(sender->client.handle, fatal, sizeof fatal);
    return wr_fail(error, WR_FAILED, "cannot send to topic \"%s\": %s", outlet->name,
                   stopped ? fatal : rd_kafka_err2str(code));
}

static wr_status produce(wr_sender *sender, wr_outlet *outlet, const wr_record *record,
                         const wr_envelope *envelope, size_t points, wr_error *error) {
    receipt *fate = NULL;
    if (envelope->delivered || points) {
        if (!(fate = malloc(sizeof *fate))) return wr_fail_no_memory(error);
        *fate = (receipt){envelope->delivered, envelope->user, points};
    }
    wr_route route = wr_outlet_route(outlet, record->key);
    rd_kafka_headers_t *headers = list_headers(envelope, route.may_spread);
    sender->pending++;
    rd_kafka_resp_err_t code = rd_kafka_producev(
        sender->client.handle, RD_KAFKA_V_RKT(outlet->topic), RD_KAFKA_V_PARTITION(route.partition),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_TIMESTAMP(record->timestamp_ms > 0 ? record->timestamp_ms : 0),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(fate), RD_KAFKA_V_END);
    if (!code) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): on_delivery frees the receipt */
        if (route.is_spread) sender->records_spread++;
        return WR_OK;
    }
    sender->pending--;
    free(fate);
    if (headers) rd_kafka_headers_destroy(headers);
    return explain_refusal(sender, outlet, record, code, error);
}

static const wr_envelope plain_envelope;

wr_status wr_sender_send(wr_sender *sender, const wr_record *record, const wr_envelope *envelope,
                         wr_error *error) {
    if (!envelope) envelope = &plain_envelope;
    wr_outlet *outlet;
    WR_TRY(find_outlet(sender, envelope->topic, &outlet, error));
    WR_TRY(produce(sender, outlet, record, envelope, 0, error));
    wr_outlet_count(outlet, record->key, record->value.size);
    return WR_OK;
}

void wr_sender_count_point(wr_sender *sender, wr_text key) {
    wr_outlet_count(sender->own, key, 0);
}

wr_status wr_sender_send_points(wr_sender *sender, const wr_record *record, size_t points) {
    wr_error refusal;
    wr_status status = produce(sender, sender->own, record, &plain_envelope, points, &refusal);
    if (status != WR_OK && status != WR_RETRY && status != WR_NO_MEMORY)
        note_loss(sender, sender->own->name, points, refusal.message);
    return status;
}

static wr_status connect_to_topics(wr_sender *sender, const wr_config *config, wr_error *error) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    sender->client.quiet = true;
    WR_TRY(wr_kafka_client_open(&sender->client, RD_KAFKA_PRODUCER, conf, config, defaults, error));

    int timeout_ms = (int)config->start_timeout_ms;
    if (config->topics.count == 0 && timeout_ms > 0)
        WR_TRY(wr_kafka_await_broker(&sender->client, timeout_ms, error));
    for (size_t i = 0; i < config->topics.count; i++) {
        wr_outlet *outlet;
        int32_t partitions;
        WR_TRY(find_outlet(sender, config->topics.items[i], &outlet, error));
        WR_TRY(wr_kafka_count_partitions(&sender->client, outlet->name, timeout_ms, &partitions, error));
        outlet->partitions = partitions;
        if (config->topics.count == 1) sender->own = outlet;
    }
    sender->client.quiet = false;
    return WR_OK;
}

wr_status wr_sender_create(wr_sender **out, const wr_config *config, bool spreads, wr_error *error) {
    if (!config->brokers) return wr_fail(error, WR_MISUSE, "a producer needs the setting \"brokers\"");
    wr_sender *sender = calloc(1, sizeof *sender);
    if (!sender) return wr_fail_no_memory(error);
    sender->spreads = spreads;
    pthread_mutex_init(&sender->lock, NULL);
    wr_status status = connect_to_topics(sender, config, error);
    if (status == WR_OK)
        *out = sender;
    else
        wr_sender_destroy(sender);
    return status;
}

/* Each callback is owed its call. A record between two of librdkafka's queues escapes one purge. */
static void fail_pending(wr_sender *sender) {
    sender->next_loss_log_ms = INT64_MAX;
    for (int64_t deadline_ms = wr_steady_ms() + LONGEST_PURGE_MS;
         sender->pending && wr_steady_ms() < deadline_ms;) {
        rd_kafka_purge(sender->client.handle,
                       RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
        wr_sender_poll(sender, 10);
    }
}

void wr_sender_destroy(wr_sender *sender) {
    if (!sender) return;
    fail_pending(sender);
    tdestroy(sender->outlets, wr_outlet_close);
    if (sender->client.handle) rd_kafka_destroy(sender->client.handle);
    pthread_mutex_destroy(&sender->lock);
    free(sender);
}
