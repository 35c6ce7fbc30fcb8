#include "produce/records.h"

#include <stdio.h>

static bool is_line_end(int byte) {
    return byte == '\n' || byte == '\r' || byte < 0;
}

static bool starts_with(input *in, const char *bytes) {
    size_t at = 0;
    while (bytes[at] && input_peek(in, at) == (unsigned char)bytes[at]) at++;
    return !bytes[at];
}

static size_t after_blanks(input *in, size_t at) {
    while (input_peek(in, at) == ' ' || input_peek(in, at) == '\t') at++;
    return at;
}

static int skip_space(records *from) {
    while (is_space(input_peek(&from->in, 0))) input_take(&from->in, 1);
    from->line = from->in.line;
    return input_peek(&from->in, 0);
}

/* Goes to the start of the next line that is not blank. Files get concatenated, so any may have a BOM. */
static bool find_line(records *from) {
    input *in = &from->in;
    for (;;) {
        from->line = in->line;
        if (starts_with(in, "\xEF\xBB\xBF")) input_take(in, 3);
        size_t at = after_blanks(in, 0);
        int byte = input_peek(in, at);
        if (byte < 0 || !is_line_end(byte)) return byte >= 0;
        input_take(in, at + 1);
    }
}

static bool take_line(input *in, wr_text *out) {
    size_t size = 0;
    while (!is_line_end(input_peek(in, size))) size++;
    *out = wr_span(input_take(in, size), size);
    return !in->problem;
}

/* A JSON string cannot hold a raw line end, so dropping each with its indentation changes no value. */
static wr_text join_lines(char *value, size_t size) {
    size_t kept = 0;
    bool indenting = false;
    for (size_t i = 0; i < size; i++) {
        indenting = value[i] == '\n' || value[i] == '\r' || (indenting && is_space(value[i]));
        if (!indenting) value[kept++] = value[i];
    }
    return wr_span(value, kept);
}

static bool take_value(records *from, wr_text *out) {
    json_error_t error;
    skip_space(from);
    size_t size = measure_value(&from->in, 0, &error);
    if (size == 0) {
        from->line += error.line > 0 ? error.line - 1 : 0;
        snprintf(from->json_problem, sizeof from->json_problem, "malformed JSON: %s", error.text);
        return input_fail(&from->in, from->json_problem);
    }
    *out = join_lines(input_take(&from->in, size), size);
    return true;
}

/* Tells `[{"a": 1}]` and `[1, 2]` from a log line such as `[2026-03-04] started` or `[17] started`. */
static bool opens_array(input *in, size_t at) {
    if (input_peek(in, at) != '[') return false;
    at = after_blanks(in, at + 1);
    int first = input_peek(in, at);
    if (is_line_end(first) || first == '{' || first == '[' || first == '"' || first == ']') return true;
    json_error_t error;
    size_t size = measure_value(in, at, &error);
    at = after_blanks(in, at + size);
    int next = input_peek(in, at);
    if (next == ']') next = input_peek(in, after_blanks(in, at + 1));
    return size > 0 && (next == ',' || is_line_end(next));
}

/* Whether an object starts here and goes on past its first line. A malformed line is just a line. */
static bool opens_pretty_object(input *in, size_t at) {
    if (input_peek(in, at) != '{') return false;
    if (is_line_end(input_peek(in, after_blanks(in, at + 1)))) return true;
    json_error_t error;
    size_t size = measure_value(in, at, &error);
    return memchr(in->data + at, '\n', size) != NULL;
}

static bool is_text(input *in) {
    if (starts_with(in, "\xFF\xFE") || starts_with(in, "\xFE\xFF"))
        return input_fail(in, "this is UTF-16; save it as UTF-8");
    if (starts_with(in, "\x1F\x8B")) return input_fail(in, "this is compressed; pipe it through zcat");
    return true;
}

/* Takes the mark before an element. False when the array ends there instead. */
static bool find_element(records *from) {
    bool first = from->layout != LAYOUT_ARRAY;
    int mark = skip_space(from);
    if (mark < 0) return input_fail(&from->in, "the input ends inside a JSON array");
    if (!first && mark != ',' && mark != ']')
        return input_fail(&from->in, "malformed JSON: expected ',' or ']'");
    input_take(&from->in, 1);
    if (mark != ']' && skip_space(from) == ']') mark = (unsigned char)*input_take(&from->in, 1);
    from->layout = mark == ']' ? LAYOUT_UNKNOWN : LAYOUT_ARRAY;
    return mark != ']';
}

bool next_record(records *from, wr_text *out) {
    input *in = &from->in;
    while (!in->problem) {
        if (from->layout != LAYOUT_ARRAY) {
            if (!find_line(from) || !is_text(in)) return false;
            if (from->layout == LAYOUT_LINES) return take_line(in, out);
            size_t at = after_blanks(in, 0);
            if (opens_pretty_object(in, at)) return take_value(from, out);
            if (!opens_array(in, at)) {
                int first = input_peek(in, at);
                bool remark = first == '#' || first == '/' || first == '`'; /* JSON may still follow */
                if (!remark) from->layout = LAYOUT_LINES;
                return take_line(in, out);
            }
        }
        if (find_element(from)) return take_value(from, out);
    }
    return false;
}
