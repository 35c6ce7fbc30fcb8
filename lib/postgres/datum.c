#include "postgres/datum.h"

#include <math.h>

#define YEAR_2000_US INT64_C(946684800000000)

enum { JSONB_VERSION = 1 };

const wr_pg_type_facts *wr_pg_facts_of(wr_type type) {
    static const wr_pg_type_facts facts[] = {
        [WR_NULL] = {"unknown", WR_PG_INFERRED, WR_PG_INFERRED},
        [WR_BOOLEAN] = {"boolean", WR_PG_BOOL, WR_PG_BOOL_ARRAY},
        [WR_INTEGER] = {"bigint", WR_PG_INT8, WR_PG_INT8_ARRAY},
        [WR_REAL] = {"float8", WR_PG_FLOAT8, WR_PG_FLOAT8_ARRAY},
        [WR_TEXT] = {"text", WR_PG_TEXT, WR_PG_TEXT_ARRAY},
        [WR_BYTES] = {"bytea", WR_PG_BYTEA, WR_PG_BYTEA_ARRAY},
        [WR_TIME] = {"timestamptz", WR_PG_TIMESTAMPTZ, WR_PG_TIMESTAMPTZ_ARRAY},
        [WR_UUID] = {"uuid", WR_PG_UUID, WR_PG_UUID_ARRAY},
        [WR_JSON] = {"jsonb", WR_PG_JSONB, WR_PG_JSONB_ARRAY},
    };
    return &facts[type];
}

void wr_wire_datum(wr_buffer *out, const wr_datum *datum) {
    switch (datum->type) {
    case WR_NULL:
        wr_wire_null(out);
        break;
    case WR_BOOLEAN:
        wr_wire_bytes(out, wr_span(datum->integer ? "\1" : "", 1));
        break;
    case WR_INTEGER:
        wr_wire_int8(out, datum->integer);
        break;
    case WR_REAL:
        wr_wire_float8(out, datum->real);
        break;
    case WR_TIME:
        wr_wire_int8(out,
                     datum->integer < INT64_MIN + YEAR_2000_US ? INT64_MIN : datum->integer - YEAR_2000_US);
        break;
    case WR_JSON:
        wr_wire_raw32(out, (uint32_t)datum->text.size + 1);
        wr_buffer_append(out, &(char){JSONB_VERSION}, 1);
        wr_buffer_append(out, datum->text.data, datum->text.size);
        break;
    default:
        wr_wire_bytes(out, datum->text);
    }
}

static uint16_t word_at(wr_text bytes, size_t place) {
    return (uint16_t)((uint8_t)bytes.data[2 * place] << 8 | (uint8_t)bytes.data[2 * place + 1]);
}

/* Its words are the count of digits, the first's power of 10000, the sign, the scale, and the digits. */
static double read_numeric(wr_text bytes) {
    enum { NEGATIVE = 0x4000, NOT_A_NUMBER = 0xC000, PLUS_INFINITY = 0xD000, MINUS_INFINITY = 0xF000 };
    enum { DIGITS_THAT_COUNT = 6 };
    uint16_t sign = word_at(bytes, 2);
    if (sign >= NOT_A_NUMBER)
        return sign == PLUS_INFINITY ? INFINITY : sign == MINUS_INFINITY ? -INFINITY : NAN;
    int count = word_at(bytes, 0) < DIGITS_THAT_COUNT ? word_at(bytes, 0) : DIGITS_THAT_COUNT;
    long double value = 0;
    for (int i = 0; i < count; i++) value = value * 10000 + word_at(bytes, 4 + (size_t)i);
    value *= powl(10000, (int16_t)word_at(bytes, 1) - count + 1);
    return (double)(sign == NEGATIVE ? -value : value);
}

bool wr_pg_datum(const PGresult *rows, int row, int column, wr_datum *out) {
    wr_text bytes = wr_pg_text(rows, row, column);
    int64_t bits = bytes.size <= sizeof bits ? wr_pg_integer(rows, row, column) : 0;
    float narrow;
    *out = wr_null();
    switch (bytes.data ? PQftype(rows, column) : WR_PG_VOID) {
    case WR_PG_VOID:
        break;
    case WR_PG_BOOL:
        *out = wr_boolean(bits);
        break;
    case WR_PG_INT2:
    case WR_PG_INT4:
    case WR_PG_INT8:
        *out = wr_integer(bits);
        break;
    case WR_PG_FLOAT4:
        memcpy(&narrow, &(int32_t){(int32_t)bits}, sizeof narrow);
        *out = wr_real(narrow);
        break;
    case WR_PG_FLOAT8:
        out->type = WR_REAL;
        memcpy(&out->real, &bits, sizeof bits);
        break;
    case WR_PG_NUMERIC:
        *out = wr_real(read_numeric(bytes));
        break;
    case WR_PG_TIMESTAMPTZ:
        *out = wr_time_us(bits > INT64_MAX - YEAR_2000_US ? INT64_MAX : bits + YEAR_2000_US);
        break;
    case WR_PG_NAME:
    case WR_PG_TEXT:
    case WR_PG_VARCHAR:
        *out = wr_string(bytes);
        break;
    case WR_PG_BYTEA:
        *out = wr_binary(bytes);
        break;
    case WR_PG_UUID:
        *out = wr_uuid(bytes.data);
        break;
    case WR_PG_JSONB:
        *out = wr_json(wr_span(bytes.data + 1, bytes.size - 1));
        break;
    default:
        return false;
    }
    return true;
}
