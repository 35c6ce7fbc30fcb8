/* What a parallel scan says to the server. */
#include "postgres/scan.h"

#include <stdio.h>

#define LONGEST_PACKED_ROW "2000"
#define LONG_ROWS_AT_ONCE "16"
#define IN_BLOCKS(first, end)                                                                                \
    "t.ctid >= format('(%s,0)', " first ")::tid AND t.ctid < format('(%s,0)', " end ")::tid"

/* Adds the strings, up to a NULL, and keeps a NUL after them. */
static __attribute__((sentinel)) void add(wr_buffer *sql, ...) {
    va_list strings;
    va_start(strings, sql);
    for (const char *string; (string = va_arg(strings, const char *));)
        wr_buffer_append(sql, string, strlen(string));
    va_end(strings);
    if (wr_buffer_reserve(sql, 1)) sql->data[sql->size] = '\0';
}

static void add_name(wr_buffer *sql, const char *before, const char *name, const char *after) {
    add(sql, before, "\"", NULL);
    for (; *name; name++) add(sql, *name == '"' ? "\"\"" : (char[]){*name, '\0'}, NULL);
    add(sql, "\"", after, NULL);
}

bool wr_scan_names_make(wr_scan_names *names, const wr_scan_options *options) {
    if (options->schema) add_name(&names->table, "", options->schema, ".");
    add_name(&names->table, "", options->table, "");
    for (size_t i = 0; i < options->column_count; i++) {
        add(&names->packed_row, i ? " || E'\\\\x00'::bytea || " : "", NULL);
        add_name(&names->packed_row, "coalesce(textsend(t.", options->columns[i], "::text), E'\\\\xff')");
        add(&names->is_long, i ? " + " : "", NULL);
        add_name(&names->is_long, "coalesce(octet_length(t.", options->columns[i], "::text), 0)");
    }
    add(&names->is_long, " > " LONGEST_PACKED_ROW, NULL);
    add(&names->last_column, options->columns[options->column_count - 1], NULL);
    return !names->last_column.failed && !names->table.failed && !names->packed_row.failed &&
           !names->is_long.failed;
}

void wr_scan_names_free(wr_scan_names *names) {
    wr_buffer_free(&names->table);
    wr_buffer_free(&names->packed_row);
    wr_buffer_free(&names->is_long);
    wr_buffer_free(&names->last_column);
}

/* Each statement has a deadline of its own, since the callback may take any time between two. */
static wr_status run_script(wr_pg *pg, const wr_buffer *sql) {
    if (sql->failed) return wr_fail_no_memory(pg->error);
    WR_TRY(wr_pg_enter(pg, pg->error));
    return wr_pg_script(pg, sql->data);
}

static wr_status run_query(wr_pg *pg, const wr_statement *statement, PGresult **rows) {
    WR_TRY(wr_pg_enter(pg, pg->error));
    return wr_pg_read(pg, statement, rows);
}

/* The server gives up a lock before we give up on it, so that it says why and leaves no waiter behind.
 * The planner must not read a whole table for each slice, whatever its statistics say. */
static void add_begin(wr_buffer *sql, const wr_pg *pg) {
    char lock_timeout_ms[24];
    snprintf(lock_timeout_ms, sizeof lock_timeout_ms, "%lld", (long long)pg->config->store_timeout_ms / 2);
    add(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = ", lock_timeout_ms,
        "; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL jit = off"
        "; SET LOCAL enable_tidscan = on; SET LOCAL enable_seqscan = off"
        "; SET LOCAL max_parallel_workers_per_gather = 0; ",
        NULL);
}

enum { PART_NAME, PART_BLOCKS, PART_IS_TABLE, PART_WAS_REWRITTEN };

/* Sizes are those of now, so they cover all that the snapshot sees. The catalog's rows are as the snapshot
 * sees them. */
static wr_status list_parts(wr_scan_snapshot *snapshot, wr_pg *pg, const wr_scan_names *names) {
    wr_statement list = {
        .sql = "WITH RECURSIVE tree (oid) AS (SELECT $1::regclass::oid UNION SELECT inhrelid"
               "  FROM pg_inherits JOIN tree ON inhparent = tree.oid WHERE NOT inhdetachpending)"
               " SELECT format('%I.%I', nspname, relname),"
               "  pg_relation_size(c.oid) / current_setting('block_size')::int, relkind = 'r',"
               "  relfilenode NOT IN (0, coalesce(pg_relation_filenode(c.oid), 0))"
               " FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace"
               " WHERE relkind <> 'p' ORDER BY c.oid"};
    wr_bind_text(&list, names->table.data);
    WR_TRY(run_query(pg, &list, &snapshot->parts));
    for (int i = 0; i < PQntuples(snapshot->parts); i++) {
        const char *name = PQgetvalue(snapshot->parts, i, PART_NAME);
        if (!wr_pg_integer(snapshot->parts, i, PART_IS_TABLE))
            return wr_fail(pg->error, WR_FAILED, "cannot scan %s, which is not an ordinary table", name);
        if (wr_pg_integer(snapshot->parts, i, PART_WAS_REWRITTEN))
            return wr_fail(pg->error, WR_RETRY, "%s was rewritten as the scan began", name);
    }
    return WR_OK;
}

wr_status wr_scan_snapshot_take(wr_scan_snapshot *snapshot, wr_pg *pg, const wr_scan_names *names) {
    /* The lock comes before the first query, and so before the snapshot: to an older snapshot, a table
     * that was emptied and refilled, or altered, would look empty. The query checks the columns. */
    WR_SCOPED_BUFFER begin = {0};
    add_begin(&begin, pg);
    add(&begin, "LOCK ", names->table.data, " IN ACCESS SHARE MODE; SELECT ", names->packed_row.data,
        " FROM ", names->table.data, " t WHERE false", NULL);
    WR_TRY(run_script(pg, &begin));
    WR_TRY(run_query(pg, &(wr_statement){.sql = "SELECT pg_export_snapshot()"}, &snapshot->id));
    WR_TRY(list_parts(snapshot, pg, names));
    if (PQntuples(snapshot->parts) == 0) return WR_OK;

    /* A partition may have been attached between lock and snapshot. Lock each, and look again. */
    for (int i = 0; i < PQntuples(snapshot->parts); i++)
        add(&snapshot->lock_parts, i ? ", ONLY " : "LOCK ONLY ", wr_scan_part(snapshot, i).part, NULL);
    add(&snapshot->lock_parts, " IN ACCESS SHARE MODE NOWAIT", NULL);
    WR_TRY(run_script(pg, &snapshot->lock_parts));
    return list_parts(snapshot, pg, names);
}

/* The server unpacks a row up to the last column that is mentioned, even in a branch never taken. Stepping
 * over the wanted values has the processor fetch them ahead, where copying them would wait for memory. On
 * an AMD EPYC that saved a third of the server's time for a table in shared buffers. */
wr_status wr_scan_names_tune(wr_scan_names *names, wr_pg *pg) {
    wr_statement find = {.sql = "SELECT quote_ident(next.attname) FROM pg_attribute last"
                                " JOIN pg_attribute next USING (attrelid)"
                                " WHERE attrelid = $1::regclass AND last.attname = $2::name"
                                "  AND next.attnum > last.attnum AND NOT next.attisdropped"
                                " ORDER BY next.attnum LIMIT 1"};
    wr_bind_text(&find, names->table.data);
    wr_bind_text(&find, names->last_column.data);
    WR_PG_RESULT next = NULL;
    WR_TRY(run_query(pg, &find, &next));
    if (PQntuples(next) == 0) return WR_OK;
    wr_buffer plain = names->packed_row;
    names->packed_row = (wr_buffer){0};
    add(&names->packed_row, "coalesce(", plain.data, ", boolsend(t.", PQgetvalue(next, 0, 0), " IS NULL))",
        NULL);
    wr_buffer_free(&plain);
    return names->packed_row.failed ? wr_fail_no_memory(pg->error) : WR_OK;
}

void wr_scan_snapshot_free(wr_scan_snapshot *snapshot) {
    PQclear(snapshot->id);
    PQclear(snapshot->parts);
    wr_buffer_free(&snapshot->lock_parts);
}

/* To queue behind a TRUNCATE that waits for the first connection would be a deadlock that the server
 * cannot see. */
wr_status wr_scan_snapshot_join(const wr_scan_snapshot *snapshot, wr_pg *pg, bool *joined) {
    WR_SCOPED_BUFFER begin = {0};
    add_begin(&begin, pg);
    add(&begin, "SET TRANSACTION SNAPSHOT '", PQgetvalue(snapshot->id, 0, 0), "'; ",
        snapshot->lock_parts.data, NULL);
    wr_status status = run_script(pg, &begin);
    *joined = status == WR_OK;
    return strcmp(pg->sqlstate, "55P03") == 0 ? WR_OK : status;
}

wr_scan_range wr_scan_part(const wr_scan_snapshot *snapshot, int index) {
    return (wr_scan_range){.part = PQgetvalue(snapshot->parts, index, PART_NAME),
                           .end_block = wr_pg_integer(snapshot->parts, index, PART_BLOCKS)};
}

static void bind_range(wr_statement *statement, const wr_buffer *sql, const wr_scan_range *range) {
    *statement = (wr_statement){.sql = sql->data, .out_of_memory = sql->failed};
    wr_bind_int8(statement, range->first_block);
    wr_bind_int8(statement, range->end_block);
}

wr_status wr_scan_read_slices(wr_pg *pg, const wr_scan_names *names, const wr_scan_range *range,
                              PGresult **packed) {
    WR_SCOPED_BUFFER sql = {0};
    add(&sql, "SELECT (SELECT string_agg(CASE WHEN ", names->is_long.data, " THEN E'\\\\xfe' ELSE ",
        names->packed_row.data, " END, E'\\\\x00'::bytea) FROM ONLY ", range->part,
        " t WHERE " IN_BLOCKS("s.first", "s.first + $3") ") FROM generate_series($1, $2 - 1, $3) s (first)",
        NULL);
    wr_statement slices;
    bind_range(&slices, &sql, range);
    wr_bind_int8(&slices, WR_SCAN_SLICE_BLOCKS);
    return run_query(pg, &slices, packed);
}

wr_status wr_scan_read_long_rows(wr_pg *pg, const wr_scan_names *names, const wr_scan_range *range,
                                 bool first, PGresult **packed) {
    if (first) {
        WR_SCOPED_BUFFER sql = {0};
        add(&sql, "DECLARE long_rows NO SCROLL CURSOR FOR SELECT ", names->packed_row.data, " FROM ONLY ",
            range->part, " t WHERE " IN_BLOCKS("$1", "$2") " AND ", names->is_long.data, NULL);
        wr_statement declare;
        bind_range(&declare, &sql, range);
        WR_TRY(run_query(pg, &declare, NULL));
    }
    WR_TRY(run_query(pg, &(wr_statement){.sql = "FETCH " LONG_ROWS_AT_ONCE " FROM long_rows"}, packed));
    return PQntuples(*packed) > 0 ? WR_OK : run_query(pg, &(wr_statement){.sql = "CLOSE long_rows"}, NULL);
}
