/* A cache's source in Postgres: the user's queries, on a connection for each of the cache's threads. */
#include "cache/source.h"

#include "aggregate/text.h"
#include "base/clock.h"
#include "postgres/connection.h"
#include "postgres/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { NAME = 19, INT2 = 21, INT4 = 23, JSON = 114, VARCHAR = 1043, TIMESTAMPTZ = 1184, JSONB = 3802 };
/* For transactions that this server does not show, such as those of its primary. */
enum { OVERLAP_MS = 5000 };
enum { SPELLING_BYTES = 40 };

typedef struct sql_source {
    wr_config *config;
    wr_store *for_misses, *for_changes;
    int cancel_fd;
    char *query, *changes;
    int64_t polled_ms; /* on the steady clock, since the server's need not agree with ours */
    wr_buffer seen;    /* sorted hashes of the last poll's rows, most of which the next gives again */
    wr_buffer running; /* of transaction, at the last poll */
} sql_source;

typedef struct transaction {
    int64_t id;
    int64_t began_ms; /* or earlier, on the steady clock */
} transaction;

static wr_status check_column(const PGresult *rows, int column, bool is_key, wr_error *error) {
    Oid type = PQftype(rows, column);
    if (type == WR_PG_TEXT || type == VARCHAR || type == NAME || type == INT2 || type == INT4 ||
        type == WR_PG_INT8 || type == WR_PG_UUID)
        return WR_OK;
    if (!is_key && (type == WR_PG_BYTEA || type == JSON || type == JSONB)) return WR_OK;
    return wr_fail(error, WR_FAILED, "the query's %s, \"%s\", must be text, %san integer or a uuid: cast it",
                   is_key ? "key" : "value", PQfname(rows, column), is_key ? "" : "json, bytea, ");
}

static wr_status check_columns(const PGresult *rows, wr_error *error) {
    int columns = PQnfields(rows);
    if (columns != 2 && columns != 4)
        return wr_fail(error, WR_FAILED,
                       "the query must give key and value, or key, value, start and end, not %d columns",
                       columns);
    for (int column = 2; column < columns; column++)
        if (PQftype(rows, column) != TIMESTAMPTZ)
            return wr_fail(error, WR_FAILED, "the query's \"%s\" must be a timestamptz",
                           PQfname(rows, column));
    WR_TRY(check_column(rows, 0, true, error));
    return check_column(rows, 1, false, error);
}

static wr_text raw_field(const PGresult *rows, int row, int column) {
    return wr_span(PQgetvalue(rows, row, column), (size_t)PQgetlength(rows, row, column));
}

/* The field as Postgres would print it; but bytea as it is. */
static wr_text field(const PGresult *rows, int row, int column, char spelling[SPELLING_BYTES]) {
    wr_text raw = raw_field(rows, row, column);
    Oid type = PQftype(rows, column);
    if (type == JSONB) return wr_span(raw.data + 1, raw.size - 1); /* after its version */
    if (type == INT2 || type == INT4 || type == WR_PG_INT8) {
        snprintf(spelling, SPELLING_BYTES, "%" PRId64, wr_pg_integer(rows, row, column));
        return wr_str(spelling);
    }
    if (type != WR_PG_UUID) return raw;
    for (size_t i = 0, size = 0; i < raw.size; i++)
        size += (size_t)snprintf(spelling + size, SPELLING_BYTES - size, "%s%02x",
                                 i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", (uint8_t)raw.data[i]);
    return wr_str(spelling);
}

/* Rounded up: the first whole millisecond at which it has happened. */
static int64_t instant_ms(const PGresult *rows, int row, int column, int64_t if_none) {
    const int64_t year_2000_ms = 946684800000;
    if (column >= PQnfields(rows) || PQgetisnull(rows, row, column)) return if_none;
    int64_t us = wr_pg_integer(rows, row, column);
    if (us == INT64_MIN || us == INT64_MAX) return us; /* the infinities */
    return year_2000_ms + us / 1000 + (us % 1000 > 0);
}

/* An array in text form takes the type of whatever column it is compared with. */
static void write_keys(wr_buffer *out, const wr_text *keys, size_t count) {
    wr_buffer_append(out, "{", 1);
    for (const wr_text *key = keys; key < keys + count; key++) {
        if (wr_text_storable_size(*key) != key->size) continue; /* no text column can hold it */
        if (out->size > 1) wr_buffer_append(out, ",", 1);
        wr_buffer_append(out, "\"", 1);
        for (size_t i = 0; i < key->size; i++) {
            if (key->data[i] == '"' || key->data[i] == '\\') wr_buffer_append(out, "\\", 1);
            wr_buffer_append(out, &key->data[i], 1);
        }
        wr_buffer_append(out, "\"", 1);
    }
    wr_buffer_append(out, "}", sizeof "}");
}

/* A connection that ended while it was idle is no reason to fail a miss. */
static wr_status read_rows(wr_store *store, const wr_statement *statement, PGresult **rows, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    bool was_connected = pg->link != NULL;
    WR_TRY(wr_pg_enter(pg, error));
    wr_status status = wr_pg_read(pg, statement, rows);
    bool tries_again = was_connected && !pg->link && wr_steady_ms() < pg->deadline_ms;
    return tries_again ? read_rows(store, statement, rows, error) : status;
}

static wr_status load(wr_cache_batch *batch, const wr_text *keys, size_t count, void *self, wr_error *error) {
    sql_source *source = self;
    WR_SCOPED_BUFFER array = {0};
    write_keys(&array, keys, count);
    wr_statement statement = {.sql = source->query};
    wr_bind_array(&statement, &array);
    statement.formats[0] = 0;
    WR_PG_RESULT rows = NULL;
    wr_store *store = wr_cache_is_refresh(batch) ? source->for_changes : source->for_misses;
    wr_status status = read_rows(store, &statement, &rows, error);
    if (status == WR_FAILED && strncmp(wr_pg_of(store)->sqlstate, "22", 2) == 0) {
        /* Bad data. If that is the key itself, such as a word for a number, no row can have it. The
         * server then names the portal's parameter as the place. */
        const char *context = PQresultErrorField(rows, PG_DIAG_CONTEXT);
        bool is_the_key = context && strstr(context, "$1") && strstr(context, "ortal");
        return count == 1 && is_the_key ? WR_OK : WR_BAD_RECORD;
    }
    WR_TRY(status);
    WR_TRY(check_columns(rows, error));
    for (int row = 0; row < PQntuples(rows); row++) {
        char key[SPELLING_BYTES], value[SPELLING_BYTES];
        if (PQgetisnull(rows, row, 0) || PQgetisnull(rows, row, 1)) continue;
        WR_TRY(wr_cache_add(batch, field(rows, row, 0, key), field(rows, row, 1, value),
                            instant_ms(rows, row, 2, WR_NO_START), instant_ms(rows, row, 3, WR_NO_END)));
    }
    return WR_OK;
}

/* The server's time, and the identity and age of each transaction. Another role's shows only once it has
 * written, and without its age. */
static const char running_sql[] =
    "SELECT now(), hashtextextended(coalesce(xact_start::text, backend_xid::text), pid),"
    "       (extract(epoch FROM now() - xact_start) * 1000)::bigint"
    "  FROM (SELECT) here LEFT JOIN pg_stat_activity ON datname = current_database() AND pid <> "
    "pg_backend_pid()"
    "   AND (backend_xid IS NOT NULL OR (xact_start IS NOT NULL AND backend_type = 'client backend'))";

static const transaction *find_transaction(const wr_buffer *list, int64_t id) {
    const transaction *all = (const transaction *)list->data;
    for (size_t i = 0; i < list->size / sizeof *all; i++)
        if (all[i].id == id) return &all[i];
    return NULL;
}

static void list_running(wr_buffer *out, const sql_source *source, const PGresult *rows, int64_t asked_ms) {
    for (int row = 0; row < PQntuples(rows) && !PQgetisnull(rows, row, 1); row++) {
        transaction one = {wr_pg_integer(rows, row, 1), source->polled_ms};
        const transaction *known = find_transaction(&source->running, one.id);
        if (known)
            one = *known;
        else if (!PQgetisnull(rows, row, 2))
            one.began_ms = asked_ms - wr_pg_integer(rows, row, 2);
        wr_buffer_append(out, &one, sizeof one);
    }
}

/* A change bears a time from within its transaction, but shows only when that ends. So a poll looks back to
 * the start of each transaction that has ended since the last. */
static int64_t unseen_since_ms(const sql_source *source, const wr_buffer *running) {
    const transaction *earlier = (const transaction *)source->running.data;
    int64_t since_ms = source->polled_ms;
    for (size_t i = 0; i < source->running.size / sizeof *earlier; i++)
        if (earlier[i].began_ms < since_ms && !find_transaction(running, earlier[i].id))
            since_ms = earlier[i].began_ms;
    return since_ms - OVERLAP_MS;
}

static wr_status read_changes(sql_source *source, int64_t started_ms, wr_buffer *running, PGresult **rows,
                              wr_error *error) {
    WR_PG_RESULT activity = NULL;
    WR_TRY(read_rows(source->for_changes, &(wr_statement){.sql = running_sql}, &activity, error));
    list_running(running, source, activity, started_ms);
    if (running->failed) return wr_fail_no_memory(error);
    int64_t age_ms = wr_steady_ms() - unseen_since_ms(source, running);
    wr_statement statement = {.sql = source->changes};
    wr_bind_int8(&statement, wr_pg_integer(activity, 0, 0) - age_ms * 1000);
    statement.types[0] = TIMESTAMPTZ;
    WR_TRY(read_rows(source->for_changes, &statement, rows, error));
    if (PQnfields(*rows) != 2)
        return wr_fail(error, WR_FAILED, "the `changes` query must give a key and the time of its change");
    return check_column(*rows, 0, true, error);
}

static int compare_hashes(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static wr_status poll_changes(void *self, wr_cache *cache, wr_error *error) {
    sql_source *source = self;
    int64_t started_ms = wr_steady_ms();
    WR_PG_RESULT rows = NULL;
    WR_SCOPED_BUFFER running = {0};
    WR_TRY(read_changes(source, started_ms, &running, &rows, error));
    wr_buffer earlier = source->running;
    source->running = running;
    running = earlier;
    wr_buffer seen = {0};
    for (int row = 0; row < PQntuples(rows); row++) {
        if (PQgetisnull(rows, row, 0)) continue;
        char spelling[SPELLING_BYTES];
        wr_text key = field(rows, row, 0, spelling);
        uint64_t hash = wr_text_hash(key, wr_text_hash(raw_field(rows, row, 1), 0));
        wr_buffer_append(&seen, &hash, sizeof hash); /* without memory for it, the key only loads once more */
        if (source->seen.size == 0 ||
            !bsearch(&hash, source->seen.data, source->seen.size / sizeof hash, sizeof hash, compare_hashes))
            wr_cache_invalidate(cache, key);
    }
    if (seen.size) qsort(seen.data, seen.size / sizeof(uint64_t), sizeof(uint64_t), compare_hashes);
    wr_buffer_free(&source->seen);
    source->seen = seen;
    source->polled_ms = started_ms;
    return WR_OK;
}

static void cancel(void *self) {
    eventfd_write(((sql_source *)self)->cancel_fd, 1);
}

static void destroy(void *self) {
    sql_source *source = self;
    if (source->for_misses) source->for_misses->ops->destroy(source->for_misses);
    if (source->for_changes) source->for_changes->ops->destroy(source->for_changes);
    if (source->cancel_fd >= 0) close(source->cancel_fd);
    wr_config_destroy(source->config);
    wr_buffer_free(&source->seen);
    wr_buffer_free(&source->running);
    free(source->query);
    free(source->changes);
    free(source);
}

static wr_status fill(sql_source *source, const wr_config *config, const char *query, const char *changes,
                      wr_error *error) {
    if (source->cancel_fd < 0) return wr_fail(error, WR_FAILED, "cannot make an eventfd: %m");
    if (!query || !strstr(query, "$1") || (changes && !strstr(changes, "$1")))
        return wr_fail(error, WR_MISUSE, "a cache's queries must use the parameter $1");
    if (!(source->query = strdup(query)) || (changes && !(source->changes = strdup(changes))) ||
        wr_config_copy(&source->config, config) != WR_OK)
        return wr_fail_no_memory(error);
    WR_TRY(wr_postgres_store_create(&source->for_misses, source->config, source->cancel_fd, error));
    return wr_postgres_store_create(&source->for_changes, source->config, source->cancel_fd, error);
}

wr_status wr_cache_create_sql(wr_cache **out, const wr_config *config, const wr_cache_options *options,
                              const char *query, const char *changes, wr_error *error) {
    *out = NULL;
    sql_source *source = malloc(sizeof *source);
    if (!source) return wr_fail_no_memory(error);
    *source = (sql_source){.polled_ms = wr_steady_ms(), .cancel_fd = eventfd(0, EFD_CLOEXEC)};
    wr_status status = fill(source, config, query, changes, error);
    if (status != WR_OK) {
        destroy(source);
        return status;
    }
    return wr_cache_open(out, config, options,
                         &(wr_cache_source){source, load, changes ? poll_changes : NULL, cancel, destroy},
                         error);
}
