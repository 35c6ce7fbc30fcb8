/* One key and its app id a line, as typed or as a spreadsheet saves them. */
#include "common/program.h"
#include "ingest/key_sources.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define SEPARATORS " \t,;\""

/* A heading such as `api_token,app_id` must not become a key that anyone could guess. */
static bool is_heading(const char *rest) {
    static const char *const names[] = {"app_id", "app-id", "app id", "appid"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *found = strcasestr(rest, names[i]);
        if (!found || (found > rest && !strchr(SEPARATORS, found[-1]))) continue;
        found += strlen(names[i]);
        if (!found[strspn(found, SEPARATORS)]) return true;
    }
    return false;
}

static wr_text take_field(const char **line) {
    wr_text field = wr_span(*line, strcspn(*line, SEPARATORS));
    *line += field.size + strspn(*line + field.size, SEPARATORS);
    return field;
}

static void read_line(key_table *table, const char *line, size_t number) {
    line += strspn(line, SEPARATORS);
    if (!*line || *line == '#') return;
    wr_text key = take_field(&line);
    if (table->count == 0 && is_heading(line)) return;
    wr_text app = take_field(&line);
    bool ends = !*line || *line == '#';
    key_table_add(table, key, ends ? app : wr_str(""), "line", number);
}

static void read_lines(key_table *table, char *text) {
    for (size_t number = 1; *text; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        read_line(table, text, number);
        text = next;
    }
    key_table_finish(table, "line");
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
    if (is_whole && size > 0) read_lines(table, (char *)without_byte_order_mark(wr_str(text)).data);
    free(text);
    fclose(file);
    return is_whole;
}
