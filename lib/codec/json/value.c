#include "codec/json/value.h"

#include "codec/split.h"

#include <math.h>

enum { SHOWN_BYTES = 80, BILLION = 1000000000 };

wr_json_value wr_json_unquote(const wr_json_value *string) {
    const char *at = string->string.data, *end = at + string->string.size;
    while (at < end && *at == ' ') at++;
    while (at < end && end[-1] == ' ') end--;
    wr_json_value number = {.type = WR_JSON_NULL};
    if (at == end || (end - at == 1 && *at == '-')) return number;
    if (end - at > 1 && at[0] == '+' && at[1] != '-') at++;
    return wr_json_read_number(wr_between(at, end), &number) ? number : *string;
}

static wr_text spell_whole(uint64_t magnitude, bool negative, wr_json_room *room) {
    char *end = room->bytes + sizeof room->bytes, *at = end;
    do {
        *--at = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    if (negative) *--at = '-';
    return wr_between(at, end);
}

wr_text wr_json_spell(const wr_json_value *value, wr_json_room *room) {
    switch (value->type) {
    case WR_JSON_STRING:
        return value->string;
    case WR_JSON_INTEGER: {
        uint64_t bits = (uint64_t)value->integer;
        return spell_whole(value->integer < 0 ? -bits : bits, value->integer < 0, room);
    }
    case WR_JSON_UNSIGNED:
        return spell_whole(value->unsigned_integer, false, room);
    case WR_JSON_REAL:
        if (fabs(value->real) < 0x1p64 && value->real == trunc(value->real))
            return spell_whole((uint64_t)fabs(value->real), value->real < 0, room);
        return wr_json_spell_real(value->real, room->bytes);
    case WR_JSON_BOOLEAN:
        return wr_str(value->boolean ? "true" : "false");
    case WR_JSON_ARRAY:
        return wr_str("an array");
    case WR_JSON_OBJECT:
        return wr_str("an object");
    default:
        return wr_str(value->type == WR_JSON_NULL ? "null" : "missing");
    }
}

wr_status wr_json_reject(wr_partition *out, wr_text field, const wr_json_value *value,
                         const char *complaint) {
    wr_json_room room;
    wr_text shown = wr_json_spell(value, &room);
    size_t size = shown.size < SHOWN_BYTES ? shown.size : SHOWN_BYTES;
    while (size < shown.size && (shown.data[size] & 0xC0) == 0x80) size--; /* whole characters */
    const char *quote = value->type == WR_JSON_STRING ? "\"" : "";
    return wr_reject(out, "the field \"%.*s\" is %s%.*s%s%s: %s", (int)field.size, field.data, quote,
                     (int)size, shown.data, size < shown.size ? "..." : "", quote, complaint);
}

static wr_status set_moment(wr_partition *out, wr_moment moment) {
    if (moment.seconds < 0 || moment.seconds >= INT64_MAX / BILLION)
        return wr_set_time(out, moment.seconds, WR_SECONDS);
    return wr_set_time(out, moment.seconds * BILLION + moment.nanoseconds, WR_NANOSECONDS);
}

/* From 1973 to 2200, no number is a time in two units: each bound lies in the gap between two. */
static wr_time_unit unit_of(int64_t time) {
    if (time < 30000000000) return WR_SECONDS;
    if (time < 30000000000000) return WR_MILLISECONDS;
    return time < 30000000000000000 ? WR_MICROSECONDS : WR_NANOSECONDS;
}

/* A double holds today's time to about a microsecond. Rounding to that never reaches the next unit. */
static wr_status set_fractional_epoch(wr_partition *out, int64_t whole, double fraction) {
    wr_time_unit unit = unit_of(whole);
    if (unit > WR_MILLISECONDS || whole <= 0) return wr_set_time(out, whole, unit);
    int64_t scale = unit == WR_SECONDS ? 1000000 : 1000;
    int64_t part = llround(fraction * (double)scale);
    return wr_set_time(out, whole * scale + (part < scale ? part : scale - 1), WR_MICROSECONDS);
}

/* The digits before the point, where they are known: "59.999999999" may have become the double 60. */
static int64_t whole_part(const wr_json_value *written, double real) {
    int64_t whole = (int64_t)real;
    const char *point =
        written->type == WR_JSON_STRING ? memchr(written->string.data, '.', written->string.size) : NULL;
    wr_json_value digits;
    if (point && wr_json_read_number(wr_between(written->string.data, point), &digits) &&
        digits.type == WR_JSON_INTEGER && digits.integer == whole - 1)
        return digits.integer;
    return whole;
}

wr_status wr_json_set_time(wr_partition *out, wr_text field, const wr_json_value *value,
                           const wr_date_pattern *pattern, locale_t locale) {
    bool is_string = value->type == WR_JSON_STRING;
    wr_moment moment;
    wr_json_room room;
    if (pattern && (is_string || wr_json_is_number(value)) &&
        wr_date_pattern_read(pattern, locale, wr_json_spell(value, &room), &moment))
        return set_moment(out, moment);
    if (is_string && wr_date_read(value->string, &moment)) return set_moment(out, moment);

    wr_json_value number = is_string ? wr_json_unquote(value) : *value;
    if (number.type == WR_JSON_INTEGER) return wr_set_time(out, number.integer, unit_of(number.integer));
    if (number.type == WR_JSON_REAL && fabs(number.real) < 0x1p63) {
        int64_t whole = whole_part(value, number.real);
        return set_fractional_epoch(out, whole, number.real - (double)whole);
    }

    const char *complaint =
        "not a date or an epoch time; give its spelling with --time-format (json.time_format)";
    if (wr_json_is_absent(&number))
        complaint = "an event needs its --time field (json.time)";
    else if (wr_json_is_number(&number))
        complaint = "too large for a time in seconds, milliseconds, microseconds or nanoseconds";
    else if (pattern)
        complaint = "not a date that matches --time-format (json.time_format)";
    else if (is_string && wr_date_is_ambiguous(value->string))
        complaint = "the order of day and month is ambiguous; give it with --time-format (json.time_format), "
                    "such as %d/%m/%Y or %m/%d/%Y";
    return wr_json_reject(out, field, value, complaint);
}
