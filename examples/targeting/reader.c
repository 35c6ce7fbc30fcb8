#include "targeting/reader.h"

#include "common/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

void refuse(place where, const char *format, ...) {
    char message[1024];
    FORMAT_ARGUMENTS(message, format);
    die(EXIT_FAILURE, "%s:%" PRIu64 ":%" PRIu64 ": %s; nothing was changed", where.file, where.line,
        where.column, message);
}

static const char *take(json_reader *from, size_t size) {
    const char *taken = input_take(&from->in, size), *end = taken + size;
    const char *newline = memrchr(taken, '\n', size);
    if (newline) from->column = 1;
    for (const char *at = newline ? newline + 1 : taken; at < end; at++) from->column += (*at & 0xC0) != 0x80;
    return taken;
}

place reader_place(json_reader *from) {
    while (is_space(input_peek(&from->in, 0))) take(from, 1);
    place here = {from->file, from->in.line, from->column};
    if (from->in.problem) refuse(here, "%s", from->in.problem);
    return here;
}

static bool take_mark(json_reader *from, char mark) {
    reader_place(from);
    return input_peek(&from->in, 0) == mark && take(from, 1);
}

[[noreturn]] static void expected(json_reader *from, const char *what) {
    place here = reader_place(from);
    refuse(here, "expected %s%s", what, input_peek(&from->in, 0) < 0 ? ", but the file ends" : "");
}

json_reader reader_open(const char *path) {
    static const sig_atomic_t never = 0;
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) die(EXIT_FAILURE, "cannot open %s: %s; nothing was changed", path, strerror(errno));
    json_reader from = {.in = input_open(fd, &never), .file = piped ? "standard input" : path, .column = 1};
    if (input_need(&from.in, 3))
        input_take(&from.in, 3 - without_byte_order_mark(wr_span(from.in.data, 3)).size);
    if (input_peek(&from.in, 0) >= 0xFE) refuse(reader_place(&from), "this is UTF-16; save it as UTF-8");
    return from;
}

void reader_close(json_reader *from) {
    reader_place(from);
    if (input_peek(&from->in, 0) >= 0) expected(from, "the end of the file");
    close(from->in.fd);
    input_close(&from->in);
}

void reader_enter(json_reader *from, char bracket, const char *what) {
    if (!take_mark(from, bracket)) expected(from, what);
    from->just_entered = true;
}

static bool next_before(json_reader *from, char closing) {
    bool first = from->just_entered;
    from->just_entered = false;
    if (take_mark(from, closing)) return false;
    if (!first && !take_mark(from, ',')) expected(from, closing == ']' ? "',' or ']'" : "',' or '}'");
    return true;
}

bool reader_next_element(json_reader *from) {
    return next_before(from, ']');
}

int known_name(place where, const char *name, const char *const *names) {
    for (int i = 0; names[i]; i++) {
        if (strcmp(name, names[i]) == 0) return i;
    }
    char list[256] = "";
    for (size_t size = 0; *names; names++)
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s", size ? ", " : "", *names);
    refuse(where, "the field \"%s\" is none of %s", name, list);
}

int reader_next_member(json_reader *from, const char *const *names, unsigned *seen) {
    if (!next_before(from, '}')) return -1;
    place where = reader_place(from);
    if (input_peek(&from->in, 0) != '"') expected(from, "a field's name in double quotes");
    json_auto_t *name = reader_value(from, NULL);
    int index = known_name(where, json_string_value(name), names);
    if (*seen & 1U << index) refuse(where, "the field \"%s\" is given twice", names[index]);
    *seen |= 1U << index;
    if (!take_mark(from, ':')) expected(from, "':'");
    return index;
}

json_t *reader_value(json_reader *from, wr_text *spelling) {
    place where = reader_place(from);
    json_error_t error;
    json_t *value = peek_value(&from->in, 0, JSON_REJECT_DUPLICATES, &error);
    if (from->in.problem) refuse(where, "%s", from->in.problem);
    if (!value) {
        take(from, (size_t)MAX(error.position - 1, 0));
        bool has_nul = json_error_code(&error) == json_error_null_character;
        refuse(reader_place(from), "%s", has_nul ? "Postgres cannot store \\u0000" : error.text);
    }
    const char *taken = take(from, (size_t)error.position);
    if (spelling) *spelling = wr_span(taken, (size_t)error.position);
    return value;
}
