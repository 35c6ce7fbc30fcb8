/* A flush. Series and windows have unique keys, so they are added first, each in a short transaction of
 * its own: without rows they show nowhere. The flush's transaction then locks nothing until its COPYs end.
 * Its last step checks that the server is still the one that took the first: a pooler hides a failover. */
#include "postgres/commit.h"

#include "postgres/hook.h"
#include "postgres/outbox.h"
#include "postgres/tables.h"

enum { COPY_PART_BYTES = 64 * 1024, SERIES_PART_BYTES = 1024 * 1024 };

/* What windrow.advance raises. */
#define ALREADY_STORED "WR001"
#define CLAIM_VOID "WR002"

static void write_series(wr_buffer *out, const wr_series_id *id, const wr_identity_parts *parts) {
    static const char *const kinds[] = {[WR_COUNTER] = "counter",
                                        [WR_GAUGE] = "gauge",
                                        [WR_HISTOGRAM] = "histogram",
                                        [WR_DISTINCT] = "distinct"};
    size_t record = wr_wire_open_record(out, 6);
    wr_wire_member(out, WR_PG_UUID, wr_span(id->bytes, sizeof id->bytes));
    wr_wire_member(out, WR_PG_TEXT, wr_str(kinds[parts->kind]));
    wr_wire_member(out, WR_PG_TEXT, parts->key);
    wr_wire_member(out, WR_PG_TEXT, parts->name);

    bool tags_repeat = false;
    wr_wire_raw32(out, WR_PG_TEXT_ARRAY);
    size_t tags = wr_wire_open(out);
    wr_wire_array(out, WR_PG_TEXT, 2 * parts->tag_count);
    for (size_t i = 0; i < parts->tag_count; i++) {
        wr_wire_bytes(out, parts->tags[i].name);
        wr_wire_bytes(out, parts->tags[i].value);
        tags_repeat |= i > 0 && strcmp(parts->tags[i - 1].name.data, parts->tags[i].name.data) == 0;
    }
    wr_wire_close(out, tags);
    wr_wire_member(out, WR_PG_BOOL, wr_span(&tags_repeat, 1));
    wr_wire_close(out, record);
}

/* How many of these series one statement takes. */
static size_t series_part(const wr_batch_row *series, size_t count) {
    enum { FRAMING_BYTES = 128 };
    size_t taken = 0;
    for (size_t bytes = 0; taken < count && bytes < SERIES_PART_BYTES; taken++)
        bytes += series[taken].entry->identity_size + FRAMING_BYTES;
    return taken;
}

/* `*server` is 0 until a step of this flush has told it. */
static void note_server(int64_t *server, const PGresult *answer) {
    if (*server == 0) *server = wr_pg_integer(answer, 0, 1);
}

static wr_status add_series(wr_pg *pg, const char *pipeline, const wr_batch *batch, int64_t *server) {
    WR_SCOPED_BUFFER array = {0};
    for (size_t next = 0; next < batch->new_series_count;) {
        size_t count = series_part(batch->new_series + next, batch->new_series_count - next);
        wr_buffer_truncate(&array, 0);
        wr_wire_array(&array, WR_PG_OWN_TYPE, count);
        for (; count > 0; count--) {
            const wr_batch_row *series = &batch->new_series[next++];
            wr_identity_parts parts;
            if (!wr_identity_split(wr_entry_identity(series->entry), &parts))
                return wr_fail(pg->error, WR_FAILED, "a series' identity is damaged");
            write_series(&array, &series->id, &parts);
        }
        wr_statement add = {.sql = "SELECT windrow.add_series($1, $2), windrow.server_identity()"};
        wr_bind_text(&add, pipeline);
        wr_bind_array(&add, &array);
        WR_PG_RESULT answer = NULL;
        WR_TRY(wr_pg_commit(pg, &add, &answer));
        note_server(server, answer);
    }
    return WR_OK;
}

static wr_status add_windows(wr_pg *pg, const char *pipeline, const wr_batch *batch, PGresult **ids,
                             int64_t *server) {
    WR_SCOPED_BUFFER starts = {0};
    WR_SCOPED_BUFFER sizes = {0};
    wr_wire_array(&starts, WR_PG_INT8, batch->window_count);
    wr_wire_array(&sizes, WR_PG_INT8, batch->window_count);
    for (size_t i = 0; i < batch->window_count; i++) {
        wr_wire_int8(&starts, batch->windows[i].start_ms);
        wr_wire_int8(&sizes, batch->windows[i].size_ms);
    }
    wr_statement add = {.sql = "SELECT windrow.add_windows($1, $2, $3), windrow.server_identity()"};
    wr_bind_text(&add, pipeline);
    wr_bind_array(&add, &starts);
    wr_bind_array(&add, &sizes);
    WR_TRY(wr_pg_commit(pg, &add, ids));
    note_server(server, *ids);
    return WR_OK;
}

static wr_status start_copy(wr_pg *pg, const char *sql, wr_buffer *out) {
    static const char header[19] = "PGCOPY\n\377\r\n"; /* then no flags and no extension */
    wr_buffer_append(out, header, sizeof header);
    return wr_pg_script(pg, sql);
}

static wr_status send_if_full(wr_pg *pg, wr_buffer *out) {
    return out->size < COPY_PART_BYTES && !out->failed ? WR_OK : wr_pg_copy(pg, out, false);
}

static wr_status end_copy(wr_pg *pg, wr_buffer *out) {
    wr_wire_raw16(out, UINT16_MAX);
    return wr_pg_copy(pg, out, true);
}

#define VALUE_COLUMNS "whole, wide, fraction, min, max, last, last_time_ns, last_offset"
enum { VALUE_COLUMN_COUNT = 8 };

static void write_values(wr_buffer *out, const wr_cell *cell, wr_kind kind) {
    if (cell->whole == (int64_t)cell->whole) {
        wr_wire_int8(out, (int64_t)cell->whole);
        wr_wire_null(out);
    } else {
        wr_wire_null(out);
        wr_wire_numeric(out, cell->whole);
    }
    double fraction = wr_cell_fraction(cell, kind);
    if (fraction == 0)
        wr_wire_null(out);
    else
        wr_wire_float8(out, fraction);
    wr_wire_float8(out, cell->min);
    wr_wire_float8(out, cell->max);
    wr_wire_float8(out, cell->last);
    wr_wire_int8(out, cell->last_time_ns);
    wr_wire_int8(out, cell->last_offset);
}

static void write_row(wr_buffer *out, int64_t window_id, const wr_batch_row *row) {
    const wr_cell *cell = &row->entry->cell;
    wr_kind kind = wr_entry_kind(row->entry);
    wr_wire_raw16(out, 4 + VALUE_COLUMN_COUNT);
    wr_wire_int8(out, window_id);
    wr_wire_bytes(out, wr_span(row->id.bytes, sizeof row->id.bytes));
    wr_wire_float8(out, cell->count);
    if (wr_kind_has_sketch(kind) && cell->sketch) {
        size_t field = wr_wire_open(out);
        wr_sketch_encode(cell->sketch, out);
        wr_wire_close(out, field);
    } else {
        wr_wire_null(out);
    }
    if (kind == WR_DISTINCT)
        for (int i = 0; i < VALUE_COLUMN_COUNT; i++) wr_wire_null(out);
    else
        write_values(out, cell, kind);
}

static wr_status copy_rows(wr_pg *pg, const wr_batch *batch, const PGresult *window_ids) {
    enum { PREFETCH_ROWS = 8 }; /* entries lie in the order of arrival, not of their ids */
    WR_SCOPED_BUFFER out = {0};
    WR_TRY(start_copy(pg,
                      "COPY windrow.window_rows (window_id, series_id, count, sketch, " VALUE_COLUMNS
                      ") FROM STDIN (FORMAT binary)",
                      &out));
    for (size_t w = 0; w < batch->window_count; w++) {
        const wr_batch_window *window = &batch->windows[w];
        int64_t window_id = wr_pg_integer(window_ids, (int)w, 0);
        for (size_t r = 0; r < window->row_count; r++) {
            if (r + PREFETCH_ROWS < window->row_count) {
                __builtin_prefetch(window->rows[r + PREFETCH_ROWS].entry);
                __builtin_prefetch(window->rows[r + PREFETCH_ROWS].entry->identity);
            }
            write_row(&out, window_id, &window->rows[r]);
            WR_TRY(send_if_full(pg, &out));
        }
    }
    return end_copy(pg, &out);
}

static wr_status copy_dead_letters(wr_pg *pg, const wr_assignment *source, const wr_batch *batch) {
    WR_SCOPED_BUFFER out = {0};
    WR_TRY(
        start_copy(pg,
                   "COPY windrow.dead_letters (pipeline, topic, partition, \"offset\", reason, payload, key, "
                   "record_time) FROM STDIN (FORMAT binary)",
                   &out));
    uint32_t partition = htobe32((uint32_t)source->partition);
    for (size_t i = 0; i < batch->dead_letter_count; i++) {
        const wr_dead_letter *letter = &batch->dead_letters[i];
        wr_wire_raw16(&out, 8);
        wr_wire_bytes(&out, wr_str(source->pipeline));
        wr_wire_bytes(&out, wr_str(source->topic));
        wr_wire_bytes(&out, wr_span(&partition, sizeof partition));
        wr_wire_int8(&out, letter->offset);
        wr_wire_bytes(&out, letter->reason);
        wr_wire_bytes(&out, letter->payload);
        wr_wire_bytes(&out, letter->key);
        wr_wire_timestamp(&out, letter->timestamp_ms);
        WR_TRY(send_if_full(pg, &out));
    }
    return end_copy(pg, &out);
}

static wr_status advance(wr_pg *pg, const wr_claim *claim, const wr_batch *batch, const PGresult *window_ids,
                         int64_t server) {
    WR_SCOPED_BUFFER ids = {0};
    wr_wire_array(&ids, WR_PG_INT8, batch->window_count);
    for (size_t i = 0; i < batch->window_count; i++) wr_wire_int8(&ids, wr_pg_integer(window_ids, (int)i, 0));

    wr_statement update = {.sql =
                               "SELECT windrow.advance($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)"};
    wr_bind_claim(&update, claim);
    wr_bind_int8(&update, batch->sequence);
    wr_bind_int8(&update, batch->position.next_offset);
    wr_bind_int8(&update, batch->position.last_offset);
    wr_bind_int8(&update, (int64_t)batch->position.last_fingerprint);
    wr_bind_int8(&update, batch->position.watermark_ms);
    wr_bind(&update, WR_PG_BYTEA, batch->snapshot);
    wr_bind_array(&update, &ids);
    wr_bind_int8(&update, server);
    return wr_pg_commit(pg, &update, NULL);
}

/* A processor's SQL must not run again on top of what an earlier try committed: it might fail for ever. */
static wr_status check_claim(wr_pg *pg, const wr_claim *claim, const wr_batch *batch) {
    wr_statement check = {.sql =
                              "SELECT windrow.check_claim(owner, sequence, $4, $5) FROM (SELECT) AS once "
                              "LEFT JOIN windrow.checkpoints ON (pipeline, topic, partition) = ($1, $2, $3)"};
    wr_bind_claim(&check, claim);
    wr_bind_int8(&check, batch->sequence);
    return wr_pg_read(pg, &check, NULL);
}

static wr_status write_own_tables(wr_pg *pg, const wr_assignment *source, const wr_batch *batch) {
    wr_flush *summary = batch->summary;
    WR_TRY(wr_pg_write_keyed_rows(pg, source, batch, &summary->refused_rows));
    summary->dead_letters = batch->dead_letter_count + summary->refused_rows;
    summary->messages = batch->message_count;
    return batch->outputs->in_transaction ? wr_pg_run_hook(pg, batch) : WR_OK;
}

static wr_status write_batch(wr_pg *pg, const wr_claim *claim, const wr_batch *batch) {
    const wr_assignment *source = &claim->assignment;
    bool has_own_tables = batch->keyed_row_count > 0 || (batch->outputs && batch->outputs->in_transaction);
    WR_PG_RESULT window_ids = NULL;
    int64_t server = 0;
    WR_TRY(add_series(pg, source->pipeline, batch, &server));
    if (batch->window_count > 0) WR_TRY(add_windows(pg, source->pipeline, batch, &window_ids, &server));

    if (batch->window_count > 0 || batch->dead_letter_count > 0 || batch->message_count > 0 || has_own_tables)
        WR_TRY(wr_pg_begin(pg));
    if (has_own_tables) WR_TRY(check_claim(pg, claim, batch));
    if (batch->window_count > 0) WR_TRY(copy_rows(pg, batch, window_ids));
    if (batch->dead_letter_count > 0) WR_TRY(copy_dead_letters(pg, source, batch));
    WR_TRY(wr_pg_add_messages(pg, source, batch->messages, batch->message_count, 0));
    if (has_own_tables) WR_TRY(write_own_tables(pg, source, batch));
    return advance(pg, claim, batch, window_ids, server);
}

wr_status wr_postgres_commit(wr_store *store, const wr_claim *claim, const wr_batch *batch, bool *voided,
                             wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    *voided = false;
    if (batch->snapshot.size > 1000000000)
        return wr_fail(error, WR_FAILED,
                       "a snapshot is over the 1 GB that Postgres takes: lower the setting memory");
    WR_TRY(wr_pg_enter(pg, error));
    wr_status status = wr_pg_abandon(pg, write_batch(pg, claim, batch));
    *voided = strcmp(pg->sqlstate, CLAIM_VOID) == 0;
    if (status != WR_OK && !*voided && strcmp(pg->sqlstate, ALREADY_STORED) != 0) return status;
    const wr_outputs *outputs = batch->outputs;
    if (outputs && outputs->wake_relay && batch->summary->messages > 0) outputs->wake_relay(outputs->route);
    return WR_OK;
}
