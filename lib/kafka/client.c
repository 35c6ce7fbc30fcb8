#include "kafka/client.h"

#include "base/clock.h"
#include "base/error.h"
#include "kafka/oauth.h"

#include <strings.h>
#include <syslog.h>

enum { SCRAM_FIXED_IN = 0x02060100, PROBE_STEP_MS = 1000 };

static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *message) {
    wr_kafka_client *client = rd_kafka_opaque(handle);
    bool reported_as_error = strcmp(facility, "FAIL") == 0;
    wr_log_level ours = reported_as_error || level > LOG_WARNING ? WR_LOG_DEBUG : WR_LOG_WARNING;
    if (level == LOG_DEBUG) ours = WR_LOG_INFO; /* only `kafka.debug` asks for these */
    pthread_rwlock_rdlock(&client->config_lock);
    wr_log(&client->config->logger, ours, "librdkafka: %s", message);
    pthread_rwlock_unlock(&client->config_lock);
}

static bool uses_scram(const wr_kafka_client *client) {
    char mechanism[64];
    size_t size = sizeof mechanism;
    return rd_kafka_conf_get(rd_kafka_conf(client->handle), "sasl.mechanisms", mechanism, &size) ==
               RD_KAFKA_CONF_OK &&
           strncasecmp(mechanism, "SCRAM", 5) == 0;
}

static void on_error(rd_kafka_t *, int code, const char *reason, void *opaque) {
    wr_kafka_client *client = opaque;
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        client->outages++;
        return;
    }
    bool too_old = code == RD_KAFKA_RESP_ERR__AUTHENTICATION && rd_kafka_version() < SCRAM_FIXED_IN &&
                   uses_scram(client);
    if (too_old)
        wr_fail(&client->last_error, WR_FAILED,
                "%s. If the password is right: SCRAM with Kafka 4 needs librdkafka 2.6.1 or later, and this "
                "is %s",
                reason, rd_kafka_version_str());
    else
        wr_fail(&client->last_error, WR_FAILED, "%s", reason);
    if (!client->quiet)
        wr_log(&client->config->logger, WR_LOG_WARNING, "Kafka: %s", client->last_error.message);
}

static wr_status set_property(rd_kafka_conf_t *conf, const char *name, const char *value, wr_error *error) {
    char reason[512];
    if (rd_kafka_conf_set(conf, name, value, reason, sizeof reason) == RD_KAFKA_CONF_OK) return WR_OK;
    return wr_fail(error, WR_MISUSE, "kafka.%s: %s", name, reason);
}

/* librdkafka also takes a topic's properties behind this prefix. */
static const char *without_topic_prefix(const char *name) {
    return strncmp(name, "topic.", strlen("topic.")) == 0 ? name + strlen("topic.") : name;
}

static wr_status configure(rd_kafka_conf_t *conf, const wr_config *config, const wr_kafka_property *defaults,
                           wr_error *error) {
    if (!config->brokers) return wr_fail(error, WR_MISUSE, "the setting 'brokers' is required");
    WR_TRY(set_property(conf, "bootstrap.servers", config->brokers, error));
    WR_TRY(set_property(conf, "client.id", "windrow", error));
    WR_TRY(set_property(conf, "socket.keepalive.enable", "true", error));
    WR_TRY(set_property(conf, "reconnect.backoff.max.ms", "2000", error));
    for (const wr_kafka_property *ours = defaults; ours->name; ours++)
        WR_TRY(set_property(conf, ours->name, ours->value, error));
    for (size_t i = 0; i < config->kafka_names.count; i++) {
        const char *name = config->kafka_names.items[i], *value = config->kafka_values.items[i];
        for (const wr_kafka_property *ours = defaults; ours->name; ours++)
            if (ours->fixed && strcmp(ours->name, without_topic_prefix(name)) == 0 &&
                strcasecmp(ours->value, value) != 0)
                return wr_fail(error, WR_MISUSE, "kafka.%s must stay '%s': exact results depend on it", name,
                               ours->value);
        WR_TRY(set_property(conf, name, value, error));
    }
    return WR_OK;
}

wr_status wr_kafka_client_open(wr_kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                               const wr_config *config, const wr_kafka_property *defaults, wr_error *error) {
    client->config = config;
    client->config_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    wr_kafka_oauth_configure(conf, config);
    wr_status status = configure(conf, config, defaults, error);
    char reason[512];
    if (status == WR_OK && !(client->handle = rd_kafka_new(type, conf, reason, sizeof reason)))
        status = wr_fail(error, WR_MISUSE, "librdkafka refuses these settings: %s", reason);
    if (status != WR_OK) {
        rd_kafka_conf_destroy(conf);
    } else if ((status = wr_kafka_oauth_start(client, error)) != WR_OK) {
        rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
        client->handle = NULL;
    }
    return status;
}

void wr_kafka_client_abandon(wr_kafka_client *client) {
    static const wr_config nothing;
    pthread_rwlock_wrlock(&client->config_lock);
    client->config = &nothing;
    pthread_rwlock_unlock(&client->config_lock);
}

rd_kafka_resp_err_t wr_kafka_ping(wr_kafka_client *client, int timeout_ms) {
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client->handle, 0, NULL, &metadata, timeout_ms);
    if (!code) rd_kafka_metadata_destroy(metadata);
    return code;
}

rd_kafka_resp_err_t wr_kafka_ask_partitions(wr_kafka_client *client, const char *topic, int timeout_ms,
                                            int32_t *count) {
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client->handle, topic, NULL);
    if (!handle) return rd_kafka_last_error();
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client->handle, 0, handle, &metadata, timeout_ms);
    rd_kafka_topic_destroy(handle);
    if (code) return code;
    code = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (!code) *count = metadata->topics[0].partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    return code;
}

static wr_status fail_unreachable(const wr_kafka_client *client, rd_kafka_resp_err_t code, wr_error *error) {
    return wr_fail(error, WR_FAILED, "cannot reach Kafka at %s: %s", client->config->brokers,
                   client->last_error.message[0] ? client->last_error.message : rd_kafka_err2str(code));
}

wr_status wr_kafka_count_partitions(wr_kafka_client *client, const char *topic, int timeout_ms,
                                    int32_t *count, wr_error *error) {
    int64_t started = wr_steady_ms();
    rd_kafka_resp_err_t code;
    bool missing;
    int64_t waited = 0;
    do {
        code = wr_kafka_ask_partitions(client, topic, (int)(timeout_ms - waited), count);
        if (!code) return WR_OK;
        rd_kafka_poll(client->handle, 100);
        missing = code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        waited = wr_steady_ms() - started;
        /* A topic made a moment ago takes a moment to reach every broker. */
    } while (waited < timeout_ms && !(missing && waited > PROBE_STEP_MS));
    if (missing)
        return wr_fail(error, WR_FAILED, "the topic '%s' does not exist on %s", topic,
                       client->config->brokers);
    if (code > 0)
        return wr_fail(error, WR_FAILED, "cannot use the topic '%s': %s", topic, rd_kafka_err2str(code));
    return fail_unreachable(client, code, error);
}

wr_status wr_kafka_await_broker(wr_kafka_client *client, int timeout_ms, wr_error *error) {
    int64_t deadline_ms = wr_steady_ms() + timeout_ms;
    rd_kafka_resp_err_t code;
    do {
        if (!(code = wr_kafka_ping(client, timeout_ms))) return WR_OK;
        rd_kafka_poll(client->handle, 100);
    } while ((timeout_ms = (int)(deadline_ms - wr_steady_ms())) > 0);
    return fail_unreachable(client, code, error);
}
