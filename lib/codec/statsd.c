/* StatsD and DogStatsD: one grammar, and two meanings of a signed gauge.
 *
 *     line   = name ":" sample {":" sample} {"|" field}
 *     sample = value {":" value} "|" type ["|@" rate]
 *
 * A line is parsed in full only when the partition does not know its spelling: its name, and all that
 * follows its values but the time. */
#include "base/error.h"
#include "codec/decimal.h"
#include "codec/split.h"

#include <math.h>
#include <windrow/formats.h>

typedef enum dialect { STATSD, DOGSTATSD } dialect;

typedef struct sample {
    wr_text values, type, rate; /* `rate.data` is NULL when there is none */
} sample;

/* What follows the samples, and applies to them all. */
typedef struct fields {
    wr_text rate, time;
    bool time_is_last; /* of the fields that matter */
    size_t tag_count;
    wr_tag tags[WR_MAX_TAGS];
} fields;

static wr_status reject_piece(wr_partition *out, const char *what, wr_text piece, const char *problem) {
    enum { LONGEST_QUOTE = 40 };
    int size = piece.size < LONGEST_QUOTE ? (int)piece.size : LONGEST_QUOTE;
    return wr_reject(out, "%s \"%.*s\" %s", what, size, piece.data, problem);
}

static wr_status read_number(wr_partition *out, const char *what, wr_text text, wr_value *number) {
    wr_status status = wr_decimal_read(text, number);
    return status == WR_BAD_RECORD ? reject_piece(out, what, text, "is not a finite number") : status;
}

static inline wr_level level_of(const wr_series *series, wr_text number, dialect rules) {
    if (rules != STATSD || series->kind != WR_GAUGE) return WR_LEVEL_NONE;
    return number.data[0] == '+' || number.data[0] == '-' ? WR_LEVEL_CHANGE : WR_LEVEL_SET;
}

__attribute__((noinline)) static wr_status apply_values(wr_partition *out, wr_series *series, wr_text values,
                                                        dialect rules) {
    if (series->kind == WR_DISTINCT) return wr_series_update(out, series, &(wr_value){.member = values});
    while (values.data) {
        wr_text text = wr_cut(&values, ':');
        wr_value value = {.weight = series->weight};
        WR_TRY(read_number(out, "the value", text, &value));
        value.level = level_of(series, text, rules);
        WR_TRY(wr_series_update(out, series, &value));
    }
    return WR_OK;
}

static wr_status read_kind(wr_partition *out, wr_text type, wr_kind *kind) {
    enum { LOWER_CASE = 'a' - 'A' };
    int letter = type.size == 1 ? type.data[0] | LOWER_CASE : 0;
    bool timer = type.size == 2 && (type.data[0] | LOWER_CASE) == 'm' && (type.data[1] | LOWER_CASE) == 's';
    if (letter == 'c')
        *kind = WR_COUNTER;
    else if (letter == 'g')
        *kind = WR_GAUGE;
    else if (letter == 'h' || letter == 'd' || timer)
        *kind = WR_HISTOGRAM;
    else if (letter == 's')
        *kind = WR_DISTINCT;
    else
        return reject_piece(out, "the type", type, "is not c, g, ms, h, d or s");
    return WR_OK;
}

static wr_status read_weight(wr_partition *out, wr_text text, double *weight) {
    wr_value number = {0};
    WR_TRY(read_number(out, "the sample rate", text, &number));
    double rate = (double)number.integer + number.real;
    if (rate <= 0 || rate > 1)
        return reject_piece(out, "the sample rate", text, "must be above 0 and at most 1");
    /* 1 / 0.00001 comes out just short of 100000, which would make a whole sum fractional. */
    double whole = round(1 / rate);
    *weight = rate == 1 ? 0 : 1 / whole == rate ? whole : 1 / rate;
    return WR_OK;
}

static wr_status read_tags(wr_partition *out, wr_text list, fields *found) {
    while (list.data) {
        wr_text tag = wr_cut(&list, ',');
        if (tag.size == 0) continue;
        if (found->tag_count == WR_MAX_TAGS)
            return wr_reject(out, "the line has more than the limit of %d tags", WR_MAX_TAGS);
        wr_text name = wr_cut(&tag, ':');
        found->tags[found->tag_count++] = (wr_tag){name, tag.data ? tag : wr_str("")};
    }
    return WR_OK;
}

static wr_status read_fields(wr_partition *out, wr_text rest, fields *found) {
    found->rate = found->time = wr_span(NULL, 0);
    found->time_is_last = true;
    found->tag_count = 0;
    while (rest.data) {
        wr_text field = wr_cut(&rest, '|');
        int mark = field.size ? field.data[0] : 0;
        if (mark != '#' && mark != '@' && mark != 'T') continue;
        if (found->time.data) found->time_is_last = false;
        if (mark == '#')
            WR_TRY(read_tags(out, wr_after(field, 1), found));
        else
            *(mark == '@' ? &found->rate : &found->time) = wr_after(field, 1);
    }
    return WR_OK;
}

/* Takes a type or a rate, and leaves the `|` or `:` that ends it. */
static wr_text take_word(wr_text *rest) {
    size_t size = 0;
    while (size < rest->size && rest->data[size] != '|' && rest->data[size] != ':') size++;
    wr_text word = wr_span(rest->data, size);
    *rest = wr_after(*rest, size);
    return word;
}

/* Takes the sample that `rest` starts with, from its `:` on. False when there is none with a type. */
static bool take_sample(wr_text *rest, sample *taken) {
    if (!wr_starts_with(*rest, ":")) return false;
    wr_text after = wr_after(*rest, 1);
    *taken = (sample){.values = wr_cut(&after, '|')};
    if (!after.data) return false;
    taken->type = take_word(&after);
    if (wr_starts_with(after, "|@")) {
        after = wr_after(after, 2);
        taken->rate = take_word(&after);
    }
    *rest = after;
    return true;
}

static wr_status apply_sample(wr_partition *out, wr_text name, const sample *one, const fields *shared,
                              const wr_spelling *spelling, dialect rules) {
    wr_kind kind = WR_COUNTER;
    WR_TRY(read_kind(out, one->type, &kind));
    double weight = 0;
    wr_text rate = one->rate.data ? one->rate : shared->rate;
    if (rate.data) WR_TRY(read_weight(out, rate, &weight));

    wr_series *series;
    WR_TRY(wr_series_define(out, &series, spelling, kind, name, shared->tags, shared->tag_count));
    series->weight = kind == WR_COUNTER || kind == WR_HISTOGRAM ? weight : 0;
    return apply_values(out, series, one->values, rules);
}

static wr_status set_time(wr_partition *out, wr_text text) {
    wr_value seconds = {0};
    WR_TRY(read_number(out, "the time", text, &seconds));
    if (seconds.real == 0) return wr_set_time(out, seconds.integer, WR_SECONDS);
    /* Out of range either way, but a cast of a larger number would be undefined. */
    return wr_set_time(out, (int64_t)fmax(-1e18, fmin(seconds.real, 1e18)), WR_SECONDS);
}

__attribute__((noinline)) static wr_status parse_line(wr_partition *out, wr_text line, dialect rules) {
    if (wr_starts_with(line, "_e{") || wr_starts_with(line, "_sc|")) {
        wr_ignore(out);
        return WR_OK;
    }
    if (memchr(line.data, '\r', line.size)) return wr_reject(out, "lines must end with LF or CRLF, not CR");

    wr_text rest = line;
    wr_text name = take_word(&rest);
    sample one, other;
    bool well_formed = name.size > 0 && take_sample(&rest, &one);
    wr_text more_samples = rest;
    while (well_formed && wr_starts_with(rest, ":")) well_formed = take_sample(&rest, &other);
    if (!well_formed) return wr_reject(out, "not a StatsD line: expected name:value|type");

    fields shared;
    WR_TRY(read_fields(out, rest, &shared));
    if (shared.time.data) WR_TRY(set_time(out, shared.time));

    if (more_samples.size == rest.size && shared.time_is_last) {
        const char *end = shared.time.data ? shared.time.data - strlen("|T") : wr_end_of(line);
        wr_spelling spelling = {name, wr_between(wr_end_of(one.values), end)};
        wr_series *series = wr_series_find(out, &spelling); /* a line just before may have taught it */
        if (series) return apply_values(out, series, one.values, rules);
        return apply_sample(out, name, &one, &shared, &spelling, rules);
    }
    do WR_TRY(apply_sample(out, name, &one, &shared, NULL, rules));
    while (take_sample(&more_samples, &one));
    return WR_OK;
}

/* Cuts off a time where nearly every client puts it: last, and ten digits long. */
static inline bool take_usual_time(wr_text *tail, int64_t *seconds) {
    enum { FIELD_SIZE = sizeof "|T1700000000" - 1 };
    if (tail->size <= FIELD_SIZE) return false;
    wr_text field = wr_after(*tail, tail->size - FIELD_SIZE);
    if (!wr_starts_with(field, "|T") || !wr_decimal_read_digits(wr_after(field, 2), seconds)) return false;
    tail->size -= FIELD_SIZE;
    return true;
}

/* A line cut where the usual one is, before anything is known of its series. */
typedef struct cut_line {
    wr_text text, values;
    bool is_integer, is_timed;
    int64_t integer, seconds;
} cut_line;

/* A line without a colon gets an empty spelling, which no series has. */
static inline void cut(wr_text text, cut_line *line, wr_spelling *spelling) {
    const char *end = wr_end_of(text), *colon = memchr(text.data, ':', text.size);
    line->text = text;
    if (!colon) {
        line->is_timed = line->is_integer = false;
        line->values = wr_span(end, 0);
        *spelling = (wr_spelling){wr_span(end, 0), wr_span(end, 0)};
        return;
    }
    size_t digits = wr_decimal_peek_digits(wr_between(colon + 1, end), &line->integer);
    const char *bar = colon + 1 + digits;
    while (bar < end && *bar != '|') bar++;
    line->values = wr_between(colon + 1, bar);
    line->is_integer = digits > 0 && digits == line->values.size;
    wr_text tail = wr_between(bar, end);
    line->is_timed = take_usual_time(&tail, &line->seconds);
    *spelling = (wr_spelling){wr_between(text.data, colon), tail};
}

static inline wr_status apply_line(wr_partition *out, const cut_line *line, wr_series *series,
                                   dialect rules) {
    if (!series) return parse_line(out, line->text, rules);
    if (line->is_timed) WR_TRY(wr_set_time(out, line->seconds, WR_SECONDS));
    if (!line->is_integer || series->kind == WR_DISTINCT)
        return apply_values(out, series, line->values, rules);
    wr_value value = {
        .integer = line->integer, .weight = series->weight, .level = level_of(series, line->values, rules)};
    return wr_series_update(out, series, &value);
}

static inline bool is_blank(char character) {
    return character <= ' ' && (character == ' ' || character == '\t' || character == '\r');
}

static inline wr_text trim(wr_text line) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (line.size && (signed char)line.data[0] > ' ' && (signed char)line.data[line.size - 1] > ' ')
        return line;
    if (wr_starts_with(line, byte_order_mark)) line = wr_after(line, strlen(byte_order_mark));
    while (line.size && is_blank(line.data[line.size - 1])) line.size--;
    while (line.size && is_blank(line.data[0])) line = wr_after(line, 1);
    return line;
}

__attribute__((flatten)) static wr_status apply_lines(wr_partition *out, wr_text rest, dialect rules) {
    bool empty = true;
    while (rest.size) {
        cut_line lines[WR_FIND_AT_ONCE];
        wr_spelling spellings[WR_FIND_AT_ONCE];
        wr_series *series[WR_FIND_AT_ONCE];
        size_t count = 0;
        while (rest.size && count < WR_FIND_AT_ONCE) {
            wr_text text = trim(wr_cut(&rest, '\n'));
            if (text.size == 0) continue;
            cut(text, &lines[count], &spellings[count]);
            count++;
        }
        if (count == 0) break;
        empty = false;
        wr_series_find_all(out, spellings, count, series);
        for (size_t i = 0; i < count; i++) {
            if (apply_line(out, &lines[i], series[i], rules) == WR_NO_MEMORY) return WR_NO_MEMORY;
            WR_TRY(wr_end_part(out, lines[i].text));
        }
    }
    if (empty) wr_ignore(out);
    return WR_OK;
}

static wr_status read_statsd(wr_partition *out, const wr_record *record, void *) {
    return apply_lines(out, record->value, STATSD);
}

static wr_status read_dogstatsd(wr_partition *out, const wr_record *record, void *) {
    return apply_lines(out, record->value, DOGSTATSD);
}

wr_processor wr_statsd_processor(void) {
    return (wr_processor){.version = WR_PROCESSOR_VERSION, .record = read_statsd};
}

wr_processor wr_dogstatsd_processor(void) {
    return (wr_processor){.version = WR_PROCESSOR_VERSION, .record = read_dogstatsd};
}
