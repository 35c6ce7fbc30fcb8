#include "postgres/hook.h"

#include "partition/effects.h"
#include "partition/windows.h"
#include "postgres/datum.h"
#include "postgres/outbox.h"

#include <strings.h>
#include <windrow/transaction.h>

static_assert((int)WR_MAX_PARAMETERS <= (int)WR_PG_MAX_PARAMETERS, "a statement holds a hook's parameters");

struct wr_transaction {
    wr_pg *pg;
    const wr_batch *batch;
    wr_messages messages;
    wr_status failure; /* the server's transaction may have ended with it, so nothing more is sent */
    bool has_locked;
};

const wr_flush *wr_transaction_flush(const wr_transaction *transaction) {
    return transaction->batch->summary;
}

void wr_transaction_rows(const wr_transaction *transaction, wr_row_fn visit, void *user) {
    for (size_t w = 0; w < transaction->batch->window_count; w++) {
        const wr_batch_window *window = &transaction->batch->windows[w];
        for (size_t r = 0; r < window->row_count; r++)
            wr_entry_visit_row(window->rows[r].entry, window->start_ms, window->size_ms, visit, user);
    }
}

void wr_transaction_keyed_rows(const wr_transaction *transaction, wr_keyed_row_fn visit, void *user) {
    const wr_batch *batch = transaction->batch;
    for (size_t i = 0; i < batch->keyed_row_count; i++)
        wr_merged_row_visit(batch->keyed_rows[i], batch->outputs, visit, user);
}

static wr_status misuse(wr_transaction *transaction, const char *what) {
    return transaction->failure = wr_fail(transaction->pg->error, WR_MISUSE, "%s", what);
}

wr_status wr_transaction_lock(wr_transaction *transaction, const wr_text *names, size_t count) {
    WR_TRY(transaction->failure);
    if (count == 0) return WR_OK;
    if (transaction->has_locked)
        return misuse(transaction, "wr_transaction_lock takes all names in one call");
    transaction->has_locked = true;
    WR_SCOPED_BUFFER array = {0};
    wr_wire_array(&array, WR_PG_BYTEA, count);
    for (size_t i = 0; i < count; i++) wr_wire_bytes(&array, names[i]);
    wr_statement lock = {.sql = "SELECT windrow.lock_names($1, $2)"};
    wr_bind_text(&lock, transaction->batch->summary->assignment.pipeline);
    wr_bind_array(&lock, &array);
    return transaction->failure = wr_pg_read(transaction->pg, &lock, NULL);
}

/* A COMMIT would store rows without their offset, and a COPY would wait for ever. */
static bool stays_in_transaction(const char *sql) {
    static const char *const verbs[] = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH",
                                        "VALUES", "CALL",   "DO",     "LOCK",   "NOTIFY"};
    while (sql += strspn(sql, " \t\r\n("), strncmp(sql, "--", 2) == 0) sql += strcspn(sql, "\r\n");
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++)
        if (strncasecmp(sql, verbs[i], strlen(verbs[i])) == 0) return true;
    return false;
}

/* WR_NULL if all are; WR_ARRAY if they cannot share an array. */
static wr_type type_of_items(const wr_datum *array) {
    wr_type type = WR_NULL;
    for (size_t i = 0; i < array->array.count; i++) {
        wr_type item = array->array.items[i].type;
        if (item > WR_JSON || (item != WR_NULL && type != WR_NULL && item != type)) return WR_ARRAY;
        if (item != WR_NULL) type = item;
    }
    return type;
}

/* Writes the parameter as a field. One that has no type goes as text, for the server to infer. */
static bool write_parameter(wr_buffer *out, const wr_datum *value, Oid *type_id) {
    wr_type type = value->type == WR_ARRAY ? type_of_items(value) : value->type;
    if (type > WR_JSON) return false;
    *type_id = value->type == WR_ARRAY ? wr_pg_facts_of(type)->array_id : wr_pg_facts_of(type)->id;
    if (value->type != WR_ARRAY) {
        wr_wire_datum(out, value);
        return true;
    }
    size_t field = wr_wire_open(out), count = value->array.count;
    if (type == WR_NULL) {
        wr_buffer_append(out, "{", 1);
        for (size_t i = 0; i < count; i++) wr_buffer_append(out, "NULL,", i + 1 < count ? 5 : 4);
        wr_buffer_append(out, "}", 2);
    } else {
        wr_wire_array(out, wr_pg_facts_of(type)->id, count);
        for (size_t i = 0; i < count; i++) wr_wire_datum(out, &value->array.items[i]);
    }
    wr_wire_close(out, field);
    return true;
}

static wr_status ask(wr_transaction *transaction, const char *sql, const wr_datum *parameters, size_t count,
                     PGresult **rows) {
    if (count > WR_MAX_PARAMETERS) return misuse(transaction, "wr_sql takes at most WR_MAX_PARAMETERS");
    if (!stays_in_transaction(sql))
        return misuse(transaction, "wr_sql takes only SELECT, INSERT, UPDATE, DELETE, MERGE, WITH, VALUES, "
                                   "CALL, DO, LOCK and NOTIFY");
    WR_SCOPED_BUFFER fields = {0};
    wr_statement statement = {.sql = sql, .count = (int)count};
    size_t starts[WR_MAX_PARAMETERS];
    for (size_t i = 0; i < count; i++) {
        starts[i] = fields.size + sizeof(uint32_t);
        if (!write_parameter(&fields, &parameters[i], &statement.types[i]))
            return misuse(transaction, "a parameter has an unknown type, or is an array of several");
        statement.lengths[i] = (int)(fields.size - starts[i]);
        statement.formats[i] = statement.types[i] != WR_PG_INFERRED;
    }
    if (fields.failed) return wr_fail_no_memory(transaction->pg->error);
    for (size_t i = 0; i < count; i++)
        statement.values[i] = parameters[i].type == WR_NULL ? NULL : fields.data + starts[i];
    wr_pg_renew_deadline(transaction->pg);
    return wr_pg_read(transaction->pg, &statement, rows);
}

static wr_status visit_rows(wr_transaction *transaction, const PGresult *rows, wr_result_fn visit,
                            void *user) {
    wr_error *error = transaction->pg->error;
    wr_datum values[WR_MAX_COLUMNS];
    int count = PQnfields(rows);
    if (count > WR_MAX_COLUMNS) return misuse(transaction, "a result may have at most WR_MAX_COLUMNS");
    for (int row = 0; row < PQntuples(rows); row++) {
        for (int i = 0; i < count; i++)
            if (!wr_pg_datum(rows, row, i, &values[i]))
                return wr_fail(error, WR_MISUSE,
                               "no wr_type suits the result's column \"%s\": cast it to text",
                               PQfname(rows, i));
        wr_status status = visit(user, values, (size_t)count);
        WR_TRY(transaction->failure);
        if (status != WR_OK)
            return wr_fail(error, status, "a result's visitor reported %s", wr_status_text(status));
    }
    return WR_OK;
}

wr_status wr_sql(wr_transaction *transaction, const char *sql, const wr_datum *parameters, size_t count,
                 wr_result_fn visit, void *user) {
    WR_TRY(transaction->failure);
    WR_PG_RESULT rows = NULL;
    wr_status status = ask(transaction, sql, parameters, count, &rows);
    if (status == WR_OK && visit) status = visit_rows(transaction, rows, visit, user);
    return transaction->failure = status;
}

wr_status wr_transaction_emit(wr_transaction *transaction, const wr_message *message) {
    WR_TRY(transaction->failure);
    const wr_batch *batch = transaction->batch;
    if (!batch->outputs->emits)
        return misuse(transaction, "wr_transaction_emit needs a processor with `emits`");
    return transaction->failure = wr_messages_add(&transaction->messages, message,
                                                  batch->position.last_offset, transaction->pg->error);
}

static wr_status store_messages(wr_transaction *transaction) {
    const wr_batch *batch = transaction->batch;
    wr_arena memory = {0};
    const wr_message *messages = wr_messages_list(&transaction->messages, &memory);
    wr_status status = messages ? wr_pg_add_messages(transaction->pg, &batch->summary->assignment, messages,
                                                     transaction->messages.count, batch->sequence)
                                : wr_fail_no_memory(transaction->pg->error);
    wr_arena_free(&memory);
    batch->summary->messages += transaction->messages.count;
    return status;
}

wr_status wr_pg_run_hook(wr_pg *pg, const wr_batch *batch) {
    wr_transaction transaction = {.pg = pg, .batch = batch};
    wr_status status = batch->outputs->in_transaction(&transaction, batch->outputs->user);
    if (transaction.failure != WR_OK)
        status = transaction.failure;
    else if (status != WR_OK)
        wr_fail(pg->error, status, "it reported %s", wr_status_text(status));
    wr_pg_renew_deadline(pg);
    if (status == WR_OK) status = store_messages(&transaction);
    wr_buffer_free(&transaction.messages.bytes);
    if (status == WR_OK) return WR_OK;
    return wr_fail(pg->error, wr_status_passes(status) ? status : WR_FAILED,
                   "the transaction hook failed: %s", pg->error ? pg->error->message : "");
}
