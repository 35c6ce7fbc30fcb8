/* A processor with a table, messages and a hook. A record "TOPIC TEXT" counts under its key, and emits the
 * text to that topic. The hook adds up the records of each flush. Its argument is lines of SETTING=VALUE. */
#include "support/test.h"

#include <signal.h>
#include <stdio.h>
#include <windrow/transaction.h>

static wr_engine *engine;

static wr_status count_and_forward(wr_partition *out, const wr_record *record, void *) {
    char topic[256];
    const char *space = memchr(record->value.data, ' ', record->value.size);
    if (!space) return wr_reject(out, "no topic");
    int size = snprintf(topic, sizeof topic, "%.*s", (int)(space - record->value.data), record->value.data);
    wr_text text = wr_span(space + 1, record->value.size - (size_t)size - 1),
            id = wr_header(out, WR_ID_HEADER);
    wr_upsert(out, 0, (wr_datum[]){wr_string(record->key), wr_integer(1), wr_integer(record->offset)}, 3);
    return wr_emit(out, &(wr_message){.topic = topic, .key = record->key, .value = text, .id = id});
}

static wr_status note_flush(wr_transaction *transaction, void *) {
    wr_datum records = wr_integer((int64_t)wr_transaction_flush(transaction)->records);
    return wr_sql(transaction, "INSERT INTO flushes VALUES ($1)", &records, 1, NULL, NULL);
}

static void on_log(void *, wr_log_level level, const char *message) {
    (void)level;
    fprintf(stderr, "%s\n", message);
}

static void on_signal(int number) {
    (void)number;
    wr_engine_stop(engine, 30000); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

int main(int argc, char **argv) {
    static const wr_column columns[] = {
        {"name", WR_TEXT, WR_KEY}, {"records", WR_INTEGER, WR_ADD}, {"last_offset", WR_INTEGER, WR_LATEST}};
    const wr_processor processor = {
        .version = WR_PROCESSOR_VERSION,
        .record = count_and_forward,
        .setup_sql =
            "DO $$ BEGIN IF to_regclass('flushes') IS NULL THEN CREATE TABLE flushes (records bigint); "
            "END IF; END $$",
        .tables = &(wr_table){.name = "ledger", .columns = columns, .column_count = COUNT_OF(columns)},
        .table_count = 1,
        .emits = true,
        .in_transaction = note_flush,
    };
    if (argc != 2) return 2;
    wr_config *config = config_of(argv[1]);
    wr_config_set_log(config, on_log, NULL);
    wr_error error;
    wr_status status = wr_engine_create(&engine, config, &error);
    if (status == WR_OK) signal(SIGTERM, on_signal);
    if (status == WR_OK) status = wr_pipeline_create(NULL, engine, config, &processor, &error);
    if (status == WR_OK) status = wr_engine_start(engine, &error);
    if (status == WR_OK) status = wr_engine_wait(engine, -1, &error);
    if (status != WR_OK) fprintf(stderr, "%s\n", error.message);
    wr_engine_destroy(engine);
    wr_config_destroy(config);
    return status != WR_OK;
}
