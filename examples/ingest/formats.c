#include "ingest/formats.h"

#include "common/program.h"

#include <ctype.h>
#include <jansson.h>
#include <strings.h>

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

static bool skip(wr_text *rest, uint64_t size) {
    if (size > rest->size) return false;
    *rest = wr_span(rest->data + size, rest->size - size);
    return true;
}

static bool take_varint(wr_text *rest, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *value |= (uint64_t)(rest->data[i] & 0x7f) << 7 * i;
        if (!(rest->data[i] & 0x80)) return skip(rest, i + 1);
    }
    return false;
}

static bool skip_field(wr_text *rest) {
    uint64_t tag, value;
    if (!take_varint(rest, &tag) || tag >> 3 == 0 || tag > UINT32_MAX) return false;
    switch (tag & 7) {
    case WIRE_VARINT:
        return take_varint(rest, &value);
    case WIRE_64_BITS:
        return skip(rest, 8);
    case WIRE_BYTES:
        return take_varint(rest, &value) && skip(rest, value);
    case WIRE_32_BITS:
        return skip(rest, 4);
    default:
        return false;
    }
}

/* The schema is the pipeline's, so only the outer fields can be told apart. */
static bool is_protobuf(wr_text body, wr_error *problem) {
    for (wr_text rest = body; rest.size;) {
        size_t at = body.size - rest.size;
        if (!skip_field(&rest)) return explain(problem, "the body is not Protobuf, at byte %zu", at);
    }
    return true;
}

/* A bad line becomes a dead letter alone, so it is no reason to refuse the others. */
static bool is_statsd(wr_text body, wr_error *problem) {
    return (memchr(body.data, '|', body.size) && !memchr(body.data, '\0', body.size)) ||
           explain(problem, "the body is not StatsD, whose lines look like name:1|c");
}

static bool is_json(wr_text body, wr_error *problem) {
    wr_text rest = without_byte_order_mark(body);
    do {
        json_error_t error;
        json_auto_t *value = json_loadb(
            rest.data, rest.size, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
        skip(&rest, error.position);
        if (!value)
            return explain(problem, "the body is not JSON, at byte %zu: %s", body.size - rest.size,
                           error.text);
        while (rest.size && isspace((unsigned char)*rest.data)) skip(&rest, 1);
    } while (rest.size);
    return true;
}

format_check find_format(const char *name) {
    if (strcasecmp(name, "protobuf") == 0) return is_protobuf;
    if (strcasecmp(name, "statsd") == 0 || strcasecmp(name, "dogstatsd") == 0) return is_statsd;
    return strcasecmp(name, "json") == 0 ? is_json : NULL;
}
