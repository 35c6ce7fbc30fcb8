#include "monitor/page.h"

#include "base/utf8.h"

#include <inttypes.h>
#include <stdio.h>

/* Numbers are written as integers, since printf's decimal point is the locale's. */
typedef struct unit {
    const char *field_suffix, *name_suffix;
    uint64_t divisor;
    int decimals;
} unit;

typedef struct family {
    wr_metric metric;
    const unit *unit;
    char name[96];
    wr_buffer lines;
} family;

static const unit *unit_of(const char *field) {
    static const unit units[] = {{"_ms", "_seconds", 1000, 3},
                                 {"_us", "_seconds", 1000000, 6},
                                 {"_ppm", "_ratio", 1000000, 6},
                                 {"", "", 1, 0}};
    const char *suffix = strrchr(field, '_');
    const unit *found = units;
    while (found->decimals && !(suffix && strcmp(suffix, found->field_suffix) == 0)) found++;
    return found;
}

static void append(wr_buffer *to, const char *text) {
    wr_buffer_append(to, text, strlen(text));
}

void wr_page_label(wr_page *page, const char *name, const char *value) {
    if (!value) return;
    wr_buffer *labels = &page->labels;
    append(labels, labels->size ? "," : "{");
    append(labels, name);
    append(labels, "=\"");
    for (size_t i = 0, size = wr_text_storable_size(wr_str(value)); i < size; i++) {
        if (strchr("\\\"\n", value[i])) append(labels, "\\");
        wr_buffer_append(labels, value[i] == '\n' ? "n" : &value[i], 1);
    }
    append(labels, "\"");
    page->failed |= labels->failed;
}

static family *families_end(const wr_page *page) {
    return page->families.data ? (family *)(page->families.data + page->families.size) : NULL;
}

static family *family_of(wr_page *page, wr_metric metric) {
    for (family *known = (family *)page->families.data; known != families_end(page); known++)
        if (strcmp(known->metric.field, metric.field) == 0 &&
            strcmp(known->metric.prefix, metric.prefix) == 0)
            return known;
    family added = {.metric = metric, .unit = unit_of(metric.field)};
    snprintf(added.name, sizeof added.name, "%s%.*s%s%s", metric.prefix,
             (int)(strlen(metric.field) - strlen(added.unit->field_suffix)), metric.field,
             added.unit->name_suffix, metric.is_total ? "_total" : "");
    wr_buffer_append(&page->families, &added, sizeof added);
    page->failed |= page->families.failed;
    return page->failed ? NULL : families_end(page) - 1;
}

void wr_page_sample(wr_page *page, wr_metric metric, uint64_t value) {
    family *into = family_of(page, metric);
    if (!into) return;
    char number[48];
    if (into->unit->decimals)
        snprintf(number, sizeof number, " %" PRIu64 ".%0*" PRIu64 "\n", value / into->unit->divisor,
                 into->unit->decimals, value % into->unit->divisor);
    else
        snprintf(number, sizeof number, " %" PRIu64 "\n", value);
    append(&into->lines, into->name);
    wr_buffer_append(&into->lines, page->labels.data, page->labels.size);
    append(&into->lines, page->labels.size ? "}" : "");
    append(&into->lines, number);
    page->failed |= into->lines.failed;
}

char *wr_page_finish(wr_page *page) {
    wr_buffer text = {0};
    for (family *each = (family *)page->families.data; each != families_end(page); each++) {
        const char *type = each->metric.is_total ? " counter\n" : " gauge\n";
        const char *heading[] = {"# HELP ",   each->name, " ", each->metric.help,
                                 "\n# TYPE ", each->name, type};
        for (size_t i = 0; i < sizeof heading / sizeof *heading; i++) append(&text, heading[i]);
        wr_buffer_append(&text, each->lines.data, each->lines.size);
        wr_buffer_free(&each->lines);
    }
    wr_buffer_append(&text, "", 1);
    wr_buffer_free(&page->families);
    wr_buffer_free(&page->labels);
    if (!page->failed && !text.failed) return text.data;
    wr_buffer_free(&text);
    return NULL;
}
