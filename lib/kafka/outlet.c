#include "kafka/outlet.h"

#include "base/clock.h"
#include "base/error.h"

#include <stdlib.h>
#include <sys/param.h>

/* A large record is more work than a small one, but a few of them are no trend. */
enum { BYTES_A_UNIT = 512, MOST_UNITS = 16 };

/* Kafka's usual choice. It is also the one place where librdkafka tells, unasked, that a topic grew. */
static int32_t choose_and_note_partitions(const rd_kafka_topic_t *topic, const void *key, size_t size,
                                          int32_t partitions, void *outlet, void *message) {
    ((wr_outlet *)outlet)->partitions = partitions;
    return rd_kafka_msg_partitioner_murmur2_random(topic, key, size, partitions, NULL, message);
}

wr_status wr_outlet_open(wr_outlet **out, wr_kafka_client *client, const char *name, bool spreads,
                         wr_error *error) {
    wr_outlet *outlet = calloc(1, sizeof *outlet);
    if (!outlet || (spreads && !(outlet->hot_keys = wr_hot_keys_create(client->config->spread_partitions)))) {
        free(outlet);
        return wr_fail_no_memory(error);
    }
    pthread_mutex_init(&outlet->lock, NULL);
    rd_kafka_topic_conf_t *conf = NULL;
    if (spreads) {
        conf = rd_kafka_default_topic_conf_dup(client->handle);
        rd_kafka_topic_conf_set_opaque(conf, outlet);
        rd_kafka_topic_conf_set_partitioner_cb(conf, choose_and_note_partitions);
    }
    if (!(outlet->topic = rd_kafka_topic_new(client->handle, name, conf))) {
        wr_outlet_close(outlet);
        return wr_fail(error, WR_MISUSE, "cannot use topic \"%s\": %s", name,
                       rd_kafka_err2str(rd_kafka_last_error()));
    }
    outlet->name = rd_kafka_topic_name(outlet->topic);
    *out = outlet;
    return WR_OK;
}

void wr_outlet_close(void *outlet) {
    wr_outlet *closing = outlet;
    if (closing->topic) rd_kafka_topic_destroy(closing->topic);
    pthread_mutex_destroy(&closing->lock);
    free(closing->hot_keys);
    free(closing);
}

void wr_outlet_count(wr_outlet *outlet, wr_text key, size_t size) {
    if (!outlet->hot_keys) return;
    int64_t now_ms = wr_clock_us(CLOCK_MONOTONIC_COARSE) / 1000;
    pthread_mutex_lock(&outlet->lock);
    wr_hot_keys_count(outlet->hot_keys, key, MIN(1 + size / BYTES_A_UNIT, MOST_UNITS), outlet->partitions,
                      now_ms);
    pthread_mutex_unlock(&outlet->lock);
}

wr_route wr_outlet_route(wr_outlet *outlet, wr_text key) {
    wr_route route = {.partition = RD_KAFKA_PARTITION_UA};
    if (!outlet->hot_keys) return route;
    pthread_mutex_lock(&outlet->lock);
    wr_placement place = wr_hot_keys_place(outlet->hot_keys, key);
    pthread_mutex_unlock(&outlet->lock);
    route.is_spread = place.width > 1;
    route.may_spread = key.size > 0;
    if (place.step > 0) {
        int32_t partitions = outlet->partitions;
        int32_t own = rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size, partitions, NULL, NULL);
        route.partition = (own + place.step) % partitions;
    }
    return route;
}
