/* Writes a batch's keyed rows, a part of the list with each call of windrow.write_rows. */
#include "postgres/tables.h"

#include <stdlib.h>

enum { PART_ROWS = 2048, PART_BYTES = 1024 * 1024, PATIENCE_MS = 500, MOST_PASSES = 8 };

/* An array whose length is known only once it is written. */
typedef struct growing_array {
    wr_buffer bytes;
    size_t count;
} growing_array;

typedef struct part {
    const wr_merged_row *const *rows;
    size_t count;
    growing_array pools[WR_POOLS];
} part;

/* The rows of a part that one statement writes. */
typedef struct step {
    const wr_known_table *table;
    size_t place;
    bool is_delete;
} step;

/* Rows that stand or fall together. */
typedef struct group {
    const wr_merged_row *const *rows;
    size_t count;
    int64_t offset; /* the last of theirs */
} group;

/* One walk through the rows that are still to be written. */
typedef struct pass {
    wr_pg *pg;
    const wr_assignment *source;
    const wr_outputs *outputs;
    uint64_t *refused;
    wr_buffer *put_off; /* of groups; NULL in the last pass */
} pass;

static wr_buffer *next_in(growing_array *array) {
    array->count++;
    return &array->bytes;
}

static const wr_buffer *finished(growing_array *array) {
    enum { COUNT_AT = 12 };
    uint32_t count = htobe32((uint32_t)array->count);
    if (!array->bytes.failed) memcpy(array->bytes.data + COUNT_AT, &count, sizeof count);
    return &array->bytes;
}

static bool is_in(const step *of, const wr_merged_row *row) {
    return row->table == of->place && (of->is_delete ? row->deleted.time_ns != 0 : row->is_live);
}

#define EACH_ROW(row, in, of)                                                                                \
    for (const wr_merged_row *const *row = (in)->rows; row < (in)->rows + (in)->count; row++)                \
        if (is_in(of, *row))

/* Notes where the next column starts in its pool. */
static growing_array *start_column(part *in, int pool, wr_buffer *starts) {
    wr_wire_int8(starts, (int64_t)in->pools[pool].count);
    return &in->pools[pool];
}

static void write_stamp(wr_buffer *out, wr_stamp stamp) {
    uint64_t words[] = {htobe64(stamp.time_ns), htobe64(stamp.rank)};
    wr_wire_bytes(out, wr_span(words, sizeof words));
}

static void write_field(wr_buffer *out, int pool, const wr_field *field) {
    if (pool == WR_SUM_POOL && field->datum.type != WR_NULL)
        wr_wire_numeric(out, wr_field_sum(field));
    else if (field->datum.type == WR_JSON)
        wr_wire_bytes(out, field->datum.text);
    else
        wr_wire_datum(out, &field->datum);
}

static void write_columns(part *in, const step *of, wr_buffer *starts) {
    const wr_known_table *table = of->table;
    size_t count = of->is_delete ? table->key_count : table->column_count;
    bool has_first = table->has_first && !of->is_delete;
    wr_wire_array(starts, WR_PG_INT8, count + 1 + has_first + table->has_latest);
    for (size_t i = 0; i < count; i++) {
        int number = wr_pool_of(&table->columns[i]);
        growing_array *pool = start_column(in, number, starts);
        EACH_ROW(row, in, of) write_field(next_in(pool), number, &(*row)->fields[i]);
    }
    growing_array *pool = start_column(in, WR_UUID, starts);
    EACH_ROW(row, in, of) write_stamp(next_in(pool), of->is_delete ? (*row)->deleted : (*row)->latest);
    if (has_first) {
        pool = start_column(in, WR_UUID, starts);
        EACH_ROW(row, in, of) write_stamp(next_in(pool), (*row)->first);
    }
    if (table->has_latest) {
        pool = start_column(in, WR_BYTES, starts);
        EACH_ROW(row, in, of) wr_wire_bytes(next_in(pool), (*row)->key);
    }
}

static size_t open_array_member(wr_buffer *out) {
    wr_wire_raw32(out, WR_PG_INT8_ARRAY);
    return wr_wire_open(out);
}

static bool starts_group(const wr_merged_row *const *rows, size_t place) {
    return place == 0 || rows[place]->group != rows[place - 1]->group;
}

static void add_step(part *in, const step *of, growing_array *steps) {
    size_t count = 0;
    EACH_ROW(row, in, of) count++;
    if (count == 0) return;
    const wr_table_sql *sql = of->is_delete ? &of->table->deletion : &of->table->upsert;
    wr_buffer *out = next_in(steps);
    size_t record = wr_wire_open_record(out, 7);
    wr_wire_member(out, WR_PG_TEXT, wr_str(of->table->quoted_name));
    wr_wire_member(out, WR_PG_TEXT, wr_str(of->is_delete ? "delete" : "upsert"));
    wr_wire_member(out, WR_PG_TEXT, wr_str(sql->source));
    wr_wire_member(out, WR_PG_TEXT, wr_str(sql->statement));

    size_t starts = open_array_member(out);
    write_columns(in, of, out);
    wr_wire_close(out, starts);

    size_t groups = open_array_member(out);
    wr_wire_array(out, WR_PG_INT8, count);
    for (size_t i = 0, number = 0; i < in->count; i++) {
        number += starts_group(in->rows, i);
        if (is_in(of, in->rows[i])) wr_wire_int8(out, (int64_t)number);
    }
    wr_wire_close(out, groups);

    size_t offsets = open_array_member(out);
    wr_wire_array(out, WR_PG_INT8, count);
    EACH_ROW(row, in, of) wr_wire_int8(out, (*row)->offset);
    wr_wire_close(out, offsets);
    wr_wire_close(out, record);
}

static size_t text_bytes(const wr_merged_row *row, const wr_known_table *table) {
    size_t bytes = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (wr_type_is_text(row->fields[i].datum.type)) bytes += row->fields[i].datum.text.size;
    return bytes;
}

/* Takes whole groups, and returns how many. */
static size_t take_rows(part *in, size_t left, const wr_known_table *tables) {
    size_t groups = 0;
    for (size_t bytes = 0; in->count < left; in->count++) {
        const wr_merged_row *row = in->rows[in->count];
        bool is_new_group = starts_group(in->rows, in->count);
        if (is_new_group && (in->count >= PART_ROWS || bytes >= PART_BYTES)) break;
        groups += is_new_group;
        bytes += text_bytes(row, &tables[row->table]);
    }
    return groups;
}

/* `flags` has a byte for each of the part's groups. */
static void note_put_off(wr_buffer *groups, const part *in, const char *flags) {
    for (size_t i = 0; i < in->count; flags++) {
        group next = {.rows = in->rows + i};
        do {
            if (in->rows[i]->offset > next.offset) next.offset = in->rows[i]->offset;
            next.count++;
            i++;
        } while (i < in->count && !starts_group(in->rows, i));
        if (*flags) wr_buffer_append(groups, &next, sizeof next);
    }
}

static wr_status write_part(const pass *self, part *in, size_t groups) {
    const wr_outputs *outputs = self->outputs;
    bool may_put_off = self->put_off != NULL;
    growing_array steps = {0};
    wr_wire_array(&steps.bytes, WR_PG_OWN_TYPE, 0);
    for (int i = WR_BOOLEAN; i < WR_POOLS; i++)
        wr_wire_array(&in->pools[i].bytes, i == WR_SUM_POOL ? WR_PG_NUMERIC : wr_pg_facts_of((wr_type)i)->id,
                      0);
    for (size_t i = outputs->table_count; i-- > 0;)
        add_step(in, &(step){&outputs->tables[i], i, true}, &steps);
    for (size_t i = 0; i < outputs->table_count; i++)
        add_step(in, &(step){&outputs->tables[i], i, false}, &steps);

    wr_statement write = {
        .sql =
            "SELECT * FROM windrow.write_rows($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)"};
    wr_bind_assignment(&write, self->source);
    wr_bind_array(&write, finished(&steps));
    wr_bind_int8(&write, (int64_t)groups);
    wr_bind(&write, WR_PG_BOOL, wr_span(&may_put_off, 1));
    for (int i = WR_BOOLEAN; i < WR_POOLS; i++) wr_bind_array(&write, finished(&in->pools[i]));
    WR_PG_RESULT answer = NULL;
    wr_status status = wr_pg_read(self->pg, &write, &answer);
    if (status == WR_OK) *self->refused += (uint64_t)wr_pg_integer(answer, 0, 0);
    if (status == WR_OK && may_put_off) note_put_off(self->put_off, in, PQgetvalue(answer, 0, 1));
    wr_buffer_free(&steps.bytes);
    for (int i = WR_BOOLEAN; i < WR_POOLS; i++) wr_buffer_free(&in->pools[i].bytes);
    return status;
}

/* A tombstone holds off only an upsert that waited for it, so a delete needs its table to itself too. */
static wr_status lock_tables(wr_pg *pg, const wr_batch *batch) {
    const wr_outputs *outputs = batch->outputs;
    bool is_written[WR_MAX_TABLES] = {false}, alone = false;
    for (size_t i = 0; i < batch->keyed_row_count; i++) {
        const wr_merged_row *row = batch->keyed_rows[i];
        is_written[row->table] = true;
        alone |= row->deleted.time_ns != 0 || row->tied_to || outputs->tables[row->table].takes_turns;
    }
    growing_array names = {0};
    wr_wire_array(&names.bytes, WR_PG_TEXT, 0);
    for (size_t i = 0; i < outputs->table_count; i++)
        if (is_written[i]) wr_wire_bytes(next_in(&names), wr_str(outputs->tables[i].quoted_name));
    wr_statement lock = {.sql = "SELECT windrow.lock_tables($1::text[]::regclass[], $2, $3, $4)"};
    wr_bind_array(&lock, finished(&names));
    wr_bind(&lock, WR_PG_BOOL, wr_span(&alone, 1));
    wr_bind_int8(&lock, (int64_t)batch->keyed_row_count);
    wr_bind_int8(&lock, pg->store.lock_patience_ms > 0 ? pg->store.lock_patience_ms : PATIENCE_MS);
    wr_status status = wr_pg_read(pg, &lock, NULL);
    wr_buffer_free(&names.bytes);
    return status;
}

static wr_status write_pass(const pass *self, const wr_merged_row *const *rows, size_t count) {
    for (size_t done = 0; done < count;) {
        part next = {.rows = rows + done};
        size_t groups = take_rows(&next, count - done, self->outputs->tables);
        WR_TRY(write_part(self, &next, groups));
        done += next.count;
        wr_pg_renew_deadline(self->pg);
    }
    return WR_OK;
}

static int by_offset(const void *left, const void *right) {
    const group *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->rows > b->rows) - (a->rows < b->rows);
}

static void list_in_record_order(wr_buffer *rows, wr_buffer *groups) {
    group *each = (group *)groups->data;
    size_t count = groups->size / sizeof *each;
    qsort(each, count, sizeof *each, by_offset);
    for (; count > 0; count--, each++)
        wr_buffer_append(rows, each->rows, each->count * sizeof(wr_merged_row *));
}

/* The order of keys may put a row before the one that it refers to, or that gives up its unique value. So
 * such refusals are tried again after all the rest, for as long as that helps. */
wr_status wr_pg_write_keyed_rows(wr_pg *pg, const wr_assignment *source, const wr_batch *batch,
                                 uint64_t *refused) {
    *refused = 0;
    WR_TRY(lock_tables(pg, batch));
    WR_SCOPED_BUFFER groups = {0};
    WR_SCOPED_BUFFER list = {0};
    pass self = {pg, source, batch->outputs, refused, &groups};
    const wr_merged_row *const *rows = batch->keyed_rows;
    size_t count = batch->keyed_row_count;
    for (int passes = 1;; passes++) {
        WR_TRY(write_pass(&self, rows, count));
        if (groups.failed) return wr_fail_no_memory(pg->error);
        if (groups.size == 0) return WR_OK;
        wr_buffer left = {0};
        list_in_record_order(&left, &groups);
        wr_buffer_truncate(&groups, 0);
        wr_buffer_free(&list);
        list = left;
        if (list.failed) return wr_fail_no_memory(pg->error);
        if (list.size / sizeof(wr_merged_row *) == count || passes + 1 == MOST_PASSES) self.put_off = NULL;
        rows = (const wr_merged_row *const *)list.data;
        count = list.size / sizeof(wr_merged_row *);
    }
}
