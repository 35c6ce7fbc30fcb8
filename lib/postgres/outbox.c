#include "postgres/outbox.h"

#include "postgres/datum.h"

enum { PART_BYTES = 1024 * 1024, FRAMING_BYTES = 128 };

static void write_optional(wr_buffer *out, wr_text bytes) {
    wr_wire_raw32(out, WR_PG_BYTEA);
    wr_wire_datum(out, bytes.data ? &wr_binary(bytes) : &wr_null());
}

static void write_message(wr_buffer *out, const wr_message *message, int64_t sequence, int64_t ordinal) {
    size_t record = wr_wire_open_record(out, 7);
    wr_wire_member(out, WR_PG_TEXT, wr_str(message->topic));
    wr_wire_member(out, WR_PG_TEXT, message->id);
    write_optional(out, message->key);
    write_optional(out, message->value);
    wr_wire_int8_member(out, message->offset);
    wr_wire_int8_member(out, sequence);
    wr_wire_int8_member(out, ordinal);
    wr_wire_close(out, record);
}

wr_status wr_pg_add_messages(wr_pg *pg, const wr_assignment *source, const wr_message *messages, size_t count,
                             int64_t sequence) {
    WR_SCOPED_BUFFER array = {0};
    int64_t ordinal = 0;
    for (size_t next = 0, end = 0; next < count;) {
        for (size_t bytes = 0; end < count && bytes < PART_BYTES; end++)
            bytes += messages[end].key.size + messages[end].value.size + FRAMING_BYTES;
        wr_buffer_truncate(&array, 0);
        wr_wire_array(&array, WR_PG_OWN_TYPE, end - next);
        for (; next < end; next++) {
            ordinal = next > 0 && messages[next].offset == messages[next - 1].offset ? ordinal + 1 : 0;
            write_message(&array, &messages[next], sequence, ordinal);
        }
        wr_statement add = {.sql = "SELECT windrow.add_messages($1, $2, $3, $4)"};
        wr_bind_assignment(&add, source);
        wr_bind_array(&add, &array);
        WR_TRY(wr_pg_read(pg, &add, NULL));
        wr_pg_renew_deadline(pg);
    }
    return WR_OK;
}

wr_status wr_outbox_lease(wr_store *store, const char *pipeline, wr_text busy,
                          wr_status (*visit)(void *user, const wr_backlog *backlog), void *user,
                          wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    WR_PG_RESULT rows = NULL;
    wr_statement lease = {.sql = "SELECT * FROM windrow.lease_outbox($1, string_to_array($2, ' '))"};
    wr_bind_text(&lease, pipeline);
    wr_bind(&lease, WR_PG_TEXT, busy);
    WR_TRY(wr_pg_commit(pg, &lease, &rows));
    for (int row = 0; row < PQntuples(rows); row++)
        WR_TRY(visit(user, &(wr_backlog){PQgetvalue(rows, row, 0), wr_pg_integer(rows, row, 1),
                                         wr_pg_integer(rows, row, 2), wr_pg_integer(rows, row, 3) != 0}));
    return WR_OK;
}

wr_status wr_outbox_read(wr_store *store, const char *pipeline, const char *topic, size_t most,
                         bool (*visit)(void *user, const wr_message *message), void *user, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    WR_PG_RESULT rows = NULL;
    wr_statement read = {.sql = "SELECT * FROM windrow.read_outbox($1, $2, $3)"};
    wr_bind_text(&read, pipeline);
    wr_bind_text(&read, topic);
    wr_bind_int8(&read, (int64_t)most);
    WR_TRY(wr_pg_read(pg, &read, &rows));
    for (int row = 0; row < PQntuples(rows); row++)
        if (!visit(user, &(wr_message){topic, wr_pg_text(rows, row, 2), wr_pg_text(rows, row, 3),
                                       wr_pg_text(rows, row, 1), wr_pg_integer(rows, row, 0)}))
            break;
    return WR_OK;
}

static void list_places(wr_buffer *out, const wr_fate *fates, size_t count, wr_status one, wr_status other) {
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) listed += fates[i].status == one || fates[i].status == other;
    wr_wire_array(out, WR_PG_INT8, listed);
    for (size_t i = 0; i < count; i++)
        if (fates[i].status == one || fates[i].status == other) wr_wire_int8(out, fates[i].place);
}

wr_status wr_outbox_settle(wr_store *store, const char *pipeline, const char *topic, const wr_fate *fates,
                           size_t count, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    WR_SCOPED_BUFFER settled = {0};
    WR_SCOPED_BUFFER too_large = {0};
    list_places(&settled, fates, count, WR_OK, WR_BAD_RECORD);
    list_places(&too_large, fates, count, WR_BAD_RECORD, WR_BAD_RECORD);
    wr_statement settle = {.sql = "SELECT windrow.settle_outbox($1, $2, $3, $4)"};
    wr_bind_text(&settle, pipeline);
    wr_bind_text(&settle, topic);
    wr_bind_array(&settle, &settled);
    wr_bind_array(&settle, &too_large);
    return wr_pg_commit(pg, &settle, NULL);
}
