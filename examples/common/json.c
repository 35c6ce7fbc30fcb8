#include "common/json.h"

#include <sys/param.h>

enum { ONE_VALUE = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL };

typedef struct cursor {
    input *in;
    size_t at;
} cursor;

static size_t lend_bytes(void *out, size_t room, void *user) {
    cursor *from = user;
    if (!input_need(from->in, from->at + 1)) return 0;
    size_t size = MIN(room, from->in->size - from->at);
    memcpy(out, from->in->data + from->at, size);
    from->at += size;
    return size;
}

json_t *peek_value(input *in, size_t at, size_t flags, json_error_t *error) {
    return json_load_callback(lend_bytes, &(cursor){in, at}, ONE_VALUE | flags, error);
}

size_t measure_value(input *in, size_t at, json_error_t *error) {
    json_t *value = peek_value(in, at, JSON_ALLOW_NUL, error);
    size_t size = value ? (size_t)error->position : 0;
    json_decref(value);
    return size;
}

static void drop(wr_text *text, size_t size) {
    *text = wr_span(text->data + size, text->size - size);
}

static void drop_space(wr_text *text) {
    while (text->size > 0 && is_space(*text->data)) drop(text, 1);
}

/* Takes `mark` and the value after it, whose bytes become `spelling`. NULL when either is missing. */
static json_t *take_after(char mark, wr_text *rest, wr_text *spelling) {
    drop_space(rest);
    if (rest->size == 0 || *rest->data != mark) return NULL;
    drop(rest, 1);
    drop_space(rest);
    json_error_t error;
    json_t *value = json_loadb(rest->data, rest->size, ONE_VALUE | JSON_ALLOW_NUL, &error);
    *spelling = wr_span(rest->data, value ? (size_t)error.position : 0);
    drop(rest, spelling->size);
    return value;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the path has dots */
json_t *find_field(wr_text object, const char *path) {
    json_t *found = NULL;
    for (char mark = '{'; !found; mark = ',') {
        wr_text spelling;
        json_auto_t *name = take_after(mark, &object, &spelling);
        json_auto_t *value = json_is_string(name) ? take_after(':', &object, &spelling) : NULL;
        if (!value) break;
        size_t size = json_string_length(name);
        if (size > strlen(path) || memcmp(path, json_string_value(name), size) != 0) continue;
        if (path[size] == '.') found = find_field(spelling, path + size + 1);
        if (path[size] != '\0') continue;
        if (json_is_string(value)) found = json_incref(value);
        if (json_is_number(value) || json_is_boolean(value))
            found = json_stringn(spelling.data, spelling.size);
    }
    return found;
}
