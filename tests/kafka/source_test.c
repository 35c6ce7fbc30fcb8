/* The source on a real broker, at moments that only its own listener can hold still. */
#include "base/clock.h"
#include "flush/headers.h"
#include "kafka/consumer.h"
#include "kafka/source.h"
#include "support/test.h"

#include <librdkafka/rdkafka_mock.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { PARTITIONS = 2, PATIENCE_MS = 30000, STEP_MS = 10 };

typedef struct member {
    wr_source *source;
    int wake_fd;
    int assignments;
    bool is_revoking;
    bool owns[PARTITIONS], at_end[PARTITIONS];
    int records[PARTITIONS], last_number;
    bool (*after_record)(void);
} member;

static struct {
    char topic[64];
    wr_config *config;
    rd_kafka_t *producer;
    member first, second;
    int64_t deadline_ms;
} the;

static void on_assigned(void *user, wr_feed *feed) {
    member *self = user;
    self->assignments += !feed;
    if (!feed) return;
    self->owns[feed->partition] = true;
    self->source->ops->start(self->source, feed, -1);
}

static void on_revoking(void *user, wr_feed *feed) {
    member *self = user;
    self->is_revoking = true;
    if (feed) self->owns[feed->partition] = false;
}

/* A record holds its number within its partition. */
static bool on_record(void *user, wr_feed *feed, const wr_record *record) {
    member *self = user;
    int number;
    memcpy(&number, record->value.data, sizeof number);
    assert_int_equal(number, self->records[feed->partition]++);
    self->last_number = number;
    return !self->after_record || self->after_record();
}

static void on_end_of_log(void *user, wr_feed *feed, int64_t next_offset) {
    (void)next_offset;
    ((member *)user)->at_end[feed->partition] = true;
}

static void join(member *self) {
    self->wake_fd = eventfd(0, EFD_NONBLOCK);
    assert_ok(wr_kafka_source_open(&self->source, the.config, self->wake_fd, NULL));
    self->source->listener = (wr_source_listener){.user = self,
                                                  .assigned = on_assigned,
                                                  .revoking = on_revoking,
                                                  .record = on_record,
                                                  .end_of_log = on_end_of_log};
}

static void step(member *self, bool with_records) {
    assert_true(wr_steady_ms() < the.deadline_ms);
    self->source->ops->poll(self->source, STEP_MS, with_records);
    if (self->is_revoking) self->source->ops->release(self->source);
    self->is_revoking = false;
}

static void leave(member *self) {
    if (!self->source) return;
    wr_kafka_source_leave(self->source, wr_steady_ms() + PATIENCE_MS);
    wr_kafka_source_destroy(self->source);
    close(self->wake_fd);
}

static void create_topic(void) {
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(the.topic, PARTITIONS, 1, NULL, 0);
    rd_kafka_queue_t *answers = rd_kafka_queue_new(the.producer);
    rd_kafka_CreateTopics(the.producer, &topic, 1, NULL, answers);
    rd_kafka_event_destroy(rd_kafka_queue_poll(answers, PATIENCE_MS));
    rd_kafka_queue_destroy(answers);
    rd_kafka_NewTopic_destroy(topic);
}

static void fill(int transactions, int records_each) {
    assert_null(rd_kafka_init_transactions(the.producer, PATIENCE_MS));
    for (int number = 0; transactions-- > 0;) {
        assert_null(rd_kafka_begin_transaction(the.producer));
        for (int left = records_each; left-- > 0; number++)
            for (int partition = 0; partition < PARTITIONS; partition++)
                assert_false(rd_kafka_producev(
                    the.producer, RD_KAFKA_V_TOPIC(the.topic), RD_KAFKA_V_PARTITION(partition),
                    RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_VALUE(&number, sizeof number),
                    RD_KAFKA_V_HEADER("id", "old", 3), RD_KAFKA_V_HEADER("bare", NULL, 0),
                    RD_KAFKA_V_HEADER("id", &number, sizeof number), RD_KAFKA_V_END));
        assert_null(rd_kafka_commit_transaction(the.producer, PATIENCE_MS));
    }
    the.deadline_ms = wr_steady_ms() + PATIENCE_MS;
}

static void read_to_the_end(member *self, int records) {
    for (int partition = 0; partition < PARTITIONS; partition++) {
        if (!self->owns[partition]) continue;
        while (!self->at_end[partition]) step(self, true);
        assert_int_equal(self->records[partition], records);
    }
}

static int set_up(void **) {
    memset(&the, 0, sizeof the);
    snprintf(the.topic, sizeof the.topic, "source_%d_%lld", getpid(), (long long)wr_wall_ms());
    char settings[512];
    snprintf(settings, sizeof settings, "brokers=%s\ntopic=%s\npipeline=%s\n", getenv("WINDROW_BROKERS"),
             the.topic, the.topic);
    the.config = config_of(settings);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", the.config->brokers, NULL, 0);
    rd_kafka_conf_set(conf, "transactional.id", the.topic, NULL, 0);
    rd_kafka_conf_set(conf, "log_level", "0", NULL, 0);
    rd_kafka_conf_set(conf, "batch.num.messages", "200", NULL, 0);
    the.producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, settings, sizeof settings);
    create_topic();
    return 0;
}

static int tear_down(void **) {
    leave(&the.first);
    leave(&the.second);
    rd_kafka_destroy(the.producer);
    wr_config_destroy(the.config);
    return 0;
}

static wr_kafka_consumer *first_consumer(void) {
    return wr_consumer_of(the.first.source);
}

static bool wait_for_a_rebalance(void) {
    the.first.after_record = NULL;
    join(&the.second);
    while (rd_kafka_queue_length(first_consumer()->group_queue) == 0) step(&the.second, false);
    return true;
}

static void a_rebalance_amid_transaction_markers_skips_no_record(void **) {
    enum { TRANSACTIONS = 3, RECORDS_EACH = 5 };
    assert_ok(wr_config_set(the.config, "kafka.queued.min.messages", "1000", NULL)); /* room for all */
    fill(TRANSACTIONS, RECORDS_EACH);
    join(&the.first);
    while (the.first.assignments == 0 ||
           rd_kafka_queue_length(first_consumer()->record_queue) < PARTITIONS * TRANSACTIONS * RECORDS_EACH)
        step(&the.first, false);
    the.first.after_record = wait_for_a_rebalance;
    while (the.first.after_record) step(&the.first, true);
    while (!the.second.owns[0] && !the.second.owns[1]) step(&the.first, false), step(&the.second, false);
    assert_true(the.first.owns[0] != the.first.owns[1]);
    read_to_the_end(&the.first, TRANSACTIONS * RECORDS_EACH);
}

static bool dawdle(void) {
    poll(NULL, 0, STEP_MS);
    return false;
}

static void a_slow_listener_holds_the_fetchers_back(void **) {
    enum { RECORDS = 20000, POLLS = 100 };
    assert_ok(wr_config_set(the.config, "kafka.queued.min.messages", "100", NULL));
    assert_ok(wr_config_set(the.config, "kafka.max.partition.fetch.bytes", "1024", NULL));
    fill(1, RECORDS);
    join(&the.first);
    the.first.after_record = dawdle;
    while (the.first.records[0] + the.first.records[1] < POLLS) step(&the.first, true);
    assert_in_range(rd_kafka_queue_length(first_consumer()->record_queue), 0, RECORDS / 4);
    the.first.after_record = NULL;
    read_to_the_end(&the.first, RECORDS);
}

static void check_headers(wr_text (*find)(void *, const char *), void *in, int number) {
    wr_text id = find(in, "id"), bare = find(in, "bare");
    assert_int_equal(id.size, sizeof number);
    assert_memory_equal(id.data, &number, sizeof number);
    assert_true(bare.data && bare.size == 0);
    assert_null(find(in, "absent").data);
}

static bool check_headers_and_their_copy(void) {
    wr_source *source = the.first.source;
    wr_buffer copy = {0};
    source->copy_headers(source, &copy);
    wr_text packed = wr_buffer_text(&copy);
    check_headers(source->find_header, source, the.first.last_number);
    check_headers(wr_headers_find, &packed, the.first.last_number);
    wr_buffer_free(&copy);
    return true;
}

static void headers_are_those_of_the_record_in_hand(void **) {
    enum { RECORDS = 3 };
    fill(1, RECORDS);
    join(&the.first);
    the.first.after_record = check_headers_and_their_copy;
    while (the.first.records[0] + the.first.records[1] < PARTITIONS * RECORDS) step(&the.first, true);
    assert_null(the.first.source->find_header(the.first.source, "id").data);
}

static long fetch_bytes_after(size_t records, size_t record_bytes) {
    wr_kafka_consumer *consumer = wr_consumer_of(the.first.source);
    wr_kafka_fit_fetches(consumer->client.handle, &consumer->fetch_bytes, records, records * record_bytes);
    char digits[24];
    rd_kafka_conf_get(rd_kafka_conf(consumer->client.handle), "fetch.max.bytes", digits, &(size_t){24});
    return strtol(digits, NULL, 10);
}

static void fetches_grow_only_for_a_backlog_of_long_records(void **) {
    join(&the.first);
    if (!wr_consumer_of(the.first.source)->fetch_bytes) skip();
    assert_int_equal(fetch_bytes_after(3, 2000), 384 << 10);
    assert_int_equal(fetch_bytes_after(6000, 50), 384 << 10);
    assert_int_equal(fetch_bytes_after(2000, 2000), 384 << 10); /* compressed tenfold */
    assert_int_equal(fetch_bytes_after(190, 2000), 1280 << 10);
    assert_int_equal(fetch_bytes_after(100000, 1), 384 << 10);

    for (size_t spare_mib = 64; spare_mib >= 63; spare_mib--) {
        fetch_bytes_after(190, 2000);
        the.first.source->spare_bytes = spare_mib << 20;
        the.first.source->ops->poll(the.first.source, 0, true);
        assert_int_equal(fetch_bytes_after(3, 2000), (spare_mib == 64 ? 1280 : 384) << 10);
    }

    assert_ok(wr_config_set(the.config, "kafka.fetch.max.bytes", "5000000", NULL));
    assert_int_equal(wr_kafka_adjustable_fetch_bytes(the.config), 0);
}

static void log_slowly(void *latest_end_ms, wr_log_level level, const char *message) {
    (void)level;
    if (strstr(message, "librdkafka: ")) usleep(2000);
    *(_Atomic int64_t *)latest_end_ms = wr_steady_ms();
}

static void leaving_before_the_first_assignment_neither_aborts_nor_calls_back(void **) {
    enum { SYNC_GROUP = 14 };
    the.deadline_ms = wr_steady_ms() + PATIENCE_MS;
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(the.producer, 1);
    assert_int_equal(rd_kafka_mock_topic_create(cluster, the.topic, PARTITIONS, 1), 0);
    rd_kafka_mock_broker_push_request_error_rtts(cluster, 1, SYNC_GROUP, 1,
                                                 RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS, 1000);
    assert_ok(wr_config_set(the.config, "brokers", rd_kafka_mock_cluster_bootstraps(cluster), NULL));
    static _Atomic int64_t logged_ms;
    wr_config_set_log(the.config, log_slowly, &logged_ms);
    assert_ok(wr_config_set(the.config, "kafka.debug", "all", NULL));
    member late = {0};
    join(&late);
    while (strcmp(rd_kafka_rebalance_protocol(wr_consumer_of(late.source)->client.handle), "NONE") == 0)
        step(&late, false);
    wr_kafka_source_leave(late.source, wr_steady_ms());
    wr_kafka_source_destroy(late.source);
    int64_t destroyed_ms = wr_steady_ms();
    usleep(200000);
    assert_in_range(logged_ms, 1, destroyed_ms);
    assert_int_equal(late.assignments, 0);
    close(late.wake_fd);
    rd_kafka_mock_cluster_destroy(cluster);
}

int main(void) {
    if (!getenv("WINDROW_BROKERS")) return 77;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_rebalance_amid_transaction_markers_skips_no_record, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_slow_listener_holds_the_fetchers_back, set_up, tear_down),
        cmocka_unit_test_setup_teardown(headers_are_those_of_the_record_in_hand, set_up, tear_down),
        cmocka_unit_test_setup_teardown(fetches_grow_only_for_a_backlog_of_long_records, set_up, tear_down),
        cmocka_unit_test_setup_teardown(leaving_before_the_first_assignment_neither_aborts_nor_calls_back,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
