#include "sidekiq/arguments.h"

#include <jansson.h>

/* Ruby's parser stops at 100 levels, of which an ActiveJob's wrapping takes three, and a hash's mark one. */
enum { MAX_ARGUMENT_DEPTH = 96 };

static bool fits_depth(json_t *value, int levels) { /* NOLINT(misc-no-recursion): `levels` bounds it */
    if (!json_is_array(value) && !json_is_object(value)) return true;
    if (levels == 0) return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fits_depth(json_array_get(value, i), levels - 1)) return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!fits_depth(json_object_iter_value(at), levels - 1)) return false;
    return true;
}

wr_status check_arguments(wr_partition *out, const char *json) {
    json_error_t problem;
    json_t *parsed = json_loads(json, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
    if (!parsed)
        return wr_reject(out, "args_json is not JSON, at byte %d: %s", problem.position, problem.text);
    bool is_array = json_is_array(parsed), fits = fits_depth(parsed, MAX_ARGUMENT_DEPTH);
    json_decref(parsed);
    if (!is_array) return wr_reject(out, "args_json must be a JSON array");
    return fits ? WR_OK : wr_reject(out, "args_json is nested over %d deep", MAX_ARGUMENT_DEPTH);
}

static const char *after_string(const char *quote) {
    const char *at = quote + 1;
    while (*at != '"') at += *at == '\\' ? 2 : 1;
    return at + 1;
}

static bool is_key(const char *string, const char *name) {
    const char *end = after_string(string);
    return strncmp(string + 1, name, strlen(name)) == 0 && end[strspn(end, " \t\r\n")] == ':';
}

/* Copies the array or object that starts at `start`, and returns its end. An object with a key of ActiveJob's
 * own, such as a GlobalID, has its mark; the inside of a custom serializer's is that serializer's affair. */
static const char *copy_marked(bytes *to, const char *start) { /* NOLINT(misc-no-recursion): it is checked */
    bool has_keys = false, is_marked = false, is_custom = false;
    size_t size_before = to->size;
    const char *copied = start, *at = start + 1;
    while (at += strcspn(at, "\"[]{}"), *at != ']' && *at != '}') {
        if (*at == '"') {
            has_keys = true;
            is_marked |= is_key(at, "_aj_");
            is_custom |= is_key(at, "_aj_serialized\"");
            at = after_string(at);
        } else {
            append(to, wr_span(copied, at - copied));
            copied = at = copy_marked(to, at);
        }
    }
    if (is_custom) {
        to->size = size_before;
        copied = start;
    }
    append(to, wr_span(copied, at - copied));
    if (*at == '}' && !is_marked)
        append(to, wr_str(has_keys ? ",\"_aj_symbol_keys\":[]" : "\"_aj_symbol_keys\":[]"));
    append(to, wr_span(at, 1));
    return at + 1;
}

void append_active_job_arguments(bytes *to, const char *json) {
    copy_marked(to, strchr(json, '['));
}
