/* Keyed rows: a processor's own Postgres tables. Updates to one key merge in memory, and commit in the
 * flush's transaction. docs/tables.md has the rules. */
#ifndef WINDROW_TABLE_H
#define WINDROW_TABLE_H

#include <windrow/base.h>

typedef struct wr_partition wr_partition;

typedef enum wr_type {
    WR_NULL,
    WR_BOOLEAN, /* `integer` is 0 or 1 */
    WR_INTEGER,
    WR_REAL,
    WR_TEXT,
    WR_BYTES, /* in `text` */
    WR_TIME,  /* `integer` is microseconds since the Unix epoch */
    WR_UUID,  /* 16 bytes in `text` */
    WR_JSON,  /* in `text` */
    WR_ARRAY, /* of one of the others; only as a parameter of wr_sql */
} wr_type;

typedef struct wr_datum_array {
    const struct wr_datum *items;
    size_t count;
} wr_datum_array;

/* One value of a row or of a statement. It borrows what it points to. Zeroed, it is NULL. */
typedef struct wr_datum {
    wr_type type;
    union {
        int64_t integer;
        double real;
        wr_text text;
        wr_datum_array array;
    };
} wr_datum;

#define wr_null() ((wr_datum){.type = WR_NULL})
#define wr_boolean(value) ((wr_datum){.type = WR_BOOLEAN, .integer = (value) != 0})
#define wr_integer(value) ((wr_datum){.type = WR_INTEGER, .integer = (value)})
#define wr_real(value) ((wr_datum){.type = WR_REAL, .real = (value)})
#define wr_string(value) ((wr_datum){.type = WR_TEXT, .text = (value)})
#define wr_binary(value) ((wr_datum){.type = WR_BYTES, .text = (value)})
#define wr_time_us(value) ((wr_datum){.type = WR_TIME, .integer = (value)})
#define wr_uuid(bytes) ((wr_datum){.type = WR_UUID, .text = wr_span(bytes, 16)})
#define wr_json(value) ((wr_datum){.type = WR_JSON, .text = (value)})
#define wr_array(first, length) ((wr_datum){.type = WR_ARRAY, .array = {(first), (length)}})

/* Add, min and max pass over NULL. First and latest go by event time, and take NULL as a value. */
typedef enum wr_merge { WR_KEY, WR_ADD, WR_MIN, WR_MAX, WR_FIRST, WR_LATEST } wr_merge;

typedef struct wr_column {
    const char *name;
    wr_type type;
    wr_merge merge;
} wr_column;

/* Created at the start if it is missing, and otherwise checked. Names are taken as they are written.
 * With a WR_LATEST column it also has the column `wr_latest uuid`, and with a WR_FIRST one
 * `wr_first uuid`. */
typedef struct wr_table {
    const char *schema; /* NULL: by the search path */
    const char *name;
    const wr_column *columns; /* the key's come first */
    size_t column_count;
    int64_t tombstone_ms; /* how long a delete holds off late updates, under WR_LATEST; 0 is 7 days */
    /* Needed for WR_JSON columns: whether jsonb takes this UTF-8, by your own JSON library. Called within
     * wr_upsert. What it wrongly lets pass makes its merged row a dead letter. */
    bool (*is_json)(wr_text text);
} wr_table;

enum {
    WR_MAX_TABLES = 32,
    WR_MAX_COLUMNS = 64,
    WR_MAX_ROW_KEY_BYTES = 2048, /* a row's other values may take WR_MAX_RECORD_BYTES */
};

/* The start of `text` that a text column takes: whole UTF-8 characters, none of them NUL. For text that is
 * better cut short than refused. */
WR_API wr_text wr_valid_prefix(wr_text text);

/* For the `record` callback. `table` is a place in the processor's `tables`. An upsert gives a value for
 * every column, and a delete one for each of the key's; both copy them. They fail as updates do, for a
 * value that its column cannot hold too, and with WR_MISUSE for a wrong table, count or type. */
WR_API wr_status wr_upsert(wr_partition *out, size_t table, const wr_datum *values, size_t count);
WR_API wr_status wr_delete(wr_partition *out, size_t table, const wr_datum *key, size_t count);

/* Ties the rows upserted or deleted since the part began, or since the last call: if a table refuses
 * one, all become dead letters. Rows that merge bring their ties along. */
WR_API void wr_tie(wr_partition *out);

/* Between equal event times the higher rank is the later, for the rest of this part. Without this call
 * the rank follows the offset. */
WR_API void wr_set_rank(wr_partition *out, uint64_t rank);

/* A merged row. It and its values are lent for the call. */
typedef struct wr_keyed_row {
    size_t table;
    bool is_deleted; /* then it has only the key's values */
    const wr_datum *values;
    size_t count;
} wr_keyed_row;

typedef void (*wr_keyed_row_fn)(void *user, const wr_keyed_row *row);

#endif
