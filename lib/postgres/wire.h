/* Postgres's binary forms, as COPY rows and statement parameters share them: each field is its length,
 * then its bytes, all big-endian. Writers check `failed` on the buffer once, at their end. */
#ifndef WR_POSTGRES_WIRE_H
#define WR_POSTGRES_WIRE_H

#include "aggregate/cell.h"

#include <endian.h>

/* The built-in types' ids never change. Since version 14 the server takes any id that is not built in
 * for the type that it expects, so those of windrow's own types need not be looked up. */
typedef enum wr_pg_type {
    WR_PG_INFERRED = 0,
    WR_PG_BOOL = 16,
    WR_PG_BYTEA = 17,
    WR_PG_NAME = 19,
    WR_PG_INT8 = 20,
    WR_PG_INT2 = 21,
    WR_PG_INT4 = 23,
    WR_PG_TEXT = 25,
    WR_PG_FLOAT4 = 700,
    WR_PG_FLOAT8 = 701,
    WR_PG_BOOL_ARRAY = 1000,
    WR_PG_BYTEA_ARRAY = 1001,
    WR_PG_TEXT_ARRAY = 1009,
    WR_PG_INT8_ARRAY = 1016,
    WR_PG_FLOAT8_ARRAY = 1022,
    WR_PG_VARCHAR = 1043,
    WR_PG_DATE = 1082,
    WR_PG_TIMESTAMPTZ = 1184,
    WR_PG_TIMESTAMPTZ_ARRAY = 1185,
    WR_PG_NUMERIC = 1700,
    WR_PG_VOID = 2278,
    WR_PG_UUID = 2950,
    WR_PG_UUID_ARRAY = 2951,
    WR_PG_JSONB = 3802,
    WR_PG_JSONB_ARRAY = 3807,
    WR_PG_OWN_TYPE = INT32_MAX,
} wr_pg_type;

static inline void wr_wire_raw16(wr_buffer *out, uint16_t value) {
    value = htobe16(value);
    wr_buffer_append(out, &value, sizeof value);
}

static inline void wr_wire_raw32(wr_buffer *out, uint32_t value) {
    value = htobe32(value);
    wr_buffer_append(out, &value, sizeof value);
}

static inline void wr_wire_null(wr_buffer *out) {
    wr_wire_raw32(out, UINT32_MAX);
}

static inline void wr_wire_bytes(wr_buffer *out, wr_text bytes) {
    wr_wire_raw32(out, (uint32_t)bytes.size);
    wr_buffer_append(out, bytes.data, bytes.size);
}

static inline void wr_wire_int8(wr_buffer *out, int64_t value) {
    uint64_t bits = htobe64((uint64_t)value);
    wr_wire_bytes(out, wr_span(&bits, sizeof bits));
}

static inline void wr_wire_float8(wr_buffer *out, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    wr_wire_int8(out, bits);
}

void wr_wire_numeric(wr_buffer *out, wr_int128 value);

/* Null for a time before 1970 or after 9999. */
void wr_wire_timestamp(wr_buffer *out, int64_t unix_ms);

/* Around a field whose length is known only once it is written. */
size_t wr_wire_open(wr_buffer *out);
void wr_wire_close(wr_buffer *out, size_t opened);

/* `count` fields follow. */
void wr_wire_array(wr_buffer *out, wr_pg_type element, size_t count);

/* Opens a composite value. Each of its `members` follows as its type, then a field. */
size_t wr_wire_open_record(wr_buffer *out, size_t members);
void wr_wire_member(wr_buffer *out, wr_pg_type type, wr_text bytes);
void wr_wire_int8_member(wr_buffer *out, int64_t value);

#endif
