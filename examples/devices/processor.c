#include "devices/processor.h"

#include "devices/apps.h"
#include "devices/event.h"

#include <ctype.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MAX_DEVICE_BYTES = 256, MAX_TOKEN_BYTES = 2048, MAX_METADATA_BYTES = 65536 };
enum { MOST_AHEAD_MS = 3600 * 1000, EVENT_INDEX_BITS = 24 };
#define REMOVALS_KEPT_MS (INT64_C(30) * 24 * 3600 * 1000)

static const wr_column columns[] = {
    {"device_id", WR_TEXT, WR_KEY},
    {"token", WR_TEXT, WR_LATEST},
    {"registered_at", WR_TIME, WR_LATEST},
    {"metadata", WR_JSON, WR_LATEST},
};
enum { COLUMN_COUNT = sizeof columns / sizeof *columns };

/* An export has one token a line, so none may hold a line break. */
static wr_status read_name(wr_partition *out, wr_text *name, const json_t *field, const char *what,
                           size_t most_bytes) {
    *name = wr_span(json_string_value(field), json_string_length(field));
    bool is_fit = name->size > 0 && name->size <= most_bytes;
    for (size_t i = 0; is_fit && i < name->size; i++) is_fit = !iscntrl((unsigned char)name->data[i]);
    if (is_fit) return WR_OK;
    return wr_reject(out, "%s must be a string of 1 to %zu bytes without control characters", what,
                     most_bytes);
}

/* A time far ahead would win against every true one until then. */
static wr_status read_time(wr_partition *out, int64_t *time_ms, const json_t *field,
                           const wr_record *record) {
    *time_ms = record->timestamp_ms;
    if (field) {
        double number = json_number_value(field);
        if (number <= 0 || number >= 0x1p63)
            return wr_reject(out, "time_ms must be a number of milliseconds since 1970");
        *time_ms = (int64_t)number;
    }
    wr_status status = wr_set_time(out, *time_ms, WR_MILLISECONDS);
    if (status == WR_OK && record->timestamp_ms >= 0 && *time_ms - record->timestamp_ms > MOST_AHEAD_MS)
        return wr_reject(out, "time_ms is more than an hour ahead of the event's arrival");
    return status;
}

/* Events that state the same time are ranked by what they say, so that their order cannot matter. Those
 * that state none have only their order. */
static wr_status apply(wr_partition *out, const event *next, const wr_record *record, uint64_t place) {
    json_t *const *fields = next->fields;
    wr_text device, token;
    int64_t time_ms;
    if (read_name(out, &device, fields[DEVICE], "device", MAX_DEVICE_BYTES) != WR_OK ||
        read_time(out, &time_ms, fields[TIME_MS], record) != WR_OK)
        return WR_BAD_RECORD;
    if (fields[REMOVED] && !json_is_boolean(fields[REMOVED]))
        return wr_reject(out, "removed must be true or false");
    if (json_is_true(fields[REMOVED])) {
        wr_set_rank(out, fields[TIME_MS] ? UINT64_MAX : place);
        return wr_delete(out, 0, &wr_string(device), 1);
    }

    if (read_name(out, &token, fields[TOKEN], "token", MAX_TOKEN_BYTES) != WR_OK) return WR_BAD_RECORD;
    if (next->metadata.size > MAX_METADATA_BYTES)
        return wr_reject(out, "metadata is over the limit of %d bytes", MAX_METADATA_BYTES);
    uint64_t content =
        XXH3_64bits_withSeed(next->metadata.data, next->metadata.size, XXH3_64bits(token.data, token.size));
    wr_set_rank(out, fields[TIME_MS] ? content >> 1 : place);
    wr_datum row[COLUMN_COUNT] = {wr_string(device), wr_string(token), wr_time_us(time_ms * 1000),
                                  fields[METADATA] ? wr_json(next->metadata) : wr_null()};
    return wr_upsert(out, 0, row, COLUMN_COUNT);
}

static wr_status apply_events(wr_partition *out, const wr_record *record, void *) {
    wr_text rest = record->value;
    uint64_t place = (uint64_t)record->offset << EVENT_INDEX_BITS;
    for (event next; event_read(&next, &rest, out); place++) {
        wr_status status = next.status == WR_OK ? apply(out, &next, record, place) : next.status;
        event_clear(&next);
        if (status == WR_OK || status == WR_BAD_RECORD) status = wr_end_part(out, next.text);
        if (status != WR_OK) return status;
    }
    return WR_OK;
}

/* Jansson has parsed the metadata. Of what it takes, jsonb refuses only a number with too many decimals. */
static bool suits_jsonb(wr_text json) {
    enum { MOST_DIGITS = 4096, MOST_EXPONENT = 9999 };
    bool is_quoted = false, is_exponent = false;
    for (size_t i = 0, digits = 0, exponent = 0; i < json.size; i++) {
        char c = json.data[i];
        if (c == '\\') i++;
        if (c == '"') is_quoted = !is_quoted;
        if (is_quoted) continue;
        if (isdigit((unsigned char)c)) {
            if (is_exponent) exponent = exponent * 10 + (size_t)(c - '0');
            if (++digits > MOST_DIGITS || exponent > MOST_EXPONENT) return false;
        } else if (c != '-' && c != '+') {
            is_exponent = c == 'e' || c == 'E';
            digits = exponent = 0;
        }
    }
    return true;
}

wr_table device_table(const char *name) {
    return (wr_table){DEVICES_SCHEMA, name, columns, COLUMN_COUNT, REMOVALS_KEPT_MS, suits_jsonb};
}

wr_processor device_processor(const wr_table *table) {
    return (wr_processor){
        .version = WR_PROCESSOR_VERSION, .record = apply_events, .tables = table, .table_count = 1};
}
