#include "sidekiq/notebook.h"

#include "embedded.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_PARAMETERS = 8 };

static const char schema[] = SCHEMA_SQL;

/* A parameter without a size is NUL-terminated text; one with a size is sent as those bytes. */
typedef wr_text parameter;
#define TEXT(string) ((parameter){string, 0})
#define BINARY(text) ((parameter){(text).size ? (text).data : "", (text).size})
#define NUMBER(number) TEXT(spell(number).text)
#define PARTITION(of) TEXT((of)->pipeline), TEXT((of)->topic), NUMBER((of)->partition)
#define RUN(book, error, sql, ...)                                                                           \
    run(book, sql, (const parameter[]){__VA_ARGS__}, sizeof(parameter[]){__VA_ARGS__} / sizeof(parameter),   \
        error)

void notebook_close(notebook *book) {
    PQclear(book->result);
    postgres_close(&book->database);
}

/* With parameters, the results come in binary, which for `text` columns is the text. */
static wr_status run(notebook *book, const char *sql, const parameter *parameters, int count,
                     wr_error *error) {
    const char *values[MAX_PARAMETERS + 1] = {0};
    int sizes[MAX_PARAMETERS] = {0};
    for (int i = 0; i < count; i++) {
        values[i] = parameters[i].data;
        sizes[i] = (int)parameters[i].size;
    }
    PQclear(book->result);
    book->result = postgres_try_binary(&book->database, sql, values, sizes);
    return book->result ? WR_OK : fail(error, WR_RETRY, "%s", book->database.error.message);
}

static int64_t number_at(const notebook *book, int row, int column) {
    if (PQgetisnull(book->result, row, column)) return INT64_MAX;
    return strtoll(PQgetvalue(book->result, row, column), NULL, 10);
}

wr_status notebook_prepare(notebook *book, wr_error *error) {
    TRY(run(book, "SELECT WHERE to_regclass('windrow_sidekiq.dead_letters') IS NULL", NULL, 0, error));
    return PQntuples(book->result) ? run(book, schema, NULL, 0, error) : WR_OK;
}

wr_status notebook_read_note(notebook *book, const wr_assignment *partition, note *out, wr_error *error) {
    TRY(RUN(book, error,
            "SELECT next_offset::text, key, value->>'queued', value->>'scheduled', value->>'due_ms',"
            " decode(value->>'due_jid', 'hex')"
            " FROM windrow_sidekiq.notes LEFT JOIN jsonb_each(queues) ON true"
            " WHERE (pipeline, topic, partition) = ($1, $2, $3) ORDER BY convert_to(key, 'UTF8')",
            PARTITION(partition)));
    int rows = PQntuples(book->result);
    free(out->queues);
    out->queues = need_memory(calloc(rows + 1, sizeof(queue_note)));
    out->queue_count = 0;
    out->next_offset = rows ? number_at(book, 0, 0) : -1;
    for (int row = 0; row < rows && !PQgetisnull(book->result, row, 1); row++) {
        queue_note *queue = &out->queues[out->queue_count++];
        *queue = (queue_note){.queued = number_at(book, row, 2),
                              .scheduled = number_at(book, row, 3),
                              .due_ms = number_at(book, row, 4)};
        if (PQgetlength(book->result, row, 5) == JID_BYTES)
            memcpy(queue->due_jid, PQgetvalue(book->result, row, 5), JID_BYTES);
        snprintf(queue->queue, sizeof queue->queue, "%s", PQgetvalue(book->result, row, 1));
    }
    return WR_OK;
}

wr_status notebook_write_note(notebook *book, const wr_assignment *partition, const char *next_offset,
                              const char *queues_json, wr_error *error) {
    return RUN(book, error,
               "INSERT INTO windrow_sidekiq.notes AS old VALUES ($1, $2, $3, $4, $5)"
               " ON CONFLICT (pipeline, topic, partition) DO UPDATE"
               " SET next_offset = $4, queues = $5, noted_at = now() WHERE old.next_offset <= $4",
               PARTITION(partition), TEXT(next_offset), TEXT(queues_json));
}

wr_status notebook_read_ids(notebook *book, id_table *table, wr_error *error) {
    do {
        TRY(RUN(book, error,
                "SELECT number::text AS spelt, ids FROM windrow_sidekiq.ids"
                " WHERE pipeline = $1 AND number > $2 ORDER BY number LIMIT 256",
                TEXT(book->pipeline), NUMBER(book->ids_known)));
        for (int row = 0; row < PQntuples(book->result); row++) {
            size_t count = (size_t)PQgetlength(book->result, row, 1) / sizeof(known_id);
            const char *packed = PQgetvalue(book->result, row, 1);
            ids_reserve(table, count, (uint32_t)(wall_us() / 1000000));
            for (size_t i = 0; i < count; i++) {
                known_id id;
                memcpy(&id, packed + i * sizeof id, sizeof id);
                ids_keep(table, &id);
            }
            book->ids_known = number_at(book, row, 0);
        }
    } while (PQntuples(book->result));
    return WR_OK;
}

wr_status notebook_add_ids(notebook *book, wr_text ids, bool *added, wr_error *error) {
    TRY(RUN(book, error,
            "INSERT INTO windrow_sidekiq.ids SELECT $1::text, $2::bigint, $3::bytea"
            " WHERE NOT EXISTS (SELECT FROM windrow_sidekiq.ids WHERE pipeline = $1 AND number >= $2)"
            " ON CONFLICT DO NOTHING RETURNING true",
            TEXT(book->pipeline), NUMBER(book->ids_known + 1), BINARY(ids)));
    *added = PQntuples(book->result) > 0;
    book->ids_known += *added;
    return WR_OK;
}

/* Rows are in the order of their times. The last one stays, so that no number is used twice. */
wr_status notebook_expire_ids(notebook *book, wr_error *error) {
    return RUN(book, error,
               "DELETE FROM windrow_sidekiq.ids WHERE pipeline = $1 AND number < coalesce("
               " (SELECT number FROM windrow_sidekiq.ids WHERE pipeline = $1"
               "  AND added_at > now() - interval '25 hours' ORDER BY number LIMIT 1), $2)",
               TEXT(book->pipeline), NUMBER(book->ids_known));
}

wr_status notebook_keep_letters(notebook *book, const wr_store_swap *swap, int64_t first_offset,
                                wr_error *error) {
    const wr_store_batch *batch = swap->batch;
    if (batch->dead_letter_count == 0) return WR_OK;
    TRY(run(book, "BEGIN", NULL, 0, error));
    for (size_t i = 0; i < batch->dead_letter_count; i++) {
        const wr_dead_letter *letter = &batch->dead_letters[i];
        if (letter->offset < first_offset) continue;
        TRY(RUN(book, error,
                "INSERT INTO windrow_sidekiq.dead_letters VALUES ($1, $2, $3, $4, $5, $6, $7)"
                " ON CONFLICT DO NOTHING",
                PARTITION(&swap->partition), NUMBER(letter->offset), BINARY(letter->reason),
                BINARY(letter->key), BINARY(letter->payload)));
    }
    return run(book, "COMMIT", NULL, 0, error);
}
