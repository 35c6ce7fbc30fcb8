#include "kafka/consumer.h"

#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

enum { QUEUE_BACKOFF_SINCE = 0x02020000, EARLY_CLOSE_FIXED_IN = 0x02030000 };
enum { LEAST_FETCH_BYTES = 384 << 10, MOST_FETCH_BYTES = 1280 << 10 };

static bool uses_classic_groups(const wr_config *config) {
    bool classic = true;
    for (size_t i = 0; i < config->kafka_names.count; i++)
        if (strcmp(config->kafka_names.items[i], "group.protocol") == 0)
            classic = strcasecmp(config->kafka_values.items[i], "consumer") != 0;
    return classic;
}

void wr_kafka_consumer_defaults(const wr_config *config,
                                wr_kafka_property defaults[WR_MOST_CONSUMER_DEFAULTS]) {
    static const wr_kafka_property always[] = {
        {"enable.auto.commit", "false", true},
        {"enable.auto.offset.store", "false", true},
        {"enable.partition.eof", "true", true},
        {"auto.offset.reset", "error", true},
        /* Small fetches stay in the processor's cache, and keep memory low. */
        {"message.max.bytes", "393216", false}, /* for a consumer, only the floor of fetch.max.bytes */
        {"fetch.error.backoff.ms", "100", false},
    };
    wr_kafka_property *next = mempcpy(defaults, always, sizeof always);
    *next++ = (wr_kafka_property){"group.id", config->pipeline, false};
    /* A bounded run waits for no new record, only to be told that it is at the end. */
    if (config->until_end) *next++ = (wr_kafka_property){"fetch.wait.max.ms", "10", false};
    if (uses_classic_groups(config)) {
        *next++ = (wr_kafka_property){"partition.assignment.strategy", "cooperative-sticky", false};
        /* Fencing makes a false eviction harmless, so a dead member need not hold on for long. */
        *next++ = (wr_kafka_property){"session.timeout.ms", "10000", false};
        *next++ = (wr_kafka_property){"heartbeat.interval.ms", "300", false};
    }
    /* The queue's size is also that of a fetch. A fetcher that can be woken needs only the next fetch
     * waiting; one that backs off needs enough to cover that time. */
    bool backs_off = rd_kafka_version() >= QUEUE_BACKOFF_SINCE;
    *next++ = (wr_kafka_property){"queued.min.messages", backs_off ? "10000" : "1", false};
    *next++ = (wr_kafka_property){"queued.max.messages.kbytes", backs_off ? "1024" : "384", false};
    *next++ = (wr_kafka_property){"max.partition.fetch.bytes", backs_off ? "393216" : "1310720", false};
    if (backs_off) *next++ = (wr_kafka_property){"fetch.queue.backoff.ms", "1", false};
    *next = (wr_kafka_property){0};
}

size_t wr_kafka_adjustable_fetch_bytes(const wr_config *config) {
    bool is_chosen = wr_config_get(config, "kafka.fetch.max.bytes", 0) ||
                     wr_config_get(config, "kafka.queued.max.messages.kbytes", 0) ||
                     wr_config_get(config, "kafka.message.max.bytes", 0);
    return is_chosen || rd_kafka_version() >= QUEUE_BACKOFF_SINCE ? 0 : LEAST_FETCH_BYTES;
}

/* A running handle's settings are meant only to be read; the releases that get here read this one integer
 * anew for each request. */
static void resize_fetches(rd_kafka_t *handle, size_t *fetch_bytes, size_t size) {
    if (*fetch_bytes == 0 || size == *fetch_bytes) return;
    *fetch_bytes = size;
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", size);
    rd_kafka_conf_set((rd_kafka_conf_t *)rd_kafka_conf(handle), "fetch.max.bytes", digits, NULL, 0);
}

/* Each fetch has a fixed cost, and each record takes far more memory than a short one has bytes. So fetches
 * grow while they come back full, up to what fits the processor's cache. */
void wr_kafka_fit_fetches(rd_kafka_t *handle, size_t *fetch_bytes, size_t records, size_t value_bytes) {
    enum { BYTES_A_RECORD = 450, CACHED_BYTES = 3 << 20 };
    size_t held = records * BYTES_A_RECORD + value_bytes;
    if (value_bytes < LEAST_FETCH_BYTES / 2 && held <= CACHED_BYTES) return;
    size_t fetched = value_bytes < *fetch_bytes ? value_bytes : *fetch_bytes; /* less, if compressed */
    size_t size = (size_t)((uint64_t)fetched * CACHED_BYTES / held);
    resize_fetches(handle, fetch_bytes, MIN(MAX(size, LEAST_FETCH_BYTES), MOST_FETCH_BYTES));
}

void wr_kafka_shrink_fetches(rd_kafka_t *handle, size_t *fetch_bytes) {
    resize_fetches(handle, fetch_bytes, LEAST_FETCH_BYTES);
}

/* Before 2.2, a fetcher that found the queue full sleeps for up to a second. Setting the SASL
 * credentials, to what they are, is the one call that wakes every fetcher and waits for none. */
void wr_kafka_wake_fetchers(rd_kafka_t *handle) {
    if (rd_kafka_version() >= QUEUE_BACKOFF_SINCE) return;
    char user[4096], password[4096];
    char *values[] = {user, password};
    const char *names[] = {"sasl.username", "sasl.password"};
    for (size_t i = 0; i < 2; i++) {
        size_t size = sizeof user;
        if (rd_kafka_conf_get(rd_kafka_conf(handle), names[i], values[i], &size) != RD_KAFKA_CONF_OK)
            values[i][0] = '\0';
        else if (size > sizeof user)
            return;
    }
    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(handle, user, password));
}

/* Before 2.3, a handle aborts when destroyed between joining a cooperative group and its first assignment. */
wr_destroy_risk wr_kafka_destroy_risk(const wr_kafka_consumer *consumer) {
    if (consumer->was_assigned || rd_kafka_version() >= EARLY_CLOSE_FIXED_IN) return WR_DESTROY_IS_SAFE;
    rd_kafka_t *handle = consumer->client.handle;
    char *member_id = rd_kafka_memberid(handle);
    bool has_asked_to_join = member_id && *member_id;
    rd_kafka_mem_free(handle, member_id);
    const char *protocol = rd_kafka_rebalance_protocol(handle);
    if (protocol && strcmp(protocol, "COOPERATIVE") == 0) return WR_DESTROY_ABORTS;
    return has_asked_to_join ? WR_DESTROY_MAY_SOON_ABORT : WR_DESTROY_IS_SAFE;
}
