/* What consumers and producers share: settings, logging, and a first look at the cluster. */
#ifndef WR_KAFKA_CLIENT_H
#define WR_KAFKA_CLIENT_H

#include "base/config.h"

#include <librdkafka/rdkafka.h>
#include <pthread.h>

typedef struct wr_kafka_property {
    const char *name, *value;
    bool fixed; /* exactness depends on it: a user's other value is refused */
} wr_kafka_property;

typedef struct wr_kafka_client wr_kafka_client;

/* Embed it as the first member: it is librdkafka's opaque, and must not move. */
struct wr_kafka_client {
    rd_kafka_t *handle;
    const wr_config *config;
    pthread_rwlock_t config_lock; /* librdkafka's threads hold it while they use `config` */
    bool quiet;                   /* at the start, errors are kept for one clear message instead of logged */
    wr_error last_error;          /* the most telling one so far */
    uint64_t outages;             /* how often all brokers were down */
};

/* `conf` holds the caller's callbacks, and is taken over even on failure. `defaults` ends with a NULL
 * name; the user's `kafka.*` settings override them. `config` must outlive the client. Errors arrive
 * as the caller polls the handle. */
wr_status wr_kafka_client_open(wr_kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                               const wr_config *config, const wr_kafka_property *defaults, wr_error *error);

/* For a handle that cannot be destroyed. Its threads live on, but after this they reach neither `config` nor
 * the program's callbacks. */
void wr_kafka_client_abandon(wr_kafka_client *client);

/* Each is one request, which serves no callbacks. */
rd_kafka_resp_err_t wr_kafka_ping(wr_kafka_client *client, int timeout_ms);
rd_kafka_resp_err_t wr_kafka_ask_partitions(wr_kafka_client *client, const char *topic, int timeout_ms,
                                            int32_t *count);

/* Asks the cluster how many partitions `topic` has, without creating it. Fails with WR_FAILED and a
 * message that names the cause: no broker, refused credentials, no such topic, an old librdkafka. */
wr_status wr_kafka_count_partitions(wr_kafka_client *client, const char *topic, int timeout_ms,
                                    int32_t *count, wr_error *error);

/* The same without a topic. */
wr_status wr_kafka_await_broker(wr_kafka_client *client, int timeout_ms, wr_error *error);

#endif
