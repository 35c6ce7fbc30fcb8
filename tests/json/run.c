#include "json/run.h"

#include <stdio.h>
#include <stdlib.h>

#define APPEND(array, ...) snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)
#define TEXT(text) (int)(text).size, (text).size ? (text).data : ""

typedef struct listing {
    run *run;
    char lines[64][256];
    size_t count;
} listing;

static void note_warning(void *user, wr_log_level level, const char *message) {
    run *self = user;
    if (level == WR_LOG_WARNING && strstr(message, "never appears")) APPEND(self->warnings, "%s\n", message);
}

void run_start(run *self, const char *settings) {
    *self = (run){0};
    wr_config *config = config_of(settings);
    wr_config_set_log(config, note_warning, self);
    assert_ok(wr_config_set(config, "max_initial_rejects", "0", NULL));
    wr_error error;
    if (wr_json_processor_create(&self->processor, config, &error) != WR_OK ||
        wr_driver_create(&self->driver, config, &self->processor, 1, NOW_MS, &error) != WR_OK)
        fail_msg("%s", error.message);
    wr_config_destroy(config);
    assert_ok(wr_driver_assign(self->driver, 0));
}

void run_feed(run *self, wr_text value) {
    /* A copy of the exact size, so that a sanitizer sees any read past the end. */
    char *copy = value.size ? malloc(value.size) : NULL;
    if (copy) memcpy(copy, value.data, value.size);
    wr_record record = {.key = wr_str("k"), .value = wr_span(copy, value.size), .timestamp_ms = NOW_MS};
    assert_ok(wr_driver_feed(self->driver, 0, &record));
    free(copy);
}

static void list_row(void *user, const wr_row *row) {
    listing *list = user;
    list->run->window_start_ms = row->window_start_ms;
    if (list->count == COUNT_OF(list->lines)) return;
    size_t at = list->count++;
    APPEND(list->lines[at], "%.*s/%.*s{", TEXT(row->key), TEXT(row->name));
    for (size_t i = 0; i < row->tag_count; i++)
        APPEND(list->lines[at], "%s%.*s=%.*s", i ? "," : "", TEXT(row->tags[i].name),
               TEXT(row->tags[i].value));
    double total = row->kind == WR_DISTINCT ? (double)wr_sketch_distinct_count(row->sketch) : row->sum;
    APPEND(list->lines[at], "} %lld %g", (long long)row->count, total);
}

static int compare_lines(const void *a, const void *b) {
    return strcmp(a, b);
}

static void list_dead_letter(void *user, int32_t partition, const wr_dead_letter *letter) {
    (void)partition;
    run *self = user;
    self->dead_letters++;
    APPEND(self->payloads, "%.*s|", TEXT(letter->payload));
    APPEND(self->reasons, "%.*s\n", TEXT(letter->reason));
}

void run_store(run *self) {
    assert_ok(wr_driver_spill(self->driver));
    listing list = {.run = self};
    wr_driver_rows(self->driver, list_row, &list);
    qsort(list.lines, list.count, sizeof *list.lines, compare_lines);
    for (size_t i = 0; i < list.count; i++) APPEND(self->rows, "%s\n", list.lines[i]);
    wr_driver_dead_letters(self->driver, list_dead_letter, self);
}

void run_end(run *self) {
    wr_driver_destroy(self->driver);
    wr_json_processor_destroy(&self->processor);
}

run run_record(const char *settings, const char *value) {
    run self;
    run_start(&self, settings);
    run_feed(&self, wr_str(value));
    run_store(&self);
    run_end(&self);
    return self;
}
