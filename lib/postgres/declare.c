/* Creates or checks a processor's tables at the start, and learns what their columns can hold. */
#include "postgres/tables.h"

#include <float.h>
#include <math.h>

enum { MODIFIER_HEADER = 4 }; /* Postgres adds it to a declared length or precision */

static void list_column(wr_buffer *out, const wr_known_column *column) {
    static const char *const merges[] = {"key", "add", "min", "max", "first", "latest"};
    size_t record = wr_wire_open_record(out, 4);
    wr_wire_member(out, WR_PG_TEXT, wr_str(column->name));
    wr_wire_member(out, WR_PG_TEXT, wr_str(wr_pg_facts_of(column->type)->name));
    wr_wire_member(out, WR_PG_TEXT, wr_str(merges[column->merge]));
    wr_wire_int8_member(out, wr_pool_of(column));
    wr_wire_close(out, record);
}

/* The first `count` columns, then windrow's own, in the order in which keyed_rows.c sends them. */
static void list_columns(wr_buffer *out, const wr_known_table *table, size_t count, bool latest, bool first,
                         bool key) {
    wr_wire_array(out, WR_PG_OWN_TYPE, count + latest + first + key);
    for (size_t i = 0; i < count; i++) list_column(out, &table->columns[i]);
    if (latest)
        list_column(out, &(wr_known_column){.name = "wr_latest", .type = WR_UUID, .merge = WR_LATEST});
    if (first) list_column(out, &(wr_known_column){.name = "wr_first", .type = WR_UUID, .merge = WR_FIRST});
    if (key) list_column(out, &(wr_known_column){.name = "wr_key", .type = WR_BYTES});
}

static void limit_to_numeric(wr_known_column *column, int64_t modifier) {
    int precision = (int)(modifier >> 16), scale = (int)((modifier & 0x7FF) ^ 0x400) - 0x400;
    /* A value is rounded to the scale before it is judged. */
    column->beyond = fmin(column->beyond, pow(10, precision - scale) - pow(10, -scale) / 2);
    if (precision - scale > 18) return;
    int64_t power = 1;
    for (int i = 0; i < precision - scale; i++) power *= 10;
    column->least = -(column->most = power - 1);
}

static void limit_column(wr_known_column *column, int64_t type, int64_t modifier) {
    if (type == WR_PG_INT2) column->least = INT16_MIN, column->most = INT16_MAX;
    if (type == WR_PG_INT4) column->least = INT32_MIN, column->most = INT32_MAX;
    if (type == WR_PG_FLOAT4)
        column->smallest = FLT_TRUE_MIN, column->beyond = nextafter((double)FLT_MAX, DBL_MAX);
    column->is_date = type == WR_PG_DATE;
    if (modifier < MODIFIER_HEADER) return;
    if (type == WR_PG_VARCHAR) column->most_characters = (size_t)(modifier - MODIFIER_HEADER);
    if (type == WR_PG_NUMERIC) limit_to_numeric(column, modifier - MODIFIER_HEADER);
}

static wr_status learn_limits(wr_pg *pg, wr_outputs *outputs, wr_known_table *table) {
    WR_PG_RESULT rows = NULL;
    wr_statement find = {.sql = "SELECT name, type::oid::bigint, modifier, is_required, "
                                "(SELECT string_agg(convert_to(label, 'UTF8') || decode('00', 'hex'), '') "
                                "FROM unnest(labels) AS label) "
                                "FROM windrow.table_columns($1::regclass)"};
    wr_bind_text(&find, table->quoted_name);
    WR_TRY(wr_pg_read(pg, &find, &rows));
    for (int row = 0; row < PQntuples(rows); row++) {
        for (wr_known_column *column = table->columns; column < table->columns + table->column_count;
             column++) {
            if (strcmp(column->name, PQgetvalue(rows, row, 0)) != 0) continue;
            limit_column(column, wr_pg_integer(rows, row, 1), wr_pg_integer(rows, row, 2));
            column->is_required |= wr_pg_integer(rows, row, 3) != 0;
            column->labels = wr_pg_text(rows, row, 4);
            if (column->labels.data && !(column->labels.data = wr_outputs_keep(outputs, column->labels)))
                return wr_fail_no_memory(pg->error);
        }
    }
    return WR_OK;
}

static wr_status declare_table(wr_pg *pg, wr_outputs *outputs, wr_known_table *table) {
    WR_SCOPED_BUFFER stored = {0};
    WR_SCOPED_BUFFER upserted = {0};
    WR_SCOPED_BUFFER deleted = {0};
    list_columns(&stored, table, table->column_count, table->has_latest, table->has_first, false);
    list_columns(&upserted, table, table->column_count, true, table->has_first, table->has_latest);
    list_columns(&deleted, table, table->key_count, true, false, table->has_latest);
    wr_statement declare = {.sql = "SELECT * FROM windrow.declare_table($1, $2, $3, $4, $5, $6)"};
    wr_bind_text(&declare, table->schema ? table->schema : "");
    wr_bind_text(&declare, table->name);
    wr_bind_array(&declare, &stored);
    wr_bind_array(&declare, &upserted);
    wr_bind_array(&declare, &deleted);
    wr_bind_int8(&declare, table->tombstone_ms);
    WR_PG_RESULT answer = NULL;
    WR_TRY(wr_pg_read(pg, &declare, &answer));
    const char **texts[] = {&table->quoted_name, &table->upsert.source, &table->upsert.statement,
                            &table->deletion.source, &table->deletion.statement};
    enum { TEXTS = sizeof texts / sizeof *texts };
    for (int i = 0; i < TEXTS; i++)
        if (!(*texts[i] = wr_outputs_keep(outputs, wr_pg_text(answer, 0, i))))
            return wr_fail_no_memory(pg->error);
    table->takes_turns = wr_pg_integer(answer, 0, TEXTS);
    for (const wr_known_table *earlier = outputs->tables; earlier < table; earlier++)
        if (strcmp(earlier->quoted_name, table->quoted_name) == 0)
            return wr_fail(pg->error, WR_MISUSE, "the table %s is declared twice", table->quoted_name);
    return learn_limits(pg, outputs, table);
}

static wr_status declare_alone(wr_pg *pg, wr_outputs *outputs) {
    WR_TRY(wr_pg_script(pg, "SET LOCAL client_min_messages = warning; SET LOCAL lock_timeout = 0; "
                            "SELECT pg_advisory_xact_lock(hashtext('windrow.schema'), 1); "
                            "SET LOCAL lock_timeout = '2s'"));
    if (outputs->setup_sql) WR_TRY(wr_pg_script(pg, outputs->setup_sql));
    for (size_t i = 0; i < outputs->table_count; i++) WR_TRY(declare_table(pg, outputs, &outputs->tables[i]));
    /* No later flush would make these again, should a crash take them back. */
    return wr_pg_commit(pg,
                        &(wr_statement){.sql = "SELECT set_config('synchronous_commit', 'local', true) "
                                               "WHERE current_setting('synchronous_commit') = 'off'"},
                        NULL);
}

wr_status wr_postgres_prepare_outputs(wr_store *store, wr_outputs *outputs, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    if (outputs->table_count == 0 && !outputs->setup_sql) return WR_OK;
    WR_TRY(wr_pg_enter(pg, error));
    WR_TRY(wr_pg_begin(pg));
    return wr_pg_abandon(pg, declare_alone(pg, outputs));
}
