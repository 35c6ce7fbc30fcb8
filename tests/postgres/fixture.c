#include "postgres/fixture.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct owned {
    void *thing;
    void (*release)(void *thing);
    struct owned *earlier;
} owned;

static owned *newest;
static PGconn *server, *database;
static char database_name[32], database_conninfo[1024], log_text[8192];

static void *own(void *thing, void (*release)(void *)) {
    owned *node = malloc(sizeof *node);
    if (!thing || !node) abort();
    *node = (owned){thing, release, newest};
    newest = node;
    return thing;
}

static void *allocate(size_t size) {
    return own(calloc(1, size + 1), free);
}

const char *format(const char *pattern, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, pattern);
    assert_true(vasprintf(&text, pattern, arguments) >= 0);
    va_end(arguments);
    return own(text, free);
}

const char *ask_on(PGconn *link, const char *sql) {
    PGresult *rows = PQexec(link, sql);
    const char *text = PQresultStatus(rows) == PGRES_FATAL_ERROR ? format("%s", PQerrorMessage(link)) : "";
    for (int row = 0; row < PQntuples(rows); row++) {
        if (row > 0) text = format("%s\n", text);
        for (int column = 0; column < PQnfields(rows); column++)
            text = format("%s%s%s", text, column > 0 ? "|" : "", PQgetvalue(rows, row, column));
    }
    PQclear(rows);
    return text;
}

const char *ask(const char *sql) {
    return ask_on(database, sql);
}

const char *conninfo(void) {
    return database_conninfo;
}

static PGconn *connect_to(const char *target) {
    PGconn *link = PQconnectdb(target);
    if (PQstatus(link) != CONNECTION_OK) fail_msg("%s", PQerrorMessage(link));
    ask_on(link, "SET timezone = 'UTC'; SET client_min_messages = error; SET client_encoding = 'UTF8'");
    return link;
}

static void release_connection(void *link) {
    PQfinish(link);
}

PGconn *another_connection(void) {
    return own(connect_to(conninfo()), release_connection);
}

int create_database(void **) {
    const char *target = getenv("WINDROW_POSTGRES");
    if (!target) fail_msg("WINDROW_POSTGRES is not set: use tests/run, or see tests/servers");
    snprintf(database_name, sizeof database_name, "store_test_%d", getpid());
    snprintf(database_conninfo, sizeof database_conninfo, "%s dbname=%s", target, database_name);
    server = connect_to(target);
    assert_string_equal(ask_on(server, format("CREATE DATABASE %s", database_name)), "");
    database = connect_to(conninfo());
    return 0;
}

static void release_all(void) {
    while (newest) {
        owned *node = newest;
        newest = node->earlier;
        node->release(node->thing);
        free(node);
    }
}

int drop_database(void **) {
    PQfinish(database);
    ask_on(server, format("DROP DATABASE %s WITH (FORCE)", database_name));
    PQfinish(server);
    release_all();
    return 0;
}

int clean_up(void **) {
    release_all();
    log_text[0] = '\0';
    execute("DROP SCHEMA IF EXISTS windrow CASCADE");
    return 0;
}

static void keep_log(void *, wr_log_level level, const char *message) {
    (void)level;
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof log_text - used, "%s\n", message);
}

const char *logged(void) {
    return log_text;
}

static void release_config(void *config) {
    wr_config_destroy(config);
}

wr_config *config_with(const char *name, ...) {
    wr_config *config;
    assert_ok(wr_config_create(&config));
    own(config, release_config);
    wr_config_set_log(config, keep_log, NULL);
    assert_ok(wr_config_set(config, "postgres", conninfo(), NULL));
    assert_ok(wr_config_set(config, "pipeline", "p", NULL));
    assert_ok(wr_config_set(config, "topic", "t", NULL));
    va_list rest;
    va_start(rest, name);
    for (; name; name = va_arg(rest, const char *))
        assert_ok(wr_config_set(config, name, va_arg(rest, const char *), NULL));
    va_end(rest);
    return config;
}

static void release_store(void *store) {
    ((wr_store *)store)->ops->destroy(store);
}

wr_store *store_on(const wr_config *config, int cancel_fd) {
    wr_store *store;
    assert_ok(wr_postgres_store_create(&store, config, cancel_fd, NULL));
    return own(store, release_store);
}

writer *writer_for(const wr_config *config, int32_t partition) {
    static uint64_t owners;
    writer *made = allocate(sizeof *made);
    made->config = config;
    made->store = store_on(config, -1);
    made->claim.assignment = (wr_assignment){config->pipeline, "t", partition};
    owners++;
    memcpy(made->claim.owner, &owners, sizeof owners);
    if (made->store->ops->prepare(made->store, config, &made->error) != WR_OK ||
        made->store->ops->claim(made->store, &made->claim, 2, &made->found, &made->error) != WR_OK)
        fail_msg("%s", made->error.message);
    if (made->found.snapshot.data) own(made->found.snapshot.data, free);
    made->sequence = made->found.sequence;
    return made;
}

static void release_entry(void *thing) {
    wr_entry *entry = thing;
    if (wr_kind_has_sketch(wr_entry_kind(entry))) wr_sketch_free(entry->cell.sketch);
}

wr_entry *series(wr_kind kind, const char *name, ...) {
    wr_tag tags[WR_MAX_TAGS];
    size_t count = 0;
    va_list rest;
    va_start(rest, name);
    for (const char *tag; (tag = va_arg(rest, const char *));)
        tags[count++] = (wr_tag){wr_str(tag), wr_str(va_arg(rest, const char *))};
    va_end(rest);

    wr_buffer identity = {0};
    assert_ok(wr_identity_append(&identity, kind, wr_str("k"), wr_str(name), tags, count, NULL));
    wr_entry *entry = allocate(sizeof *entry + identity.size);
    entry->identity_size = (uint32_t)identity.size;
    memcpy(entry->identity, identity.data, identity.size);
    wr_buffer_free(&identity);
    return own(entry, release_entry);
}

wr_entry *with_value(wr_entry *entry, double value, int64_t time_ns, int64_t offset) {
    wr_sample sample = {
        .whole = (int64_t)value, .value = value, .weight = 1, .time_ns = time_ns, .offset = offset};
    sample.is_whole = (double)sample.whole == value;
    if (wr_entry_kind(entry) == WR_DISTINCT)
        sample.member_hash = wr_distinct_hash(wr_span(&value, sizeof value));
    size_t heap_bytes = 0;
    assert_ok(wr_cell_add(&entry->cell, wr_entry_kind(entry), &sample, &heap_bytes));
    return entry;
}

wr_entry *counter(const char *name, double value) {
    return with_value(series(WR_COUNTER, name, NULL), value, 1, 1);
}

static int by_id(const void *a, const void *b) {
    return memcmp(a, b, sizeof(wr_series_id));
}

wr_batch *batch_of(const writer *to, int64_t start_ms, wr_entry *const *entries, size_t count) {
    wr_batch_row *rows = allocate(count * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        uint8_t digest[SHA256_DIGEST_LENGTH];
        SHA256((const uint8_t *)entries[i]->identity, entries[i]->identity_size, digest);
        digest[1] ^= (uint8_t)to->config->pipeline[0];
        memcpy(rows[i].id.bytes, digest, sizeof rows[i].id.bytes);
        rows[i].entry = entries[i];
    }
    qsort(rows, count, sizeof *rows, by_id);
    wr_batch_window *window = allocate(sizeof *window);
    *window = (wr_batch_window){start_ms, to->config->windows.ms[0], rows, count};
    wr_batch *batch = allocate(sizeof *batch);
    *batch = (wr_batch){.sequence = to->sequence + 1,
                        .position = {.next_offset = 10 * (to->sequence + 1), .last_offset = -1},
                        .windows = window,
                        .window_count = count > 0,
                        .new_series = rows,
                        .new_series_count = count};
    return batch;
}

wr_batch *batch_of_many(const writer *to, int64_t start_ms, size_t count) {
    wr_entry **entries = allocate(count * sizeof(wr_entry *));
    for (size_t i = 0; i < count; i++) entries[i] = counter(format("s%zu", i), 1);
    return batch_of(to, start_ms, entries, count);
}

wr_status try_commit(writer *to, const wr_batch *batch) {
    return to->store->ops->commit(to->store, &to->claim, batch, &to->voided, &to->error);
}

void commit(writer *to, const wr_batch *batch) {
    if (try_commit(to, batch) != WR_OK) fail_msg("%s", to->error.message);
    assert_false(to->voided);
    to->sequence = batch->sequence;
}

void commit_one(writer *to, int64_t start_ms, wr_entry *entry) {
    commit(to, batch_of(to, start_ms, &entry, 1));
}
