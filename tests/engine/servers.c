#include "engine/servers.h"

#include <libpq-fe.h>
#include <librdkafka/rdkafka.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static char database[64], conninfo[512], topic[96];
static PGconn *connection;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[65536];

static void keep_message(void *, wr_log_level level, const char *message) {
    (void)level;
    pthread_mutex_lock(&log_lock);
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof log_text - used, "%s\n", message);
    pthread_mutex_unlock(&log_lock);
}

bool was_logged(const char *part) {
    pthread_mutex_lock(&log_lock);
    bool is_there = strstr(log_text, part) != NULL;
    pthread_mutex_unlock(&log_lock);
    return is_there;
}

void be_patient(int *waited_ms, const char *awaited) {
    usleep(5000);
    if ((*waited_ms += 5) > PATIENCE_MS) fail_msg("waited in vain for %s; the log:\n%s", awaited, log_text);
}

static void administer(const char *verb, const char *options) {
    char sql[128];
    snprintf(sql, sizeof sql, "%s DATABASE %s %s", verb, database, options);
    PGconn *admin = PQconnectdb(getenv("WINDROW_POSTGRES"));
    PGresult *result = PQexec(admin, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK) fail_msg("%s", PQerrorMessage(admin));
    PQclear(result);
    PQfinish(admin);
}

static int make_database(void **) {
    assert_non_null(getenv("WINDROW_POSTGRES"));
    snprintf(database, sizeof database, "engine_%d_%lld", getpid(), (long long)time(NULL));
    snprintf(conninfo, sizeof conninfo, "%s dbname=%s", getenv("WINDROW_POSTGRES"), database);
    administer("CREATE", "");
    connection = PQconnectdb(conninfo);
    return 0;
}

static int drop_database(void **) {
    PQfinish(connection);
    if (connection) administer("DROP", "WITH (FORCE)");
    return 0;
}

int run_on_servers(const struct CMUnitTest *tests, size_t count) {
    return _cmocka_run_group_tests("servers", tests, count, make_database, drop_database);
}

void make_topic(void) {
    static int topics_made;
    if (!getenv("WINDROW_BROKERS")) skip();
    snprintf(topic, sizeof topic, "%s_%d", database, ++topics_made);
    log_text[0] = '\0';

    char problem[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    assert_ok(rd_kafka_conf_set(conf, "bootstrap.servers", getenv("WINDROW_BROKERS"), NULL, 0));
    rd_kafka_t *admin = rd_kafka_new(RD_KAFKA_PRODUCER, conf, problem, sizeof problem);
    rd_kafka_queue_t *replies = rd_kafka_queue_new(admin);
    rd_kafka_NewTopic_t *request = rd_kafka_NewTopic_new(topic, PARTITIONS, 1, problem, sizeof problem);
    rd_kafka_CreateTopics(admin, &request, 1, NULL, replies);
    rd_kafka_event_t *reply = rd_kafka_queue_poll(replies, PATIENCE_MS);
    assert_true(reply && !rd_kafka_event_error(reply));
    rd_kafka_event_destroy(reply);
    rd_kafka_NewTopic_destroy(request);
    rd_kafka_queue_destroy(replies);
    /* The broker answers before it leads the partitions. */
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        int64_t low, high;
        AWAIT(rd_kafka_query_watermark_offsets(admin, topic, partition, &low, &high, 1000) == 0);
    }
    rd_kafka_destroy(admin);
}

wr_config *server_config(const char *pipeline, const char *settings) {
    char all[2048];
    snprintf(all, sizeof all, "postgres=%s\nbrokers=%s\ntopic=%s\npipeline=%s_%s\nstart_timeout=30s\n%s",
             conninfo, getenv("WINDROW_BROKERS"), topic, topic, pipeline, settings);
    wr_config *config = config_of(all);
    wr_config_set_log(config, keep_message, NULL);
    return config;
}

wr_engine *create_engine(const char *settings) {
    wr_config *config = server_config("", settings);
    wr_engine *engine;
    assert_ok(wr_engine_create(&engine, config, NULL));
    wr_config_destroy(config);
    return engine;
}

wr_pipeline *add_pipeline(wr_engine *engine, const char *name, wr_processor processor, const char *settings) {
    wr_config *config = server_config(name, settings);
    wr_pipeline *pipeline;
    assert_ok(wr_pipeline_create(&pipeline, engine, config, &processor, NULL));
    wr_config_destroy(config);
    return pipeline;
}

wr_engine *start_engine(wr_pipeline **out, const char *pipeline, wr_processor processor,
                        const char *settings) {
    wr_engine *engine = create_engine(settings);
    wr_pipeline *added = add_pipeline(engine, pipeline, processor, settings);
    if (out) *out = added;
    assert_ok(wr_engine_start(engine, NULL));
    return engine;
}

wr_stats stats_of(wr_pipeline *pipeline) {
    wr_stats now;
    wr_pipeline_stats(pipeline, &now);
    return now;
}

void run_sql(const char *sql) {
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) fail_msg("%s", PQerrorMessage(connection));
    PQclear(result);
}

void finish(wr_engine *engine) {
    wr_error error;
    wr_status status = wr_engine_wait(engine, PATIENCE_MS, &error);
    wr_engine_destroy(engine);
    if (status != WR_OK) fail_msg("%s; the log:\n%s", error.message, log_text);
}

void produce(int count, int keys, int64_t time_ms, const char *value) {
    wr_config *config = server_config("", "");
    wr_producer *producer;
    assert_ok(wr_producer_create(&producer, config, NULL));
    for (int i = 0; i < count; i++) {
        char key[16];
        snprintf(key, sizeof key, "app%d", i % keys);
        assert_ok(wr_producer_send(producer, &(wr_record){wr_str(key), wr_str(value), 0, time_ms}, NULL));
    }
    assert_ok(wr_producer_flush(producer, PATIENCE_MS, NULL));
    wr_producer_destroy(producer);
    wr_config_destroy(config);
}

int64_t query_number(const char *sql, const char *pipeline) {
    char name[256];
    snprintf(name, sizeof name, "%s_%s", topic, pipeline);
    PGresult *result = PQexecParams(connection, sql, 1, NULL, (const char *[]){name}, NULL, NULL, 0);
    if (PQresultStatus(result) != PGRES_TUPLES_OK) fail_msg("%s", PQerrorMessage(connection));
    int64_t number = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return number;
}

int64_t stored_sum(const char *pipeline) {
    return query_number("SELECT sum(sum) FROM windrow.metrics WHERE pipeline = $1", pipeline);
}
