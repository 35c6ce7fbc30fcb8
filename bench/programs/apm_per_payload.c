/* windrow-apm's job done the usual way, with queries for each payload, and done well: prepared statements
 * that take all of a payload's transactions at once, two round trips and one commit a payload, and a
 * connection for each partition, so that commits share their syncs and never wait for each other's rows.
 * Usage: bench-apm-per-payload BROKERS TOPIC PARTITIONS CONNINFO. The harness makes its tables. */
#include "apm.pb-c.h"
#include "support.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <librdkafka/rdkafka.h>
#include <pthread.h>

enum { TIMEOUT_MS = 60000 };

/* Every statement but SETTINGS and OFFSET takes all of these. */
enum { APP, SLOW_MS, IGNORED, ACTIONS, TIMES, DURATIONS, USERS, CLASSES, MESSAGES, PARAMETER_COUNT };
#define WITH_PAYLOAD                                                                                         \
    "WITH given AS (SELECT $1::text AS app, $2::float8 AS slow_ms, * FROM unnest($4::text[], $5::bigint[],"  \
    "  $6::float8[], $7::text[], $8::text[], $9::text[]) AS t (action, ms, duration, who, class, message)"   \
    "  WHERE action <> ALL ($3::text[])),"                                                                   \
    " windowed AS (SELECT ms - ms % size AS start, * FROM given, (VALUES (60000), (3600000)) AS s (size)) "

enum { SETTINGS, TOTALS, BUCKETS, SEEN_USERS, INCIDENTS, ALERTS, OFFSET, STATEMENT_COUNT };
static const struct {
    const char *name, *sql;
} statements[] = {
    [SETTINGS] = {"settings", "SELECT slow_ms, ignored_actions FROM apm.settings WHERE app = $1"},
    [TOTALS] =
        {"totals", WITH_PAYLOAD
         "INSERT INTO per_payload.totals AS t SELECT app, size, start, action, count(*),"
         " count(*) FILTER (WHERE class <> ''), count(*) FILTER (WHERE duration > slow_ms), sum(duration)"
         " FROM windowed GROUP BY 1, 2, 3, 4 ON CONFLICT (app, size, start, action) DO UPDATE SET"
         " transactions = t.transactions + excluded.transactions, errors = t.errors + excluded.errors,"
         " slow = t.slow + excluded.slow, total_ms = t.total_ms + excluded.total_ms"},
    [BUCKETS] =
        {"buckets", WITH_PAYLOAD
         "INSERT INTO per_payload.buckets AS b SELECT app, size, start, action,"
         " round(ln(duration) / ln(1.02::float8)), count(*) FROM windowed GROUP BY 1, 2, 3, 4, 5"
         " ON CONFLICT (app, size, start, action, bucket) DO UPDATE SET count = b.count + excluded.count"},
    [SEEN_USERS] = {"users", WITH_PAYLOAD "INSERT INTO per_payload.users SELECT app, size, start, action, who"
                                          " FROM windowed WHERE who <> '' ON CONFLICT DO NOTHING"},
    [INCIDENTS] =
        {"incidents", WITH_PAYLOAD
         "INSERT INTO per_payload.incidents AS i SELECT app, action, class, count(*), min(ms), max(ms),"
         " max(message) FROM given WHERE class <> '' GROUP BY 1, 2, 3"
         " ON CONFLICT (app, action, class) DO UPDATE SET count = i.count + excluded.count,"
         " first_ms = least(i.first_ms, excluded.first_ms),"
         " last_ms = greatest(i.last_ms, excluded.last_ms), message = excluded.message"},
    [ALERTS] =
        {"alerts", WITH_PAYLOAD
         "INSERT INTO per_payload.alerts SELECT app, start, r.name"
         " FROM (SELECT DISTINCT app, start FROM windowed WHERE size = 60000) w JOIN apm.rules r USING (app)"
         " WHERE (SELECT sum(transactions) >= min_transactions AND sum(errors) / sum(transactions) > above"
         "  FROM per_payload.totals t WHERE (t.app, t.size, t.start) = (w.app, 60000, w.start))"
         " ON CONFLICT DO NOTHING"},
    [OFFSET] = {"offset", "INSERT INTO per_payload.offsets VALUES ($1, $2)"
                          " ON CONFLICT (partition) DO UPDATE SET last = excluded.last"},
};

typedef struct worker {
    pthread_t thread;
    rd_kafka_topic_t *topic;
    int32_t partition;
    int64_t end_offset, statements_sent;
    PGconn *database;
} worker;

static void send_statement(worker *self, int statement, int count, const char *const *values) {
    if (!PQsendQueryPrepared(self->database, statements[statement].name, count, values, NULL, NULL, 0))
        errx(1, "%s", PQerrorMessage(self->database));
    self->statements_sent++;
}

/* Commits what was sent, as one transaction, and returns the last statement's answer. */
static PGresult *commit(worker *self) {
    if (!PQpipelineSync(self->database)) errx(1, "%s", PQerrorMessage(self->database));
    for (PGresult *last = NULL;;) {
        PGresult *answer = PQgetResult(self->database);
        ExecStatusType status = PQresultStatus(answer);
        if (status == PGRES_PIPELINE_SYNC) {
            PQclear(answer);
            return last;
        }
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
            errx(1, "%s", PQerrorMessage(self->database));
        PQclear(last);
        last = answer;
        PQgetResult(self->database); /* the NULL that ends each statement */
    }
}

static void write_quoted(FILE *out, ProtobufCBinaryData text) {
    fputc_unlocked('"', out);
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\') fputc_unlocked('\\', out);
        fputc_unlocked(text.data[i], out);
    }
    fputc_unlocked('"', out);
}

/* One field of every transaction, as an array in Postgres's text form. The caller frees it. */
static char *column(const Windrow__Apm__Payload *payload, int parameter) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) err(1, "open_memstream");
    fputc('{', out);
    for (size_t i = 0; i < payload->n_transactions; i++) {
        const Windrow__Apm__Transaction *it = payload->transactions[i];
        if (i > 0) fputc(',', out);
        if (parameter == ACTIONS) write_quoted(out, it->action);
        if (parameter == TIMES) fprintf(out, "%" PRId64, it->time_ms);
        if (parameter == DURATIONS) fprintf(out, "%.17g", it->duration_ms);
        if (parameter == USERS) write_quoted(out, it->user);
        if (parameter == CLASSES) write_quoted(out, it->error_class);
        if (parameter == MESSAGES) write_quoted(out, it->error_message);
    }
    if (fputc('}', out) == EOF || fclose(out) != 0) err(1, "open_memstream");
    return text;
}

static void store(worker *self, const rd_kafka_message_t *record) {
    Windrow__Apm__Payload *payload = windrow__apm__payload__unpack(NULL, record->len, record->payload);
    if (!payload) errx(1, "a malformed payload");
    char app[WR_MAX_KEY_BYTES + 1], partition[16], offset[24];
    snprintf(app, sizeof app, "%.*s", (int)record->key_len, (const char *)record->key);
    snprintf(partition, sizeof partition, "%d", self->partition);
    snprintf(offset, sizeof offset, "%" PRId64, record->offset);

    const char *values[PARAMETER_COUNT] = {[APP] = app, [SLOW_MS] = "500", [IGNORED] = "{}"};
    send_statement(self, SETTINGS, 1, values);
    PGresult *settings = commit(self);
    if (PQntuples(settings) > 0) {
        values[SLOW_MS] = PQgetvalue(settings, 0, 0);
        values[IGNORED] = PQgetvalue(settings, 0, 1);
    }
    for (int i = ACTIONS; i < PARAMETER_COUNT; i++) values[i] = column(payload, i);
    bool has_error = false;
    for (size_t i = 0; i < payload->n_transactions; i++)
        has_error |= payload->transactions[i]->error_class.len > 0;
    for (int statement = TOTALS; statement <= (has_error ? ALERTS : SEEN_USERS); statement++)
        send_statement(self, statement, PARAMETER_COUNT, values);
    send_statement(self, OFFSET, 2, (const char *[]){partition, offset});
    PQclear(commit(self));

    for (int i = ACTIONS; i < PARAMETER_COUNT; i++) free((char *)values[i]);
    PQclear(settings);
    windrow__apm__payload__free_unpacked(payload, NULL);
}

static void *work(void *opaque) {
    worker *self = opaque;
    if (rd_kafka_consume_start(self->topic, self->partition, 0) != 0) errx(1, "cannot read the topic");
    for (int64_t offset = 0; offset < self->end_offset; offset++) {
        rd_kafka_message_t *record = rd_kafka_consume(self->topic, self->partition, TIMEOUT_MS);
        if (!record || record->err) errx(1, "partition %d does not answer", self->partition);
        if (offset == 0) fputs("reading from the topic\n", stderr);
        store(self, record);
        rd_kafka_message_destroy(record);
    }
    return NULL;
}

static PGconn *connect_and_prepare(const char *conninfo) {
    PGconn *database = PQconnectdb(conninfo);
    /* The tables start empty, and a plan made then must still use their indexes. */
    PQclear(PQexec(database,
                   "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"));
    for (int i = 0; i < STATEMENT_COUNT; i++) {
        PGresult *answer = PQprepare(database, statements[i].name, statements[i].sql, 0, NULL);
        if (PQresultStatus(answer) != PGRES_COMMAND_OK) errx(1, "%s", PQerrorMessage(database));
        PQclear(answer);
    }
    if (!PQenterPipelineMode(database)) errx(1, "%s", PQerrorMessage(database));
    return database;
}

int main(int argc, char **argv) {
    if (argc != 5) errx(2, "needs BROKERS TOPIC PARTITIONS CONNINFO");
    char reason[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    if (rd_kafka_conf_set(conf, "bootstrap.servers", argv[1], reason, sizeof reason)) errx(2, "%s", reason);
    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, reason, sizeof reason);
    if (!consumer) errx(1, "%s", reason);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, argv[2], NULL);
    int32_t count = (int32_t)whole_number(argv[3]);
    worker *workers = allocate((size_t)count, sizeof *workers);
    for (int32_t i = 0; i < count; i++) {
        workers[i] = (worker){.topic = topic, .partition = i, .database = connect_and_prepare(argv[4])};
        int64_t low;
        if (rd_kafka_query_watermark_offsets(consumer, argv[2], i, &low, &workers[i].end_offset, TIMEOUT_MS))
            errx(1, "partition %d does not answer", i);
    }
    for (int32_t i = 0; i < count; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) errx(1, "no thread");
    int64_t sent = 0;
    for (int32_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        sent += workers[i].statements_sent;
        PQfinish(workers[i].database);
    }
    free(workers);
    report("committed", "statements", (double)sent);
    return 0;
}
