#include "postgres/wire.h"

void wr_wire_numeric(wr_buffer *out, wr_int128 value) {
    enum { BASE = 10000, DIGITS = 10, NEGATIVE = 0x4000 };
    uint16_t digits[DIGITS];
    wr_int128 rest = value;
    for (int place = DIGITS - 1; place >= 0; place--, rest /= BASE)
        digits[place] = (uint16_t)(value < 0 ? -(rest % BASE) : rest % BASE);

    size_t field = wr_wire_open(out);
    wr_wire_raw16(out, DIGITS);
    wr_wire_raw16(out, DIGITS - 1); /* the first digit's power of BASE */
    wr_wire_raw16(out, value < 0 ? NEGATIVE : 0);
    wr_wire_raw16(out, 0); /* decimal places */
    for (int place = 0; place < DIGITS; place++) wr_wire_raw16(out, digits[place]);
    wr_wire_close(out, field);
}

void wr_wire_timestamp(wr_buffer *out, int64_t unix_ms) {
    const int64_t year_2000_ms = 946684800000, year_10000_ms = 253402300800000;
    if (unix_ms < 0 || unix_ms >= year_10000_ms)
        wr_wire_null(out);
    else
        wr_wire_int8(out, (unix_ms - year_2000_ms) * 1000);
}

size_t wr_wire_open(wr_buffer *out) {
    wr_wire_raw32(out, 0);
    return out->size;
}

void wr_wire_close(wr_buffer *out, size_t opened) {
    if (out->failed) return;
    uint32_t length = htobe32((uint32_t)(out->size - opened));
    memcpy(out->data + opened - sizeof length, &length, sizeof length);
}

void wr_wire_array(wr_buffer *out, wr_pg_type element, size_t count) {
    wr_wire_raw32(out, 1); /* dimensions */
    wr_wire_raw32(out, 0); /* has nulls */
    wr_wire_raw32(out, element);
    wr_wire_raw32(out, (uint32_t)count);
    wr_wire_raw32(out, 1); /* the first index */
}

size_t wr_wire_open_record(wr_buffer *out, size_t members) {
    size_t opened = wr_wire_open(out);
    wr_wire_raw32(out, (uint32_t)members);
    return opened;
}

void wr_wire_member(wr_buffer *out, wr_pg_type type, wr_text bytes) {
    wr_wire_raw32(out, type);
    wr_wire_bytes(out, bytes);
}

void wr_wire_int8_member(wr_buffer *out, int64_t value) {
    wr_wire_raw32(out, WR_PG_INT8);
    wr_wire_int8(out, value);
}
