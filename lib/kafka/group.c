/* The group's assignment is answered at once, with nothing to fetch. A partition enters librdkafka's
 * own assignment only while it is read, always with its offset, so that no seek, pause or resume is
 * needed: each of those can skip or repeat records in some release. */
#include "kafka/consumer.h"

#include "base/clock.h"

#include <stdlib.h>

enum { METADATA_TIMEOUT_MS = 2000, MIRROR_EVERY_MS = 1000, REJOIN_AFTER_MS = 500 };

static wr_kafka_topic *topic_named(const wr_kafka_consumer *consumer, const char *name) {
    const wr_strings *names = &consumer->client.config->topics;
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0) return &consumer->topics[i];
    return NULL;
}

wr_kafka_feed *wr_consumer_find(const wr_kafka_consumer *consumer, const char *topic_name,
                                int32_t partition) {
    const wr_kafka_topic *topic = topic_named(consumer, topic_name);
    return topic && partition >= 0 && partition < topic->capacity ? topic->feeds[partition] : NULL;
}

wr_kafka_feed *wr_consumer_next_feed(const wr_kafka_consumer *consumer, wr_feed_cursor *cursor) {
    for (; cursor->topic < consumer->client.config->topics.count; cursor->topic++, cursor->partition = 0) {
        const wr_kafka_topic *topic = &consumer->topics[cursor->topic];
        while (cursor->partition < topic->capacity) {
            wr_kafka_feed *feed = topic->feeds[cursor->partition++];
            if (feed) return feed;
        }
    }
    return NULL;
}

static rd_kafka_topic_partition_t *add_to_list(rd_kafka_topic_partition_list_t *list,
                                               const wr_kafka_feed *feed) {
    return rd_kafka_topic_partition_list_add(list, feed->feed.topic, feed->feed.partition);
}

/* A failure here leaves it unknown what is being fetched, so the membership starts afresh. */
static void check(wr_kafka_consumer *consumer, rd_kafka_error_t *error) {
    if (!error) return;
    wr_log(&consumer->client.config->logger, WR_LOG_WARNING, "Kafka: cannot change the assignment: %s",
           rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
    consumer->must_rejoin = true;
}

static void forward_records(const wr_kafka_consumer *consumer, const rd_kafka_topic_partition_list_t *list) {
    for (int i = 0; i < list->cnt; i++) {
        rd_kafka_queue_t *queue = rd_kafka_queue_get_partition(consumer->client.handle, list->elems[i].topic,
                                                               list->elems[i].partition);
        if (!queue) continue;
        rd_kafka_queue_forward(queue, consumer->record_queue);
        rd_kafka_queue_destroy(queue);
    }
}

static void assign(wr_kafka_consumer *consumer, const rd_kafka_topic_partition_list_t *list) {
    rd_kafka_t *handle = consumer->client.handle;
    forward_records(consumer, list);
    if (!consumer->is_eager)
        check(consumer, rd_kafka_incremental_assign(handle, list));
    else if (rd_kafka_assign(handle, list))
        consumer->must_rejoin = true;
    forward_records(consumer, list); /* an unassign just before may have cleared it since */
}

static void unassign(wr_kafka_consumer *consumer, const rd_kafka_topic_partition_list_t *list) {
    if (consumer->is_eager)
        rd_kafka_assign(consumer->client.handle, NULL);
    else
        check(consumer, rd_kafka_incremental_unassign(consumer->client.handle, list));
}

void wr_consumer_reassign(wr_kafka_consumer *consumer) {
    consumer->must_reassign = false;
    rd_kafka_topic_partition_list_t *stopped = rd_kafka_topic_partition_list_new(0),
                                    *started = rd_kafka_topic_partition_list_new(0);
    wr_feed_cursor cursor = {0};
    for (wr_kafka_feed *feed; (feed = wr_consumer_next_feed(consumer, &cursor));) {
        /* An eager assignment can only be replaced whole. */
        if (feed->is_live && !consumer->is_eager) continue;
        if (feed->is_fetching) add_to_list(stopped, feed);
        if (feed->is_wanted)
            add_to_list(started, feed)->offset =
                feed->next_offset < 0 ? RD_KAFKA_OFFSET_BEGINNING : feed->next_offset;
        feed->is_fetching = feed->is_live = feed->is_wanted;
    }
    if (stopped->cnt) unassign(consumer, stopped);
    if (started->cnt) assign(consumer, started);
    rd_kafka_topic_partition_list_destroy(stopped);
    rd_kafka_topic_partition_list_destroy(started);
}

static wr_kafka_feed *add_feed(wr_kafka_consumer *consumer, const rd_kafka_topic_partition_t *element) {
    wr_kafka_topic *topic = topic_named(consumer, element->topic);
    if (!topic) return NULL;
    if (element->partition >= topic->capacity) {
        int32_t capacity = element->partition * 2 + 1;
        wr_kafka_feed **feeds = realloc(topic->feeds, (size_t)capacity * sizeof(wr_kafka_feed *));
        if (!feeds) return NULL;
        memset(feeds + topic->capacity, 0, (size_t)(capacity - topic->capacity) * sizeof(wr_kafka_feed *));
        topic->feeds = feeds;
        topic->capacity = capacity;
    }
    wr_kafka_feed *feed = malloc(sizeof *feed);
    if (!feed) return NULL;
    if (topic->partitions <= element->partition) topic->partitions = element->partition + 1;
    const char *name = consumer->client.config->topics.items[topic - consumer->topics];
    *feed = (wr_kafka_feed){.feed = {name, element->partition, topic->partitions, NULL}, .mirror_offset = -1};
    return topic->feeds[element->partition] = feed;
}

/* False if a topic's size has never been learnt: a guess of one would let through what needs a key. */
static bool recount_partitions(wr_kafka_consumer *consumer) {
    const wr_strings *names = &consumer->client.config->topics;
    for (size_t i = 0; i < names->count; i++)
        if (wr_kafka_ask_partitions(&consumer->client, names->items[i], METADATA_TIMEOUT_MS,
                                    &consumer->topics[i].partitions) &&
            consumer->topics[i].partitions == 0)
            return false;
    wr_feed_cursor cursor = {0};
    for (wr_kafka_feed *feed; (feed = wr_consumer_next_feed(consumer, &cursor));)
        feed->feed.topic_partitions = consumer->topics[cursor.topic].partitions;
    return true;
}

static void take_assignment(wr_kafka_consumer *consumer, const rd_kafka_topic_partition_list_t *list) {
    const wr_source_listener *listener = &consumer->source.listener;
    rd_kafka_topic_partition_list_t *nothing = rd_kafka_topic_partition_list_new(0);
    assign(consumer, nothing);
    rd_kafka_topic_partition_list_destroy(nothing);
    consumer->was_assigned = true;
    consumer->is_rebalancing = false;
    if (consumer->is_leaving) return;
    if (!recount_partitions(consumer)) {
        consumer->must_rejoin = true;
        return;
    }
    for (int i = 0; i < list->cnt; i++) {
        if (list->elems[i].partition < 0) continue;
        if (wr_consumer_find(consumer, list->elems[i].topic, list->elems[i].partition)) continue;
        wr_kafka_feed *feed = add_feed(consumer, &list->elems[i]);
        if (feed)
            listener->assigned(listener->user, &feed->feed);
        else
            consumer->must_rejoin = true;
    }
    listener->assigned(listener->user, NULL);
}

/* Partitions that the group has already given away get the same last commit: fencing decides. */
static void begin_revoking(wr_kafka_consumer *consumer, const rd_kafka_topic_partition_list_t *list) {
    const wr_source_listener *listener = &consumer->source.listener;
    consumer->is_revoking = consumer->is_rebalancing = true;
    for (int i = 0; i < list->cnt; i++) {
        wr_kafka_feed *feed = wr_consumer_find(consumer, list->elems[i].topic, list->elems[i].partition);
        if (!feed) continue;
        feed->is_revoked = true;
        if (!consumer->is_leaving) listener->revoking(listener->user, &feed->feed);
    }
    if (consumer->is_leaving)
        wr_consumer_release(&consumer->source);
    else
        listener->revoking(listener->user, NULL);
}

/* librdkafka pauses every partition for a rebalance, and resumes it from its own idea of the position.
 * Transaction markers move that even when the records before them were discarded. */
static void restart_feeds(wr_kafka_consumer *consumer) {
    wr_feed_cursor cursor = {0};
    for (wr_kafka_feed *feed; (feed = wr_consumer_next_feed(consumer, &cursor));) feed->is_live = false;
    consumer->must_reassign = true;
}

void wr_consumer_on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event,
                              rd_kafka_topic_partition_list_t *list, void *opaque) {
    wr_kafka_consumer *consumer = opaque;
    const char *protocol = rd_kafka_rebalance_protocol(handle);
    if (protocol && strcmp(protocol, "NONE") != 0) consumer->is_eager = strcmp(protocol, "EAGER") == 0;
    restart_feeds(consumer);
    if (event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
        take_assignment(consumer, list);
    else
        begin_revoking(consumer, list);
}

void wr_consumer_release(wr_source *source) {
    wr_kafka_consumer *consumer = wr_consumer_of(source);
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the source lies inside its consumer */
    consumer->mirror_after_ms = 0;
    wr_consumer_mirror_offsets(consumer);
    rd_kafka_topic_partition_list_t *fetching = rd_kafka_topic_partition_list_new(0);
    wr_feed_cursor cursor = {0};
    for (wr_kafka_feed *feed; (feed = wr_consumer_next_feed(consumer, &cursor));) {
        if (!feed->is_revoked) continue;
        if (feed->is_fetching) add_to_list(fetching, feed);
        consumer->topics[cursor.topic].feeds[feed->feed.partition] = NULL;
        free(feed);
    }
    unassign(consumer, fetching);
    rd_kafka_topic_partition_list_destroy(fetching);
    consumer->is_revoking = false;
}

rd_kafka_resp_err_t wr_consumer_subscribe(wr_kafka_consumer *consumer) {
    const wr_strings *names = &consumer->client.config->topics;
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new((int)names->count);
    for (size_t i = 0; i < names->count; i++)
        rd_kafka_topic_partition_list_add(topics, names->items[i], RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(consumer->client.handle, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return code;
}

void wr_consumer_rejoin_if_asked(wr_kafka_consumer *consumer) {
    if (consumer->is_revoking || !(consumer->must_rejoin || consumer->is_unsubscribed)) return;
    if (!consumer->is_unsubscribed) {
        consumer->is_unsubscribed =
            rd_kafka_unsubscribe(consumer->client.handle) == RD_KAFKA_RESP_ERR_NO_ERROR;
        consumer->rejoin_after_ms = wr_steady_ms() + REJOIN_AFTER_MS;
    } else if (!wr_consumer_next_feed(consumer, &(wr_feed_cursor){0}) &&
               wr_steady_ms() >= consumer->rejoin_after_ms) {
        consumer->must_rejoin = false;
        consumer->is_unsubscribed = wr_consumer_subscribe(consumer) != RD_KAFKA_RESP_ERR_NO_ERROR;
    }
}

/* Before 2.10, a commit that meets a rebalance costs the assignment; so they are few, and none is sent
 * while the group is known to be re-forming. */
void wr_consumer_mirror_offsets(wr_kafka_consumer *consumer) {
    if (!consumer->must_mirror || (consumer->is_rebalancing && !consumer->is_revoking) ||
        wr_steady_ms() < consumer->mirror_after_ms)
        return;
    consumer->must_mirror = false;
    consumer->mirror_after_ms = wr_steady_ms() + MIRROR_EVERY_MS;
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(0);
    wr_feed_cursor cursor = {0};
    for (wr_kafka_feed *feed; (feed = wr_consumer_next_feed(consumer, &cursor));) {
        if (feed->mirror_offset >= 0) add_to_list(offsets, feed)->offset = feed->mirror_offset;
        feed->mirror_offset = -1;
    }
    if (offsets->cnt) rd_kafka_commit(consumer->client.handle, offsets, true);
    rd_kafka_topic_partition_list_destroy(offsets);
}
