#include "postgres/outputs.h"

static wr_status note(wr_pg *pg, const char *pipeline, const char *kind, const wr_known_table *table) {
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++) count += table->columns[i].merge == WR_ADD;
    WR_SCOPED_BUFFER adding = {0};
    wr_wire_array(&adding, WR_PG_TEXT, count);
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].merge == WR_ADD) wr_wire_bytes(&adding, wr_str(table->columns[i].name));
    wr_statement record = {.sql = "SELECT windrow.note_output($1, $2, $3, $4)"};
    wr_bind_text(&record, pipeline);
    wr_bind_text(&record, kind);
    wr_bind_text(&record, table->quoted_name);
    wr_bind_array(&record, &adding);
    return wr_pg_commit(pg, &record, NULL);
}

wr_status wr_postgres_note_outputs(wr_store *store, const char *pipeline, const wr_outputs *outputs,
                                   wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    for (size_t i = 0; i < outputs->table_count; i++)
        WR_TRY(note(pg, pipeline, "table", &outputs->tables[i]));
    return outputs->in_transaction ? note(pg, pipeline, "hook", &(wr_known_table){.quoted_name = ""}) : WR_OK;
}
