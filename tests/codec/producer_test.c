/* The producer on librdkafka's mock cluster, read back by a plain consumer. */
#include "codec/metrics.h"
#include "support/test.h"

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { PARTITIONS = 7, PRODUCE_REQUEST = 0, PATIENCE_MS = 30000 };

static struct {
    rd_kafka_t *host, *consumer;
    rd_kafka_mock_cluster_t *cluster;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    rd_kafka_message_t *message;
    wr_config *config;
    wr_producer *producer;
    wr_error error;
    atomic_int logged_losses;
    atomic_int fates[WR_FAILED + 1];
} the;

/* Kafka's partitioner, from the definition of MurmurHash2. */
static int32_t java_partition(const uint8_t *key, size_t size) {
    const uint32_t multiplier = 0x5bd1e995;
    uint32_t hash = 0x9747b28c ^ (uint32_t)size;
    for (size_t at = 0; at < size; at += 4) {
        uint32_t word = 0;
        for (size_t i = 0; i < 4 && at + i < size; i++) word |= (uint32_t)key[at + i] << 8 * i;
        if (at + 4 > size) {
            hash = (hash ^ word) * multiplier;
        } else {
            word *= multiplier;
            hash = hash * multiplier ^ (word ^ word >> 24) * multiplier;
        }
    }
    hash = (hash ^ hash >> 13) * multiplier;
    return (int32_t)(((hash ^ hash >> 15) & INT32_MAX) % PARTITIONS);
}

static rd_kafka_t *plain_client(rd_kafka_type_t type) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "log_level", "0", NULL, 0);
    if (type == RD_KAFKA_CONSUMER) rd_kafka_conf_set(conf, "fetch.wait.max.ms", "10", NULL, 0);
    char problem[256];
    return rd_kafka_new(type, conf, problem, sizeof problem);
}

static void count_losses(void *, wr_log_level level, const char *message) {
    if (level == WR_LOG_ERROR && strstr(message, "not delivered")) the.logged_losses++;
}

static void set(const char *name, const char *value) {
    assert_ok(wr_config_set(the.config, name, value, NULL));
}

static int set_up(void **) {
    memset(&the, 0, sizeof the);
    the.host = plain_client(RD_KAFKA_PRODUCER);
    the.cluster = rd_kafka_mock_cluster_new(the.host, 1);
    rd_kafka_mock_topic_create(the.cluster, "metrics", PARTITIONS, 1);
    assert_ok(wr_config_create(&the.config));
    set("brokers", rd_kafka_mock_cluster_bootstraps(the.cluster));
    set("topic", "metrics");
    wr_config_set_log(the.config, count_losses, NULL);
    return 0;
}

static int tear_down(void **) {
    wr_producer_destroy(the.producer);
    wr_config_destroy(the.config);
    if (the.consumer) {
        if (the.message) rd_kafka_message_destroy(the.message);
        for (int32_t i = 0; i < PARTITIONS; i++) rd_kafka_consume_stop(the.topic, i);
        rd_kafka_queue_destroy(the.queue);
        rd_kafka_topic_destroy(the.topic);
        rd_kafka_destroy(the.consumer);
    }
    rd_kafka_mock_cluster_destroy(the.cluster);
    rd_kafka_destroy(the.host);
    return 0;
}

static wr_status create(void) {
    return wr_producer_create(&the.producer, the.config, &the.error);
}

static wr_status send_text(wr_text key, wr_text value) {
    return wr_producer_send(the.producer, &(wr_record){.key = key, .value = value}, &the.error);
}

static wr_status flush(int timeout_ms) {
    return wr_producer_flush(the.producer, timeout_ms, &the.error);
}

static wr_producer_totals totals(void) {
    wr_producer_totals now;
    wr_producer_stats(the.producer, &now);
    return now;
}

static bool is_marked(const rd_kafka_message_t *record) {
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    return !rd_kafka_message_headers(record, &headers) &&
           !rd_kafka_header_get_last(headers, WR_SPREAD_HEADER, &value, &size);
}

static const rd_kafka_message_t *next_record(void) {
    if (!the.consumer) {
        the.consumer = plain_client(RD_KAFKA_CONSUMER);
        rd_kafka_brokers_add(the.consumer, rd_kafka_mock_cluster_bootstraps(the.cluster));
        the.topic = rd_kafka_topic_new(the.consumer, "metrics", NULL);
        the.queue = rd_kafka_queue_new(the.consumer);
        for (int32_t i = 0; i < PARTITIONS; i++) rd_kafka_consume_start_queue(the.topic, i, 0, the.queue);
    }
    if (the.message) rd_kafka_message_destroy(the.message);
    the.message = rd_kafka_consume_queue(the.queue, PATIENCE_MS);
    assert_non_null(the.message);
    assert_int_equal(the.message->err, 0);
    if (the.message->key && !is_marked(the.message))
        assert_int_equal(the.message->partition, java_partition(the.message->key, the.message->key_len));
    return the.message;
}

/* Reads records until they have held `points` points, each worth its key as a number. Returns how
 * many records that took. */
static size_t read_points(size_t points) {
    size_t records = 0;
    for (size_t seen = 0; seen < points; records++) {
        const rd_kafka_message_t *record = next_record();
        char key[32] = "";
        memcpy(key, record->key, record->key_len);
        Windrow__Metrics *metrics = windrow__metrics__unpack(NULL, record->len, record->payload);
        assert_non_null(metrics);
        assert_true(llabs(metrics->time_ms - rd_kafka_message_timestamp(record, NULL)) < PATIENCE_MS);
        for (size_t i = 0; i < metrics->n_integers; i++)
            assert_int_equal(metrics->integers[i], strtol(key, NULL, 10));
        seen += metrics->n_integers;
        assert_true(seen <= points);
        windrow__metrics__free_unpacked(metrics, NULL);
    }
    return records;
}

static wr_status add_for_key(int number) {
    char key[16];
    snprintf(key, sizeof key, "%d", number);
    wr_point point = {.key = wr_str(key), .name = wr_str("hits"), .value.integer = number};
    return wr_producer_add(the.producer, &point, NULL);
}

enum { THREADS = 3, POINTS_A_THREAD = 30000 };

static void *add_many(void *failed) {
    for (int i = 0; i < POINTS_A_THREAD; i++)
        if (add_for_key(1 + i % 5 * 999) != WR_OK) return failed;
    return NULL;
}

static void threads_share_batches_by_key(void **state) {
    assert_ok(create());
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_many, state), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_ok(flush(PATIENCE_MS));
    assert_true(read_points((size_t)THREADS * POINTS_A_THREAD) < POINTS_A_THREAD / 10);
}

static void more_keys_than_fit_in_memory_all_arrive(void **) {
    enum { KEYS = 50000 };
    assert_ok(create());
    for (int i = 1; i <= KEYS; i++) assert_ok(add_for_key(i));
    assert_ok(flush(PATIENCE_MS));
    assert_int_equal(read_points(KEYS), KEYS);
}

static void a_batch_leaves_without_a_flush(void **) {
    assert_ok(create());
    assert_ok(add_for_key(5));
    assert_int_equal(read_points(1), 1);
}

static void raw_records_arrive_as_they_are(void **) {
    assert_ok(create());
    wr_record keyed = {.key = wr_str("some key"), .value = wr_str("text"), .timestamp_ms = 1700000000123};
    assert_ok(wr_producer_send(the.producer, &keyed, NULL));
    const rd_kafka_message_t *record = next_record();
    assert_true(record->key_len == 8 && record->len == 4);
    assert_memory_equal(record->payload, "text", 4);
    assert_int_equal(rd_kafka_message_timestamp(record, NULL), 1700000000123);

    assert_ok(send_text(wr_span(NULL, 0), wr_span(NULL, 0)));
    record = next_record();
    assert_true(!record->key && !record->payload);
}

static void bad_input_is_refused_at_once(void **) {
    static char large[2 * 1024 * 1024];
    assert_ok(create());
    wr_tag tag = {wr_str("t"), wr_span("a\0b", 3)};
    struct {
        wr_point point;
        const char *reason;
    } cases[] = {
        {{.value.integer = 1}, "no name"},
        {{.name = wr_str("a"), .value.real = NAN}, "finite"},
        {{.name = wr_str("a"), .value.weight = -1}, "weight"},
        {{.name = wr_str("a"), .tags = &tag, .tag_count = 1}, "NUL"},
        {{.name = wr_span(large, WR_MAX_NAME_BYTES + 1)}, "limit of 1024"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(wr_producer_add(the.producer, &cases[i].point, &the.error), WR_BAD_RECORD);
        assert_contains(the.error.message, cases[i].reason);
    }
    assert_int_equal(send_text(wr_str("k"), wr_span(large, sizeof large)), WR_BAD_RECORD);
    assert_contains(the.error.message, "kafka.message.max.bytes");
    assert_ok(flush(0));
}

static void a_lost_record_is_reported_once(void **) {
    assert_ok(create());
    rd_kafka_mock_push_request_errors(the.cluster, PRODUCE_REQUEST, 1,
                                      RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
    assert_ok(add_for_key(1));
    assert_int_equal(flush(PATIENCE_MS), WR_FAILED);
    assert_contains(the.error.message, "1 record was not delivered to topic \"metrics\"");
    assert_contains(the.error.message, "authorization");
    assert_int_equal(the.logged_losses, 1);
    assert_int_equal(totals().points_failed, 1);
    assert_ok(flush(0));
}

static void an_outage_fills_the_queue_and_loses_nothing(void **) {
    set("kafka.queue.buffering.max.messages", "2");
    set("store_timeout", "100ms");
    assert_ok(create());
    rd_kafka_mock_broker_set_down(the.cluster, 1);
    for (int i = 1; i <= 5; i++) assert_ok(add_for_key(i));
    assert_int_equal(flush(200), WR_TIMEOUT);
    assert_int_equal(send_text(wr_str("k"), wr_str("v")), WR_TIMEOUT);
    assert_contains(the.error.message, "stayed full");

    rd_kafka_mock_broker_set_up(the.cluster, 1);
    assert_ok(flush(PATIENCE_MS));
    assert_int_equal(read_points(5), 5);
}

static void count_fate(void *user, wr_status status, const char *cause) {
    (void)cause;
    ((atomic_int *)user)[status]++;
}

static wr_status try_send_to(const char *topic) {
    wr_tag header = {wr_str("id"), wr_str("17")};
    wr_envelope envelope = {topic, &header, 1, count_fate, the.fates};
    wr_record record = {.key = wr_str("k"), .value = wr_str(topic ? topic : "own")};
    return wr_producer_try_send(the.producer, &record, &envelope, &the.error);
}

static void an_envelope_names_topic_headers_and_callback(void **) {
    rd_kafka_mock_topic_create(the.cluster, "other", 1, 1);
    set("topic", "other");
    assert_ok(create());
    assert_int_equal(try_send_to(NULL), WR_MISUSE);
    assert_int_equal(add_for_key(1), WR_MISUSE);
    assert_ok(try_send_to("other"));
    assert_ok(flush(PATIENCE_MS));
    assert_ok(try_send_to("metrics"));
    assert_ok(flush(PATIENCE_MS));
    assert_int_equal(the.fates[WR_OK], 2);
    assert_int_equal(totals().records_sent, 2);

    const rd_kafka_message_t *record = next_record();
    assert_memory_equal(record->payload, "metrics", 7);
    rd_kafka_headers_t *headers;
    const void *id;
    size_t size;
    assert_int_equal(rd_kafka_message_headers(record, &headers), 0);
    assert_int_equal(rd_kafka_header_get_last(headers, "id", &id, &size), 0);
    assert_string_equal(id, "17");
}

static void each_record_taken_learns_its_fate_once(void **) {
    set("kafka.queue.buffering.max.messages", "2");
    assert_ok(create());
    rd_kafka_mock_push_request_errors(the.cluster, PRODUCE_REQUEST, 1, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE);
    assert_ok(try_send_to(NULL));
    assert_int_equal(flush(PATIENCE_MS), WR_FAILED);
    assert_int_equal(the.fates[WR_BAD_RECORD], 1);

    rd_kafka_mock_broker_set_down(the.cluster, 1);
    rd_kafka_mock_broker_set_rtt(the.cluster, 1, PATIENCE_MS);
    assert_ok(try_send_to(NULL));
    assert_ok(try_send_to(NULL));
    assert_int_equal(try_send_to(NULL), WR_RETRY);
    assert_int_equal(totals().records_refused, 1);
    assert_int_equal(totals().records_pending, 2);
    wr_producer_destroy(the.producer);
    the.producer = NULL;
    assert_int_equal(the.fates[WR_FAILED], 2);
    assert_int_equal(the.fates[WR_OK], 0);
}

static void points_that_do_not_fit_are_counted_and_the_rest_arrive(void **) {
    static char member[32768];
    set("kafka.queue.buffering.max.kbytes", "1024");
    assert_ok(create());
    rd_kafka_mock_broker_set_down(the.cluster, 1);
    wr_point point = {.kind = WR_DISTINCT, .name = wr_str("a"), .value.member = {member, sizeof member}};
    uint64_t taken = 0, offered = 2000;
    for (uint64_t i = 0; i < offered; i++) {
        wr_status status = wr_producer_try_add(the.producer, &point, NULL);
        assert_true(status == WR_OK || status == WR_RETRY);
        taken += status == WR_OK;
    }
    assert_in_range(taken * sizeof member, 31 << 20, 34 << 20);
    assert_int_equal(totals().points_dropped, offered - taken);

    rd_kafka_mock_broker_set_up(the.cluster, 1);
    assert_ok(flush(PATIENCE_MS));
    assert_int_equal(totals().points_sent, taken);
}

static void points_of_a_hot_key_are_spread_and_marked(void **) {
    enum { POINTS = 300000 };
    set("spread_hot_keys", "true");
    assert_ok(create());
    for (int i = 0; i < POINTS; i++) assert_ok(add_for_key(i % 5 ? 1 : 2 + i / 5 % 500));
    assert_ok(flush(PATIENCE_MS));

    size_t points[PARTITIONS] = {0};
    for (uint64_t left = totals().records_sent; left > 0; left--) {
        const rd_kafka_message_t *record = next_record();
        Windrow__Metrics *metrics = windrow__metrics__unpack(NULL, record->len, record->payload);
        points[record->partition] += metrics->n_integers;
        assert_true(is_marked(record));
        if (metrics->integers[0] != 1)
            assert_int_equal(record->partition, java_partition(record->key, record->key_len));
        windrow__metrics__free_unpacked(metrics, NULL);
    }
    assert_true(totals().records_spread > 0);
    for (size_t i = 0; i < PARTITIONS; i++)
        assert_in_range(points[i], POINTS / PARTITIONS / 2, POINTS / PARTITIONS * 3 / 2);
}

static void a_failed_start_names_its_cause(void **) {
    set("start_timeout", "1s");
    rd_kafka_mock_topic_set_error(the.cluster, "metrics", RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
    assert_int_equal(create(), WR_FAILED);
    assert_contains(the.error.message, "metrics");

    rd_kafka_mock_broker_set_down(the.cluster, 1);
    assert_int_equal(create(), WR_FAILED);
    assert_contains(the.error.message, rd_kafka_mock_cluster_bootstraps(the.cluster));
}

#define ON_CLUSTER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CLUSTER(threads_share_batches_by_key),
        ON_CLUSTER(more_keys_than_fit_in_memory_all_arrive),
        ON_CLUSTER(a_batch_leaves_without_a_flush),
        ON_CLUSTER(raw_records_arrive_as_they_are),
        ON_CLUSTER(bad_input_is_refused_at_once),
        ON_CLUSTER(a_lost_record_is_reported_once),
        ON_CLUSTER(an_outage_fills_the_queue_and_loses_nothing),
        ON_CLUSTER(an_envelope_names_topic_headers_and_callback),
        ON_CLUSTER(each_record_taken_learns_its_fate_once),
        ON_CLUSTER(points_that_do_not_fit_are_counted_and_the_rest_arrive),
        ON_CLUSTER(points_of_a_hot_key_are_spread_and_marked),
        ON_CLUSTER(a_failed_start_names_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
