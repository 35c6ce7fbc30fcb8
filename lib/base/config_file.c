/* Reads `name = value` lines. A line that does not parse may hold a secret, so no message quotes one. */
#include "base/config.h"
#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_FILE_BYTES = 1024 * 1024 };

static char *trim(char *text) {
    while (isspace((unsigned char)*text)) text++;
    size_t size = strlen(text);
    while (size > 0 && isspace((unsigned char)text[size - 1])) text[--size] = '\0';
    return text;
}

/* Takes off quotes and a trailing comment. NULL when the quotes do not enclose the whole value. */
static char *bare_value(char *after_equals) {
    char *value = after_equals + strspn(after_equals, " \t");
    if (*value != '"' && *value != '\'') {
        for (char *at = after_equals; *at; at++) {
            if (isblank((unsigned char)at[0]) && at[1] == '#') at[1] = '\0';
        }
        return trim(value);
    }
    char *closing = strchr(value + 1, *value);
    if (!closing) return NULL;
    const char *rest = trim(closing + 1);
    *closing = '\0';
    return !*rest || *rest == '#' ? value + 1 : NULL;
}

/* Text copied from a web page brings no-break spaces. Quotes keep them. */
static void plain_spaces(char *line) {
    char *to = line;
    const char *from = line;
    while (*from && *from != '"' && *from != '\'') {
        bool no_break = from[0] == '\xC2' && from[1] == '\xA0';
        *to++ = no_break ? ' ' : *from;
        from += no_break ? 2 : 1;
    }
    memmove(to, from, strlen(from) + 1);
}

static wr_status set_line(wr_config *config, char *line, wr_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF"; /* of any line, since files get concatenated */
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0) line += strlen(byte_order_mark);
    plain_spaces(line);
    line = trim(line);
    if (!*line || *line == '#' || *line == ';') return WR_OK;
    char *equals = strchr(line, '=');
    if (!equals) return wr_fail(error, WR_MISUSE, "expected 'name = value'");
    *equals = '\0';
    const char *value = bare_value(equals + 1);
    if (!value) return wr_fail(error, WR_MISUSE, "a value that starts with a quote must end with it");
    return wr_config_set(config, trim(line), value, error);
}

static wr_status set_lines(wr_config *config, char *text, const char *path, wr_error *error) {
    for (size_t number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        wr_error cause;
        wr_status status = set_line(config, line, &cause);
        if (status != WR_OK) return wr_fail(error, status, "%s:%zu: %s", path, number, cause.message);
    }
    return WR_OK;
}

static wr_status read_text(char *text, const char *path, wr_error *error) {
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    int failure = !file || ferror(file) ? errno : 0;
    if (file) fclose(file);
    if (failure) return wr_fail(error, WR_MISUSE, "cannot read %s: %s", path, strerror(failure));
    if (size > MAX_FILE_BYTES)
        return wr_fail(error, WR_MISUSE, "%s: a settings file has at most 1 MiB", path);
    if (memchr(text, '\0', size))
        return wr_fail(error, WR_MISUSE, "%s is UTF-16 or not text; save it as UTF-8", path);
    return WR_OK;
}

wr_status wr_config_load(wr_config *config, const char *path, wr_error *error) {
    char *text = calloc(1, MAX_FILE_BYTES + 1);
    if (!text) return wr_fail_no_memory(error);
    wr_status status = read_text(text, path, error);
    if (status == WR_OK) {
        status = set_lines(config, text, path, error);
        wr_config_end_layer(config);
    }
    free(text);
    return status;
}
