/* Reads `name = value` lines. A line that does not parse may hold a secret, so no message quotes one. */
#include "base/config.h"
#include "base/error.h"
#include "base/text_file.h"

#include <ctype.h>
#include <stdlib.h>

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
    /* Any line may have one, since files get concatenated. */
    if (strncmp(line, WR_BYTE_ORDER_MARK, strlen(WR_BYTE_ORDER_MARK)) == 0)
        line += strlen(WR_BYTE_ORDER_MARK);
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
    for (size_t number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        wr_error cause;
        wr_status status = set_line(config, line, &cause);
        if (status != WR_OK) return wr_fail(error, status, "%s:%zu: %s", path, number, cause.message);
    }
    return WR_OK;
}

wr_status wr_config_load(wr_config *config, const char *path, wr_error *error) {
    char *text;
    WR_TRY(wr_text_file_read(&text, path, path, error));
    wr_status status = set_lines(config, text, path, error);
    wr_config_end_layer(config);
    free(text);
    return status;
}
