#include "devices/event.h"

#include "common/program.h"

enum { ONE_VALUE = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL };

static const char *const field_names[EVENT_FIELDS] = {"device", "token", "time_ms", "metadata", "removed"};

typedef struct reader {
    const char *at, *end;
    wr_partition *out;
    bool is_malformed;
} reader;

static void skip_any(reader *in, const char *characters) {
    while (in->at < in->end && *in->at && strchr(characters, *in->at)) in->at++;
}

static bool take(reader *in, char mark) {
    skip_any(in, " \t\r\n");
    if (in->at == in->end || *in->at != mark) return false;
    in->at++;
    return true;
}

static wr_status malformed(reader *in, const char *cause) {
    in->is_malformed = true;
    return wr_reject(in->out, "malformed JSON: %s", cause);
}

static wr_status take_value(reader *in, json_t **value) {
    json_error_t error;
    *value = json_loadb(in->at, (size_t)(in->end - in->at), ONE_VALUE, &error);
    in->at += error.position;
    if (*value) return WR_OK;
    bool lacks_memory = !error.text[0] || json_error_code(&error) == json_error_out_of_memory;
    return lacks_memory ? WR_NO_MEMORY : malformed(in, error.text);
}

/* An unknown field is refused, since a misspelt time or removal would otherwise do harm unseen. */
static wr_status take_field(reader *in, event *next, const json_t *name) {
    if (!json_is_string(name) || !take(in, ':')) return malformed(in, "expected a field's name and a colon");
    event_field field = 0;
    while (field < EVENT_FIELDS && strcmp(field_names[field], json_string_value(name)) != 0) field++;

    skip_any(in, " \t\r\n");
    const char *start = in->at;
    json_t *value;
    wr_status status = take_value(in, &value);
    if (status != WR_OK) return status;
    if (field == EVENT_FIELDS) {
        json_decref(value);
        next->status =
            wr_reject(in->out, "unknown field '%.40s': expected device, token, time_ms, metadata or removed",
                      json_string_value(name));
        return WR_OK;
    }
    json_decref(next->fields[field]);
    next->fields[field] = json_is_null(value) ? NULL : value;
    if (field == METADATA) next->metadata = wr_span(start, (size_t)(in->at - start));
    return WR_OK;
}

static wr_status take_object(reader *in, event *next) {
    if (!take(in, '{')) return malformed(in, "an event must be an object");
    if (take(in, '}')) return WR_OK;
    do {
        json_t *name;
        wr_status status = take_value(in, &name);
        if (status == WR_OK) status = take_field(in, next, name);
        json_decref(name);
        if (status != WR_OK) return status;
    } while (take(in, ','));
    return take(in, '}') ? WR_OK : malformed(in, "expected a comma or a closing brace");
}

/* NULL unless the object closes before a later line starts another. The limit on depth keeps unclosed lines
 * from each scanning all that follows. */
static const char *end_of_object(const char *at, const char *end) {
    enum { DEEPEST_LINE_BREAK = 64 };
    bool is_quoted = false, is_escaped = false, spans_lines = false, awaits_value = true;
    for (size_t depth = 0; at < end; at++) {
        if (*at == '\n' && (is_quoted || depth > DEEPEST_LINE_BREAK)) return NULL;
        spans_lines |= *at == '\n';
        if (*at == '"' && !is_escaped) is_quoted = !is_quoted;
        is_escaped = *at == '\\' && !is_escaped;
        if (is_quoted || (unsigned char)*at <= ' ') continue;
        if (*at == '{' && spans_lines && !awaits_value) return NULL;
        awaits_value = *at == ':' || *at == ',' || *at == '[';
        depth += *at == '{';
        if (*at == '}' && --depth == 0) return at + 1;
    }
    return NULL;
}

/* NULL unless it is JSON, and its array goes on or ends behind it. */
static const char *end_of_scalar(const char *at, const char *end) {
    json_error_t error;
    json_t *scalar = json_loadb(at, (size_t)(end - at), ONE_VALUE, &error);
    if (!scalar) return NULL;
    json_decref(scalar);
    reader behind = {.at = at + error.position, .end = end};
    return take(&behind, ',') || take(&behind, ']') ? at + error.position : NULL;
}

/* Half an emoji in one event must not cost the rest of an array. A line that was cut short shows only on the
 * next, which may be sound. */
static const char *place_to_go_on_from(const reader *in, const char *start) {
    const char *closed = *start == '{' ? end_of_object(start, in->end) : end_of_scalar(start, in->end);
    if (closed) return closed;
    const char *newline = memrchr(start, '\n', (size_t)(in->at - start));
    if (!newline) newline = memchr(in->at, '\n', (size_t)(in->end - in->at));
    return newline ? newline + 1 : in->end;
}

bool event_read(event *next, wr_text *rest, wr_partition *out) {
    if (rest->size == 0) return false;
    *rest = without_byte_order_mark(*rest);
    reader in = {rest->data, rest->data + rest->size, out, false};
    skip_any(&in, " \t\r\n[],");
    if (in.at == in.end) return false;

    const char *start = in.at;
    *next = (event){0};
    wr_status status = take_object(&in, next);
    if (status != WR_OK) next->status = status;
    if (in.is_malformed) in.at = place_to_go_on_from(&in, start);
    next->text = wr_span(start, (size_t)(in.at - start));
    *rest = wr_span(in.at, (size_t)(in.end - in.at));
    return true;
}

void event_clear(event *self) {
    for (event_field field = 0; field < EVENT_FIELDS; field++) json_decref(self->fields[field]);
}
