/* One topic of a sender, and the choice of a partition in it. Any thread. */
#ifndef WR_KAFKA_OUTLET_H
#define WR_KAFKA_OUTLET_H

#include "kafka/client.h"
#include "kafka/hot_keys.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct wr_outlet {
    const char *name; /* first, so that a pointer to a name can be compared with an outlet */
    rd_kafka_topic_t *topic;
    _Atomic int32_t partitions; /* 0 until known */
    pthread_mutex_t lock;       /* guards the hot keys */
    wr_hot_keys *hot_keys;      /* NULL unless it spreads */
} wr_outlet;

typedef struct wr_route {
    int32_t partition; /* or RD_KAFKA_PARTITION_UA, to let the key decide */
    bool is_spread;    /* by this producer, now */
    bool may_spread;   /* or by another, or before a restart, which this one cannot know */
} wr_route;

/* It asks Kafka nothing. Fails with WR_NO_MEMORY, or WR_MISUSE for an impossible name. */
wr_status wr_outlet_open(wr_outlet **out, wr_kafka_client *client, const char *name, bool spreads,
                         wr_error *error);
void wr_outlet_close(void *outlet);

/* Counts a record or point of `size` bytes towards its key's share. */
void wr_outlet_count(wr_outlet *outlet, wr_text key, size_t size);

wr_route wr_outlet_route(wr_outlet *outlet, wr_text key);

#endif
