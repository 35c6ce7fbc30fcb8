/* The same windows of rows, written by windrow's store and by pipelined row upserts, each on one
 * connection and with one transaction a window. The first window also creates the series. */
#include "postgres/store.h"
#include "support.h"

#include <libpq-fe.h>

enum { PIPELINE_DEPTH = 1000 };

static size_t row_count;
static int64_t window_count;

static void report_window(const char *subject, int64_t window, double started) {
    report(subject, window == 0 ? "k rows/s, new series" : "k rows/s, known series",
           (double)row_count / (monotonic_seconds() - started) / 1000);
}

static int by_id(const void *a, const void *b) {
    return memcmp(&((const wr_batch_row *)a)->id, &((const wr_batch_row *)b)->id, sizeof(wr_series_id));
}

static wr_batch_row *make_rows(void) {
    wr_batch_row *rows = allocate(row_count, sizeof *rows);
    wr_buffer identity = {0};
    uint64_t random = 1;
    for (size_t i = 0; i < row_count; i++) {
        char route[32];
        snprintf(route, sizeof route, "/api/items/%zu", i);
        wr_tag tags[] = {{wr_str("route"), wr_str(route)}, {wr_str("status"), wr_str("200")}};
        identity.size = 0;
        must(wr_identity_append(&identity, WR_COUNTER, wr_str("app1"), wr_str("http.requests"), tags, 2,
                                &failure));
        wr_entry *entry = allocate(1, sizeof *entry + identity.size);
        entry->cell = (wr_cell){.count = 3, .whole = 12, .min = 1, .max = 9, .last = 2};
        entry->cell.last_time_ns = FIRST_WINDOW_MS * 1000000;
        entry->identity_size = (uint32_t)identity.size;
        memcpy(entry->identity, identity.data, identity.size);
        rows[i].entry = entry;
        for (size_t at = 0; at < sizeof rows[i].id; at++)
            rows[i].id.bytes[at] = (uint8_t)random_below(&random, 256);
    }
    wr_buffer_free(&identity);
    qsort(rows, row_count, sizeof *rows, by_id);
    return rows;
}

static void time_store(const wr_config *config) {
    wr_store *store;
    wr_claim claim = {{config->pipeline, config->topics.items[0], 0}, {1}};
    wr_checkpoint checkpoint = {0};
    must(wr_postgres_store_create(&store, config, -1, &failure));
    must(store->ops->prepare(store, config, &failure));
    must(store->ops->claim(store, &claim, 1, &checkpoint, &failure));
    wr_batch_row *rows = make_rows();
    for (int64_t i = 0; i < window_count; i++) {
        wr_batch_window window = {FIRST_WINDOW_MS + i * WINDOW_MS, WINDOW_MS, rows, row_count};
        wr_batch batch = {.sequence = checkpoint.sequence + i + 1,
                          .position = {i + 1, i, 0, window.start_ms + WINDOW_MS},
                          .windows = &window,
                          .window_count = 1,
                          .new_series = rows,
                          .new_series_count = i == 0 ? row_count : 0};
        bool voided = false;
        double started = monotonic_seconds();
        must(store->ops->commit(store, &claim, &batch, &voided, &failure));
        if (voided) errx(1, "the claim was voided");
        report_window("windrow's store", i, started);
    }
    wr_buffer_free(&checkpoint.snapshot);
    store->ops->destroy(store);
    for (size_t i = 0; i < row_count; i++) free((void *)rows[i].entry);
    free(rows);
}

static void expect(PGconn *connection, bool succeeded) {
    if (!succeeded) errx(1, "%s", PQerrorMessage(connection));
}

static void take_result(PGconn *connection, PGresult *result, ExecStatusType status) {
    expect(connection, PQresultStatus(result) == status);
    PQclear(result);
}

static void take_upsert_results(PGconn *connection, size_t count) {
    for (size_t i = 0; i < count; i++) {
        take_result(connection, PQgetResult(connection), PGRES_COMMAND_OK);
        expect(connection, PQgetResult(connection) == NULL);
    }
}

static void upsert_window(PGconn *connection, int64_t start_ms) {
    char window[32], series[96];
    const char *values[] = {window, series, "3", "12", "1", "9", "2"};
    size_t unanswered = 0;
    snprintf(window, sizeof window, "%lld", (long long)start_ms);
    for (size_t i = 0; i < row_count; i++) {
        snprintf(series, sizeof series, "app1|route:/api/items/%zu,status:200|http.requests", i);
        expect(connection, PQsendQueryPrepared(connection, "", 7, values, NULL, NULL, 0));
        /* One batch stays in flight, so the server never waits for the client. */
        if (++unanswered < 2 * (size_t)PIPELINE_DEPTH) continue;
        expect(connection, PQsendFlushRequest(connection));
        take_upsert_results(connection, PIPELINE_DEPTH);
        unanswered -= PIPELINE_DEPTH;
    }
    expect(connection, PQpipelineSync(connection));
    take_upsert_results(connection, unanswered);
    take_result(connection, PQgetResult(connection), PGRES_PIPELINE_SYNC);
}

static void time_upserts(const wr_config *config) {
    const char *upsert = "INSERT INTO peer_rows AS old VALUES ($1, $2, $3, $4, $5, $6, $7)"
                         " ON CONFLICT (window_ms, series) DO UPDATE SET count = old.count + excluded.count,"
                         " sum = old.sum + excluded.sum, min = least(old.min, excluded.min),"
                         " max = greatest(old.max, excluded.max), last = excluded.last";
    PGconn *connection = PQconnectdb(config->postgres);
    take_result(connection, PQprepare(connection, "", upsert, 0, NULL), PGRES_COMMAND_OK);
    expect(connection, PQenterPipelineMode(connection));
    for (int64_t i = 0; i < window_count; i++) {
        double started = monotonic_seconds();
        upsert_window(connection, FIRST_WINDOW_MS + i * WINDOW_MS);
        report_window("pipelined row upserts", i, started);
    }
    PQfinish(connection);
}

int main(int argc, char **argv) {
    if (argc < 3) errx(2, "usage: ROWS WINDOWS [SETTING=VALUE]...");
    row_count = (size_t)whole_number(argv[1]);
    window_count = whole_number(argv[2]);
    wr_config *config = config_from(argc - 3, argv + 3);
    if (!config->pipeline || config->topics.count == 0) errx(2, "pipeline and topic are required");
    time_store(config);
    time_upserts(config);
    wr_config_destroy(config);
    return 0;
}
