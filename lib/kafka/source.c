#include "kafka/source.h"

#include "base/clock.h"
#include "base/error.h"
#include "flush/headers.h"
#include "kafka/consumer.h"
#include "kafka/prefetch.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum { OFFSETS_TIMEOUT_MS = 2000, CLOSE_POLL_MS = 10, LONGEST_CLOSE_MS = 15000, SUBSCRIBE_WAIT_MS = 200 };

static void on_partition_error(wr_kafka_consumer *consumer, wr_feed *feed,
                               const rd_kafka_message_t *message) {
    const wr_source_listener *listener = &consumer->source.listener;
    int64_t low, high;
    wr_error reason;
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        listener->end_of_log(listener->user, feed, message->offset);
        break;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        if (rd_kafka_query_watermark_offsets(consumer->client.handle, feed->topic, feed->partition, &low,
                                             &high, OFFSETS_TIMEOUT_MS))
            listener->interrupted(listener->user, feed);
        else
            listener->out_of_range(listener->user, feed, low, high);
        break;
    /* librdkafka would go on behind these, and so skip records. */
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        wr_fail(
            &reason, WR_FAILED,
            "the records at offset %" PRId64
            " cannot be decoded: %s. `windrow-admin resume --partition %d --offset N` goes on behind them",
            message->offset, rd_kafka_message_errstr(message), feed->partition);
        listener->broken(listener->user, feed, reason.message);
        break;
    default:
        wr_log(&consumer->client.config->logger, WR_LOG_WARNING, "%s[%d]: %s", feed->topic, feed->partition,
               rd_kafka_message_errstr(message));
        listener->interrupted(listener->user, feed);
    }
}

static wr_kafka_feed *feed_of(const wr_kafka_consumer *consumer, const rd_kafka_message_t *message) {
    return message->rkt ? wr_consumer_find(consumer, rd_kafka_topic_name(message->rkt), message->partition)
                        : NULL;
}

static void on_message(rd_kafka_message_t *message, void *opaque) {
    wr_kafka_consumer *consumer = opaque;
    wr_kafka_feed *feed = consumer->last_feed;
    if (!feed || message->partition != feed->feed.partition || message->rkt != consumer->last_topic) {
        if (!consumer->served_records) {
            consumer->served_records = true;
            wr_kafka_wake_fetchers(consumer->client.handle);
        }
        consumer->last_topic = message->rkt;
        consumer->last_feed = feed = feed_of(consumer, message);
    }
    if (!feed || !feed->is_live) return;
    if (message->err) {
        on_partition_error(consumer, &feed->feed, message);
        return;
    }
    const wr_source_listener *listener = &consumer->source.listener;
    wr_record record = {.key = {message->key, message->key_len},
                        .value = {message->payload, message->len},
                        .offset = message->offset,
                        .timestamp_ms = rd_kafka_message_timestamp(message, NULL)};
    feed->next_offset = message->offset + 1;
    consumer->value_bytes += message->len;
    consumer->in_hand = message;
    bool goes_on = listener->record(listener->user, &feed->feed, &record);
    consumer->in_hand = NULL;
    if (goes_on) return;
    consumer->ended_early = true;
    rd_kafka_yield(consumer->client.handle);
}

static void serve_group(wr_kafka_consumer *consumer) {
    const wr_source_listener *listener = &consumer->source.listener;
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(consumer->client.handle, 0));
         rd_kafka_message_destroy(message)) {
        /* A record that missed the forwarding would leave a hole. */
        wr_kafka_feed *feed = feed_of(consumer, message);
        if (feed && feed->is_live) listener->interrupted(listener->user, &feed->feed);
        if (message->err)
            wr_log(&consumer->client.config->logger, WR_LOG_WARNING, "Kafka: %s",
                   rd_kafka_message_errstr(message));
    }
    char reason[512];
    if (rd_kafka_fatal_error(consumer->client.handle, reason, sizeof reason))
        listener->broken(listener->user, NULL, reason);

    if (consumer->outages_handled == consumer->client.outages) return;
    consumer->outages_handled = consumer->client.outages;
    wr_feed_cursor cursor = {0};
    for (wr_kafka_feed *feed; (feed = wr_consumer_next_feed(consumer, &cursor));)
        if (feed->is_wanted) listener->interrupted(listener->user, &feed->feed);
}

/* Serving in bulk takes the whole queue aside, so the fetchers fill it again, and what is left over
 * comes on top. Records served singly stay where the fetchers count them, so a listener that cannot
 * keep up does not draw the whole log into memory. */
static void serve_records(wr_kafka_consumer *consumer) {
    bool has_leftovers = consumer->ended_early;
    bool may_grow = consumer->source.spare_bytes >= WR_GROWN_PREFETCH_BYTES;
    if (!may_grow) wr_kafka_shrink_fetches(consumer->client.handle, &consumer->fetch_bytes);
    consumer->last_feed = NULL;
    consumer->value_bytes = 0;
    consumer->served_records = consumer->ended_early = false;
    if (!has_leftovers) {
        int taken = rd_kafka_consume_callback_queue(consumer->record_queue, 0, on_message, consumer);
        /* Outdated messages fill the queue too, and never reach the callback. */
        if (taken > 0 && !consumer->served_records) wr_kafka_wake_fetchers(consumer->client.handle);
        if (may_grow && taken > 0 && !consumer->ended_early)
            wr_kafka_fit_fetches(consumer->client.handle, &consumer->fetch_bytes, (size_t)taken,
                                 consumer->value_bytes);
        return;
    }
    rd_kafka_message_t *message;
    for (size_t left = rd_kafka_queue_length(consumer->record_queue);
         left > 0 && !consumer->ended_early && (message = rd_kafka_consume_queue(consumer->record_queue, 0));
         left--) {
        on_message(message, consumer);
        rd_kafka_message_destroy(message);
    }
    wr_kafka_wake_fetchers(consumer->client.handle);
}

static bool serve(wr_kafka_consumer *consumer, bool with_records) {
    serve_group(consumer);
    /* While a revocation waits for its answer, any change of the assignment would be taken for it. */
    if (consumer->must_reassign && !consumer->is_revoking) {
        wr_consumer_reassign(consumer);
        serve_group(consumer);
    }
    wr_consumer_rejoin_if_asked(consumer);
    wr_consumer_mirror_offsets(consumer);
    if (with_records) serve_records(consumer);
    return !with_records || !consumer->ended_early;
}

static bool poll_source(wr_source *source, int timeout_ms, bool with_records) {
    wr_kafka_consumer *consumer = wr_consumer_of(source);
    bool has_work = (consumer->must_reassign && !consumer->is_revoking) ||
                    (with_records && rd_kafka_queue_length(consumer->record_queue) > 0);
    eventfd_t wakes;
    if (!has_work && timeout_ms > 0 &&
        poll(&(struct pollfd){.fd = consumer->wake_fd, .events = POLLIN}, 1, timeout_ms) > 0)
        eventfd_read(consumer->wake_fd, &wakes);
    return serve(consumer, with_records);
}

static void start(wr_source *source, wr_feed *feed, int64_t offset) {
    wr_kafka_feed *ours = (wr_kafka_feed *)feed;
    ours->next_offset = offset;
    ours->is_wanted = wr_consumer_of(source)->must_reassign = true;
}

static void stop(wr_source *source, wr_feed *feed) {
    wr_kafka_feed *ours = (wr_kafka_feed *)feed;
    ours->is_wanted = ours->is_live = false;
    wr_consumer_of(source)->must_reassign = true;
}

static void rejoin(wr_source *source) {
    wr_consumer_of(source)->must_rejoin = true;
}

static void mirror(wr_source *source, wr_feed *feed, int64_t next_offset) {
    ((wr_kafka_feed *)feed)->mirror_offset = next_offset;
    wr_consumer_of(source)->must_mirror = true;
}

static int64_t known_end(wr_source *source, const wr_feed *feed) {
    int64_t low, high;
    return rd_kafka_get_watermark_offsets(wr_consumer_of(source)->client.handle, feed->topic, feed->partition,
                                          &low, &high) ||
                   high < 0
               ? -1
               : high;
}

/* librdkafka parses them only when asked, so a processor that reads none pays nothing. */
static rd_kafka_headers_t *headers_in_hand(wr_source *source) {
    const rd_kafka_message_t *message = wr_consumer_of(source)->in_hand;
    rd_kafka_headers_t *headers;
    return message && !rd_kafka_message_headers(message, &headers) ? headers : NULL;
}

static wr_text find_header(void *source, const char *name) {
    const rd_kafka_headers_t *headers = headers_in_hand(source);
    const void *value;
    size_t size;
    if (!headers || rd_kafka_header_get_last(headers, name, &value, &size)) return wr_span(NULL, 0);
    return value ? wr_span(value, size) : wr_str("");
}

static void copy_headers(wr_source *source, wr_buffer *to) {
    const rd_kafka_headers_t *headers = headers_in_hand(source);
    const char *name;
    const void *value;
    size_t size;
    for (size_t i = 0; headers && !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++)
        wr_headers_append(to, name, wr_span(value, value ? size : 0));
}

/* The store holds the truth, so a mirrored offset that fails is worth no more than a debug line. */
static void on_mirrored(rd_kafka_t *, rd_kafka_resp_err_t code, rd_kafka_topic_partition_list_t *,
                        void *opaque) {
    if (code)
        wr_log(&((wr_kafka_client *)opaque)->config->logger, WR_LOG_DEBUG, "Kafka: offsets not mirrored: %s",
               rd_kafka_err2str(code));
}

/* A consumer that finds its coordinator before it has subscribed waits two seconds to join. */
static int open_socket_once_subscribed(int domain, int type, int protocol, void *opaque) {
    const wr_kafka_consumer *consumer = opaque;
    for (int waited_ms = 0; !consumer->has_subscribed && waited_ms < SUBSCRIBE_WAIT_MS; waited_ms++)
        poll(NULL, 0, 1);
    return socket(domain, type | SOCK_CLOEXEC, protocol);
}

static wr_status join(wr_kafka_consumer *consumer, const wr_config *config, wr_error *error) {
    if (!(consumer->topics = calloc(config->topics.count, sizeof *consumer->topics)))
        return wr_fail_no_memory(error);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_rebalance_cb(conf, wr_consumer_on_rebalance);
    rd_kafka_conf_set_offset_commit_cb(conf, on_mirrored);
    rd_kafka_conf_set_socket_cb(conf, open_socket_once_subscribed);
    wr_kafka_property defaults[WR_MOST_CONSUMER_DEFAULTS];
    wr_kafka_consumer_defaults(config, defaults);
    WR_TRY(wr_kafka_client_open(&consumer->client, RD_KAFKA_CONSUMER, conf, config, defaults, error));

    rd_kafka_t *handle = consumer->client.handle;
    rd_kafka_poll_set_consumer(handle);
    consumer->group_queue = rd_kafka_queue_get_consumer(handle);
    if (!consumer->group_queue) return wr_fail(error, WR_MISUSE, "kafka.group.id must not be empty");
    consumer->record_queue = rd_kafka_queue_new(handle);
    const eventfd_t one = 1;
    rd_kafka_queue_io_event_enable(consumer->group_queue, consumer->wake_fd, &one, sizeof one);
    rd_kafka_queue_io_event_enable(consumer->record_queue, consumer->wake_fd, &one, sizeof one);
    rd_kafka_resp_err_t code = wr_consumer_subscribe(consumer);
    consumer->has_subscribed = true;
    return code ? wr_fail(error, WR_FAILED, "cannot subscribe: %s", rd_kafka_err2str(code)) : WR_OK;
}

wr_status wr_kafka_source_open(wr_source **out, const wr_config *config, int wake_fd, wr_error *error) {
    static const wr_source_ops ops = {poll_source, start,  stop,     wr_consumer_release,
                                      rejoin,      mirror, known_end};
    wr_kafka_consumer *consumer = malloc(sizeof *consumer);
    if (!consumer) return wr_fail_no_memory(error);
    *consumer =
        (wr_kafka_consumer){.client.config = config,
                            .source = {.ops = &ops, .find_header = find_header, .copy_headers = copy_headers},
                            .wake_fd = wake_fd,
                            .fetch_bytes = wr_kafka_adjustable_fetch_bytes(config)};
    wr_status status = join(consumer, config, error);
    if (status == WR_OK)
        *out = &consumer->source;
    else
        wr_kafka_source_destroy(&consumer->source);
    return status;
}

static void await_close(wr_kafka_consumer *consumer, int64_t deadline_ms) {
    while (consumer->closing_queue && !rd_kafka_consumer_closed(consumer->client.handle) &&
           wr_steady_ms() < deadline_ms)
        rd_kafka_queue_poll_callback(consumer->closing_queue, CLOSE_POLL_MS);
}

void wr_kafka_source_leave(wr_source *source, int64_t deadline_ms) {
    wr_kafka_consumer *consumer = wr_consumer_of(source);
    rd_kafka_t *handle = consumer->client.handle;
    consumer->is_leaving = consumer->client.quiet = true;
    if (consumer->is_revoking) wr_consumer_release(source);
    consumer->mirror_after_ms = 0;
    wr_consumer_mirror_offsets(consumer);
    while ((consumer->risk = wr_kafka_destroy_risk(consumer)) != WR_DESTROY_IS_SAFE &&
           wr_steady_ms() < deadline_ms)
        rd_kafka_queue_poll_callback(consumer->group_queue, CLOSE_POLL_MS);
    /* A close alone never tells the group that a cooperative member without partitions has left. */
    if (!wr_consumer_next_feed(consumer, &(wr_feed_cursor){0})) rd_kafka_unsubscribe(handle);

    rd_kafka_queue_t *closing = rd_kafka_queue_new(handle);
    rd_kafka_error_t *refused = rd_kafka_consumer_close_queue(handle, closing);
    if (refused)
        rd_kafka_queue_destroy(closing);
    else
        consumer->closing_queue = closing;
    rd_kafka_error_destroy(refused);
    await_close(consumer, deadline_ms);
}

void wr_kafka_source_destroy(wr_source *source) {
    wr_kafka_consumer *consumer = wr_consumer_of(source);
    /* A handle destroyed in mid-close waits for ever, for the answer to its last revoke or its request to
     * leave. That request times out by itself. */
    await_close(consumer, wr_steady_ms() + LONGEST_CLOSE_MS);
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the source lies inside its consumer */
    if (consumer->closing_queue) rd_kafka_queue_destroy(consumer->closing_queue);
    rd_kafka_queue_t *queues[] = {consumer->group_queue, consumer->record_queue};
    for (size_t i = 0; i < 2 && queues[i]; i++) {
        rd_kafka_queue_io_event_enable(queues[i], -1, NULL, 0);
        rd_kafka_queue_destroy(queues[i]);
    }
    if (consumer->risk == WR_DESTROY_ABORTS && !consumer->was_assigned) {
        wr_log(&consumer->client.config->logger, WR_LOG_WARNING,
               "Kafka: stopped while joining the group. librdkafka %s cannot free such a consumer; 2.3 can",
               rd_kafka_version_str());
        wr_kafka_client_abandon(&consumer->client);
        return;
    }
    if (consumer->client.handle)
        rd_kafka_destroy_flags(consumer->client.handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    for (size_t i = 0; consumer->topics && i < consumer->client.config->topics.count; i++) {
        for (int32_t partition = 0; partition < consumer->topics[i].capacity; partition++)
            free(consumer->topics[i].feeds[partition]);
        free(consumer->topics[i].feeds);
    }
    free(consumer->topics);
    free(consumer);
}
