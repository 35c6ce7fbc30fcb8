/* The inside of the Kafka source. Group events arrive on librdkafka's consumer queue, and records on
 * a queue of our own to which the partitions are forwarded, so that each can be served alone. */
#ifndef WR_KAFKA_CONSUMER_H
#define WR_KAFKA_CONSUMER_H

#include "flush/source.h"
#include "kafka/client.h"

typedef struct wr_kafka_feed {
    wr_feed feed;
    int64_t next_offset;   /* to fetch; -1 for the oldest */
    int64_t mirror_offset; /* not yet told to the group, or -1 */
    bool is_wanted;
    bool is_fetching; /* assigned in librdkafka */
    bool is_live;     /* and from where it was last started, so its records are passed on */
    bool is_revoked;
} wr_kafka_feed;

typedef struct wr_kafka_topic {
    wr_kafka_feed **feeds; /* by partition; NULL where not ours */
    int32_t capacity, partitions;
} wr_kafka_topic;

typedef enum wr_destroy_risk {
    WR_DESTROY_IS_SAFE,
    WR_DESTROY_MAY_SOON_ABORT,
    WR_DESTROY_ABORTS
} wr_destroy_risk;

typedef struct wr_kafka_consumer {
    wr_kafka_client client;
    wr_source source;
    rd_kafka_queue_t *group_queue, *record_queue;
    rd_kafka_queue_t *closing_queue; /* once a close has begun */
    wr_destroy_risk risk;            /* as it began */
    int wake_fd;
    wr_kafka_topic *topics; /* as in the config */

    bool is_eager, was_assigned, is_revoking, is_rebalancing, is_leaving;
    bool must_reassign, must_mirror, must_rejoin, is_unsubscribed;
    int64_t mirror_after_ms, rejoin_after_ms;
    uint64_t outages_handled;
    size_t fetch_bytes; /* 0 where it is fixed */
    _Atomic bool has_subscribed;

    /* Of the latest poll for records. */
    const rd_kafka_topic_t *last_topic;
    wr_kafka_feed *last_feed;
    const rd_kafka_message_t *in_hand; /* while the listener has its record */
    size_t value_bytes;
    bool served_records, ended_early;
} wr_kafka_consumer;

static inline wr_kafka_consumer *wr_consumer_of(wr_source *source) {
    return (wr_kafka_consumer *)((char *)source - offsetof(wr_kafka_consumer, source));
}

/* group.c: who owns what, and what is being fetched. */
void wr_consumer_on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event,
                              rd_kafka_topic_partition_list_t *list, void *opaque);
wr_kafka_feed *wr_consumer_find(const wr_kafka_consumer *consumer, const char *topic, int32_t partition);
/* Walks the feeds from a zeroed cursor; NULL at the end. */
typedef struct wr_feed_cursor {
    size_t topic;
    int32_t partition;
} wr_feed_cursor;
wr_kafka_feed *wr_consumer_next_feed(const wr_kafka_consumer *consumer, wr_feed_cursor *cursor);
rd_kafka_resp_err_t wr_consumer_subscribe(wr_kafka_consumer *consumer);
void wr_consumer_reassign(wr_kafka_consumer *consumer);
void wr_consumer_release(wr_source *source);
void wr_consumer_rejoin_if_asked(wr_kafka_consumer *consumer);
void wr_consumer_mirror_offsets(wr_kafka_consumer *consumer);

/* versions.c: all that differs between releases of librdkafka. */
enum { WR_MOST_CONSUMER_DEFAULTS = 24 };
/* Fills a list that ends with a NULL name. It points into `config`. */
void wr_kafka_consumer_defaults(const wr_config *config,
                                wr_kafka_property defaults[WR_MOST_CONSUMER_DEFAULTS]);
/* The size that fetches start at, or 0 where it stays as configured. */
size_t wr_kafka_adjustable_fetch_bytes(const wr_config *config);
/* Call with all that one poll found in the queue. */
void wr_kafka_fit_fetches(rd_kafka_t *handle, size_t *fetch_bytes, size_t records, size_t value_bytes);
void wr_kafka_shrink_fetches(rd_kafka_t *handle, size_t *fetch_bytes);
/* Call when a poll has taken records off the queue. */
void wr_kafka_wake_fetchers(rd_kafka_t *handle);
/* Only before a close, which hides the risk but does not end it. */
wr_destroy_risk wr_kafka_destroy_risk(const wr_kafka_consumer *consumer);

#endif
