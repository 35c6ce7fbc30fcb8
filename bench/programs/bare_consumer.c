/* The ceiling on any librdkafka program: windrow's consumer settings, and nothing done with a record but
 * to count it. Each thread has a consumer and a fixed share of the partitions. */
#include "kafka/consumer.h"
#include "support.h"

#include <inttypes.h>
#include <pthread.h>

enum { TIMEOUT_MS = 10000, WAIT_MS = 100, MAX_THREADS = 64 };

typedef struct reader {
    wr_kafka_client client;
    pthread_t thread;
    rd_kafka_queue_t *queue;
    int32_t first_partition;
    int64_t records, share_records;
    size_t value_bytes;
    bool woke_fetchers;
} __attribute__((aligned(64))) reader;

static void count_message(rd_kafka_message_t *message, void *opaque) {
    reader *self = opaque;
    if (!self->woke_fetchers) wr_kafka_wake_fetchers(self->client.handle);
    self->woke_fetchers = true;
    if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) return;
    if (message->err) errx(1, "%s", rd_kafka_message_errstr(message));
    self->value_bytes += message->len;
    if (self->records++ == 0) fputs("reading from the topic\n", stderr);
}

static void open_reader(reader *self, const wr_config *config, int32_t first_partition) {
    wr_kafka_property defaults[WR_MOST_CONSUMER_DEFAULTS];
    wr_kafka_consumer_defaults(config, defaults);
    must(wr_kafka_client_open(&self->client, RD_KAFKA_CONSUMER, rd_kafka_conf_new(), config, defaults,
                              &failure));
    self->first_partition = first_partition;
    self->queue = rd_kafka_queue_new(self->client.handle);
}

static void assign_share(reader *self) {
    const wr_config *config = self->client.config;
    const char *topic = config->topics.items[0];
    int32_t partitions;
    wr_error error;
    if (wr_kafka_count_partitions(&self->client, topic, TIMEOUT_MS, &partitions, &error) != WR_OK)
        errx(1, "%s", error.message);
    rd_kafka_topic_partition_list_t *share = rd_kafka_topic_partition_list_new(partitions);
    for (int32_t i = self->first_partition; i < partitions; i += (int32_t)config->threads) {
        /* The end is asked for, since the EOF event comes only after a fetch has waited in vain. */
        int64_t low, high;
        if (rd_kafka_query_watermark_offsets(self->client.handle, topic, i, &low, &high, TIMEOUT_MS))
            errx(1, "partition %d does not answer", i);
        self->share_records += high;
        rd_kafka_topic_partition_list_add(share, topic, i)->offset = 0;
        rd_kafka_queue_t *queue = rd_kafka_queue_get_partition(self->client.handle, topic, i);
        rd_kafka_queue_forward(queue, self->queue);
        rd_kafka_queue_destroy(queue);
    }
    rd_kafka_error_t *refusal = rd_kafka_incremental_assign(self->client.handle, share);
    if (refusal) errx(1, "%s", rd_kafka_error_string(refusal));
    rd_kafka_topic_partition_list_destroy(share);
}

static void *read_share(void *opaque) {
    reader *self = opaque;
    assign_share(self);
    size_t fetch_bytes = wr_kafka_adjustable_fetch_bytes(self->client.config);
    while (self->records < self->share_records) {
        self->woke_fetchers = false;
        self->value_bytes = 0;
        int taken = rd_kafka_consume_callback_queue(self->queue, WAIT_MS, count_message, self);
        if (taken > 0)
            wr_kafka_fit_fetches(self->client.handle, &fetch_bytes, (size_t)taken, self->value_bytes);
    }
    return NULL;
}

int main(int argc, char **argv) {
    wr_config *config = config_from(argc - 1, argv + 1);
    static reader readers[MAX_THREADS];
    if (!config->pipeline || config->topics.count != 1 || config->threads > MAX_THREADS)
        errx(2, "needs a pipeline, one topic and at most %d threads", MAX_THREADS);
    for (int32_t i = 0; i < config->threads; i++) open_reader(&readers[i], config, i);
    for (int32_t i = 0; i < config->threads; i++)
        if (pthread_create(&readers[i].thread, NULL, read_share, &readers[i])) errx(1, "no thread");
    int64_t records = 0;
    for (int32_t i = 0; i < config->threads; i++) {
        pthread_join(readers[i].thread, NULL);
        records += readers[i].records;
    }
    fprintf(stderr, "read %" PRId64 " records\n", records);
    return 0;
}
