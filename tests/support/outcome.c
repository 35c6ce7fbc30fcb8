#include "support/outcome.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void describe_value(FILE *text, const wr_row *row) {
    int64_t whole = (int64_t)row->whole_low;
    if (row->kind == WR_GAUGE)
        fprintf(text, "last=%.15g", row->last);
    else if (row->kind == WR_DISTINCT)
        fprintf(text, "distinct=%" PRId64, wr_sketch_distinct_count(row->sketch));
    else if ((double)whole == row->sum)
        fprintf(text, "sum=%" PRId64, whole);
    else
        fprintf(text, "sum=%.15g", row->sum);
}

static void keep_row(void *user, const wr_row *row) {
    static const char *const kinds[] = {"counter", "gauge", "histogram", "distinct"};
    outcome *result = user;
    assert_true(result->row_count < MAX_KEPT);
    FILE *text = fmemopen(result->rows[result->row_count++], KEPT_BYTES - 1, "w");
    assert_non_null(text);
    fprintf(text, "%s %.*s", kinds[row->kind], (int)row->name.size, row->name.data);
    for (size_t i = 0; i < row->tag_count; i++)
        fprintf(text, "%c%.*s=%.*s", i ? ',' : ' ', (int)row->tags[i].name.size, row->tags[i].name.data,
                (int)row->tags[i].value.size, row->tags[i].value.data);
    if (row->window_start_ms != START_MS)
        fprintf(text, " %+" PRId64, (row->window_start_ms - START_MS) / 1000);
    fprintf(text, " count=%" PRId64 " ", row->count);
    describe_value(text, row);
    fclose(text);
}

static void keep_letter(void *user, int32_t partition, const wr_dead_letter *letter) {
    (void)partition;
    outcome *result = user;
    assert_true(result->letter_count < MAX_KEPT);
    size_t index = result->letter_count++;
    snprintf(result->letters[index].reason, KEPT_BYTES, "%.*s", (int)letter->reason.size,
             letter->reason.data);
    result->letters[index].payload_size = letter->payload.size;
    memcpy(result->letters[index].payload, letter->payload.data,
           letter->payload.size < KEPT_BYTES ? letter->payload.size : KEPT_BYTES - 1);
}

static int compare_rows(const void *a, const void *b) {
    return strcmp(a, b);
}

void sort_rows(outcome *result) {
    qsort(result->rows, result->row_count, KEPT_BYTES, compare_rows);
}

const outcome *outcome_of(wr_driver *driver) {
    static outcome result;
    memset(&result, 0, sizeof result);
    wr_driver_rows(driver, keep_row, &result);
    sort_rows(&result);
    wr_driver_dead_letters(driver, keep_letter, &result);
    wr_stats stats;
    wr_driver_stats(driver, &stats);
    result.ignored = stats.ignored;
    return &result;
}

const outcome *run_records(wr_processor processor, int32_t partitions, wr_text key, const wr_text *values,
                           size_t count) {
    wr_config *config;
    wr_driver *driver;
    assert_ok(wr_config_create(&config));
    assert_ok(wr_config_set(config, "max_initial_rejects", "0", NULL));
    assert_ok(wr_driver_create(&driver, config, &processor, partitions, START_MS + 1000, NULL));
    assert_ok(wr_driver_assign(driver, 0));
    for (size_t i = 0; i < count; i++) {
        /* A copy of the exact size lets the sanitizer see a read past the end. */
        char *copy = values[i].size ? malloc(values[i].size) : NULL;
        if (copy) memcpy(copy, values[i].data, values[i].size);
        wr_record record = {key, copy ? wr_span(copy, values[i].size) : values[i], 0, START_MS};
        assert_ok(wr_driver_feed(driver, 0, &record));
        free(copy);
    }
    assert_ok(wr_driver_spill(driver));

    const outcome *result = outcome_of(driver);
    wr_driver_destroy(driver);
    wr_config_destroy(config);
    return result;
}

void assert_rows(const outcome *result, const char *expected) {
    static char joined[MAX_KEPT * (KEPT_BYTES + 2)];
    char *end = joined;
    *end = '\0';
    for (size_t i = 0; i < result->row_count; i++) end = stpcpy(stpcpy(end, i ? "; " : ""), result->rows[i]);
    assert_string_equal(joined, expected);
}
