#include "base/quantity.h"

#include <ctype.h>
#include <strings.h>

typedef struct unit {
    wr_measure measure;
    int64_t factor;
    const char *spellings[6];
} unit;

static const unit units[] = {
    {WR_MEASURE_COUNT, 1, {""}},
    {WR_MEASURE_MS, 1, {"ms", "msec", "millisecond", "milliseconds"}},
    {WR_MEASURE_MS, 1000, {"s", "sec", "secs", "second", "seconds"}},
    {WR_MEASURE_MS, 60000, {"m", "min", "mins", "minute", "minutes"}},
    {WR_MEASURE_MS, 3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {WR_MEASURE_MS, 86400000, {"d", "day", "days"}},
    {WR_MEASURE_MS, 604800000, {"w", "week", "weeks"}},
    {WR_MEASURE_BYTES, 1, {"", "B"}},
    {WR_MEASURE_BYTES, 1000, {"kB"}},
    {WR_MEASURE_BYTES, 1000000, {"MB"}},
    {WR_MEASURE_BYTES, 1000000000, {"GB"}},
    {WR_MEASURE_BYTES, 1000000000000, {"TB"}},
    {WR_MEASURE_BYTES, INT64_C(1) << 10, {"KiB", "Ki", "K"}},
    {WR_MEASURE_BYTES, INT64_C(1) << 20, {"MiB", "Mi", "M"}},
    {WR_MEASURE_BYTES, INT64_C(1) << 30, {"GiB", "Gi", "G"}},
    {WR_MEASURE_BYTES, INT64_C(1) << 40, {"TiB", "Ti", "T"}},
};

static const char *const expected[] = {
    [WR_MEASURE_COUNT] = "expected a whole number",
    [WR_MEASURE_MS] = "expected whole milliseconds with a unit, such as 500ms, 60s, 1m, 1h or 7d",
    [WR_MEASURE_BYTES] = "expected a size such as 256MiB or 1GB",
};

/* 0 when there is no such unit. */
static int64_t factor_of(wr_text word, wr_measure measure) {
    for (const unit *at = units; at < units + sizeof units / sizeof *units; at++) {
        for (const char *const *name = at->spellings; *name && at->measure == measure; name++) {
            if (strlen(*name) == word.size && !strncasecmp(*name, word.data, word.size)) return at->factor;
        }
    }
    return 0;
}

static wr_text take_while(wr_text *rest, int (*belongs)(int)) {
    wr_text run = wr_span(rest->data, 0);
    while (run.size < rest->size && belongs((unsigned char)run.data[run.size])) run.size++;
    *rest = wr_span(rest->data + run.size, rest->size - run.size);
    return run;
}

static __int128 append_digits(__int128 number, wr_text digits) {
    const __int128 huge = (__int128)INT64_MAX * 1000000;
    for (size_t i = 0; i < digits.size && number < huge; i++) number = number * 10 + (digits.data[i] - '0');
    return number < huge ? number : huge;
}

/* Takes one number and its unit. Decimals are read by hand, since strtod is inexact and obeys the locale. */
static const char *take_term(__int128 *value, wr_text *rest, wr_measure measure) {
    wr_text whole = take_while(rest, isdigit), fraction = wr_str("");
    if (rest->size > 0 && *rest->data == '.' && measure != WR_MEASURE_COUNT) {
        *rest = wr_span(rest->data + 1, rest->size - 1);
        fraction = take_while(rest, isdigit);
    }
    take_while(rest, isblank);
    wr_text word = take_while(rest, isalpha);
    take_while(rest, isblank);
    if (whole.size + fraction.size == 0 || fraction.size > 6) return expected[measure];
    if (measure == WR_MEASURE_MS && word.size == 1 && *word.data == 'M')
        return "M could mean minutes or months: write m for minutes, or give days, such as 30d";

    __int128 digits = append_digits(append_digits(0, whole), fraction), scale = 1;
    for (size_t i = 0; i < fraction.size; i++) scale *= 10;
    int64_t factor = digits == 0 && word.size == 0 ? 1 : factor_of(word, measure);
    if (factor == 0 || (measure == WR_MEASURE_MS && digits * factor % scale != 0)) return expected[measure];
    *value = digits * factor / scale;
    return NULL;
}

const char *wr_quantity_parse(int64_t *out, wr_text text, wr_measure measure) {
    int64_t total = 0;
    take_while(&text, isblank);
    do {
        __int128 term = 0;
        const char *problem = take_term(&term, &text, measure);
        if (problem) return problem;
        total = term > INT64_MAX - total ? INT64_MAX : total + (int64_t)term;
    } while (text.size > 0 && measure == WR_MEASURE_MS);
    if (text.size > 0) return expected[measure];
    *out = total;
    return NULL;
}
