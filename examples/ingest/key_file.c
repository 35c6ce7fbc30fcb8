/* One key and its app id a line, as typed or as a spreadsheet saves them. */
#include "common/program.h"
#include "ingest/key_sources.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define SEPARATORS " \t,;\""

static const char *next_field(const char *field) {
    field += strcspn(field, SEPARATORS);
    return field + strspn(field, SEPARATORS);
}

static bool is_end(const char *field) {
    return !*field || *field == '#';
}

static wr_text field_at(const char *field) {
    return wr_span(field, strcspn(field, SEPARATORS));
}

/* What follows the name of the app's column, if the line is a heading; else NULL. */
static const char *after_app_column(const char *field) {
    static const char *const names[] = {"app_id", "app-id",         "app id",
                                        "appid",  "application_id", "application id"};
    for (; !is_end(field); field = next_field(field)) {
        for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
            size_t size = strlen(names[i]);
            if (strncasecmp(field, names[i], size) == 0 && strchr(SEPARATORS, field[size]))
                return next_field(field + size);
        }
    }
    return NULL;
}

/* Neither a heading such as `api_token,app_id`, nor app ids in the first column, may become keys that anyone
 * could guess. */
static bool read_line(key_table *table, const char *line, size_t number) {
    const char *key = line + strspn(line, SEPARATORS), *app = next_field(key);
    if (is_end(key)) return true;
    const char *after = table->count == 0 ? after_app_column(key) : NULL;
    if (after)
        return is_end(after) ||
               explain(&table->problem,
                       "line %zu: the columns must be the API key and then the app id, and no others",
                       number);
    key_table_add(table, field_at(key), is_end(next_field(app)) ? field_at(app) : wr_str(""), "line", number);
    return true;
}

static bool read_lines(key_table *table, char *text) {
    for (size_t number = 1; *text; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        if (!read_line(table, text, number)) return false;
        text = next;
    }
    key_table_finish(table, "line");
    return true;
}

bool read_key_file(key_table *table, const wr_config *config) {
    FILE *file = fopen(wr_config_get(config, "ingest.keys", 0), "re");
    if (!file) return explain(&table->problem, "%s", strerror(errno));
    char *text = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&text, &capacity, '\0', file);
    bool is_whole =
        feof(file) ||
        explain(&table->problem, "%s", size < 0 ? strerror(errno) : "it holds NUL bytes; save it as UTF-8");
    if (is_whole && size > 0)
        is_whole = read_lines(table, (char *)without_byte_order_mark(wr_str(text)).data);
    free(text);
    fclose(file);
    return is_whole;
}
