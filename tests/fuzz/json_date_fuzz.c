/* The input is a date, or a pattern, a newline and a date. */
#include "codec/json/date.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static locale_t locale;
    if (!locale) locale = newlocale(LC_ALL_MASK, "C", NULL);
    const uint8_t *newline = memchr(data, '\n', size);
    size_t skipped = newline ? (size_t)(newline + 1 - data) : 0;
    wr_text date = wr_span(data + skipped, size - skipped);
    wr_moment moment;
    bool was_read;
    if (newline) {
        wr_date_pattern pattern;
        char *text = strndup((const char *)data, skipped - 1);
        was_read = wr_date_pattern_compile(&pattern, text, NULL) == WR_OK &&
                   wr_date_pattern_read(&pattern, locale, date, &moment);
        free(text);
    } else {
        was_read = wr_date_read(date, &moment);
        if (wr_date_is_ambiguous(date)) assert_false(was_read);
    }
    if (was_read) assert_in_range(moment.nanoseconds, 0, 999999999);
    return 0;
}
