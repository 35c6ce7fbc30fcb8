#include "partition/outputs.h"

#include "base/error.h"
#include "base/utf8.h"

#include <float.h>

enum { MOST_NAME_BYTES = 63 }; /* Postgres would cut a longer one */
#define DAY_MS INT64_C(86400000)

static wr_status check_name(const char *name, const char *of, wr_error *error) {
    if (name && name[0] && strlen(name) <= MOST_NAME_BYTES && wr_text_is_storable(wr_str(name))) return WR_OK;
    return wr_fail(error, WR_MISUSE, "the name of a %s must be 1 to %d bytes of UTF-8", of, MOST_NAME_BYTES);
}

static const char *column_fault(const wr_table *table, size_t place) {
    const wr_column *column = &table->columns[place];
    bool is_number = column->type == WR_INTEGER || column->type == WR_REAL;
    if (column->type < WR_BOOLEAN || column->type > WR_JSON) return "has no type that a column can have";
    if (column->merge > WR_LATEST) return "has an unknown merge";
    if (strncmp(column->name, "wr_", 3) == 0) return "starts with wr_, as only windrow's own do";
    if (column->merge == WR_KEY ? place > 0 && column[-1].merge != WR_KEY : place == 0)
        return "is out of place: the key's columns come first";
    if (column->merge == WR_KEY && column->type == WR_REAL) return "is a real, which cannot be a key";
    if (column->merge == WR_ADD && !is_number) return "is not a number, so it cannot add";
    if (column->type == WR_JSON && column->merge < WR_FIRST) return "is JSON, so it must be first or latest";
    if (column->type == WR_JSON && !table->is_json) return "is JSON, so the table needs `is_json`";
    for (size_t i = 0; i < place; i++)
        if (strcmp(table->columns[i].name, column->name) == 0) return "is declared twice";
    return NULL;
}

static wr_status check_table(const wr_table *table, wr_error *error) {
    WR_TRY(check_name(table->name, "table", error));
    if (table->schema) WR_TRY(check_name(table->schema, "schema", error));
    if (!table->columns || table->column_count == 0 || table->column_count > WR_MAX_COLUMNS)
        return wr_fail(error, WR_MISUSE, "the table \"%s\" needs 1 to %d columns", table->name,
                       WR_MAX_COLUMNS);
    if (table->tombstone_ms < 0 || table->tombstone_ms > 36500 * DAY_MS)
        return wr_fail(error, WR_MISUSE, "tombstone_ms of the table \"%s\" must be from 0 to 100 years",
                       table->name);
    for (size_t i = 0; i < table->column_count; i++) {
        WR_TRY(check_name(table->columns[i].name, "column", error));
        const char *fault = column_fault(table, i);
        if (fault)
            return wr_fail(error, WR_MISUSE, "the column \"%s\" of \"%s\" %s", table->columns[i].name,
                           table->name, fault);
    }
    return WR_OK;
}

wr_status wr_outputs_check(const wr_processor *processor, wr_error *error) {
    if (processor->table_count > WR_MAX_TABLES || (processor->tables != NULL) != (processor->table_count > 0))
        return wr_fail(error, WR_MISUSE, "a processor's `tables` need a `table_count` from 1 to %d",
                       WR_MAX_TABLES);
    for (size_t i = 0; i < processor->table_count; i++) WR_TRY(check_table(&processor->tables[i], error));
    return WR_OK;
}

const char *wr_outputs_keep(wr_outputs *outputs, wr_text text) {
    char *copy = wr_arena_allocate(&outputs->memory, text.size + 1);
    if (!copy) return NULL;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

static wr_status keep_name(wr_outputs *outputs, const char **out, const char *name) {
    return !name || (*out = wr_outputs_keep(outputs, wr_str(name))) ? WR_OK : WR_NO_MEMORY;
}

static wr_status copy_table(wr_outputs *outputs, wr_known_table *table, const wr_table *declared) {
    *table = (wr_known_table){
        .columns = wr_arena_allocate(&outputs->memory, declared->column_count * sizeof *table->columns),
        .column_count = declared->column_count,
        .tombstone_ms = declared->tombstone_ms ? declared->tombstone_ms : 7 * DAY_MS,
        .is_json = declared->is_json,
    };
    if (!table->columns) return WR_NO_MEMORY;
    for (size_t i = 0; i < table->column_count; i++) {
        const wr_column *column = &declared->columns[i];
        table->columns[i] = (wr_known_column){.type = column->type,
                                              .merge = column->merge,
                                              .is_required = column->merge == WR_KEY,
                                              .least = INT64_MIN,
                                              .most = INT64_MAX,
                                              .beyond = column->merge == WR_ADD ? WR_MAX_MAGNITUDE : DBL_MAX};
        WR_TRY(keep_name(outputs, &table->columns[i].name, column->name));
        table->key_count += column->merge == WR_KEY;
        table->has_first |= column->merge == WR_FIRST;
        table->has_latest |= column->merge == WR_LATEST;
    }
    WR_TRY(keep_name(outputs, &table->schema, declared->schema));
    return keep_name(outputs, &table->name, declared->name);
}

wr_status wr_outputs_init(wr_outputs *outputs, const wr_processor *processor) {
    *outputs = (wr_outputs){.table_count = processor->table_count,
                            .emits = processor->emits,
                            .in_transaction = processor->in_transaction,
                            .user = processor->user};
    WR_TRY(keep_name(outputs, &outputs->setup_sql, processor->setup_sql));
    if (outputs->table_count == 0) return WR_OK;
    outputs->tables = wr_arena_allocate(&outputs->memory, outputs->table_count * sizeof *outputs->tables);
    if (!outputs->tables) return WR_NO_MEMORY;
    for (size_t i = 0; i < outputs->table_count; i++)
        WR_TRY(copy_table(outputs, &outputs->tables[i], &processor->tables[i]));
    return WR_OK;
}

void wr_outputs_free(wr_outputs *outputs) {
    wr_arena_free(&outputs->memory);
    *outputs = (wr_outputs){0};
}
