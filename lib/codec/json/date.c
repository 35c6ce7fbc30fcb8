#include "codec/json/date.h"

#include "base/error.h"

#include <time.h>

typedef struct cursor {
    const char *at, *end;
} cursor;

typedef struct date {
    int year, month, day, hour, minute, second, nanosecond;
    int zone_seconds; /* east of Greenwich */
} date;

static inline bool at_digit(const cursor *in) {
    return in->at < in->end && (unsigned)(*in->at - '0') < 10;
}

static inline bool take(cursor *in, char wanted) {
    if (in->at == in->end || *in->at != wanted) return false;
    in->at++;
    return true;
}

static inline void skip_spaces(cursor *in) {
    while (take(in, ' ')) continue;
}

/* Takes `size` letters of a lower-case word, in any case. */
static inline bool take_letters(cursor *in, const char *word, size_t size) {
    if ((size_t)(in->end - in->at) < size) return false;
    for (size_t i = 0; i < size; i++)
        if ((in->at[i] | 0x20) != word[i]) return false;
    in->at += size;
    return true;
}

static inline bool take_number(cursor *in, int min_digits, int max_digits, int *number) {
    int digits = 0, value = 0;
    for (; digits < max_digits && at_digit(in); digits++) value = value * 10 + (*in->at++ - '0');
    *number = value;
    return digits >= min_digits;
}

/* Digits past the ninth are dropped: rounding could move an event into the next window. */
static inline bool take_fraction(cursor *in, int *nanosecond) {
    static const int scales[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    const char *start = in->at;
    if (!take_number(in, 1, 9, nanosecond)) return false;
    *nanosecond *= scales[in->at - start];
    while (at_digit(in)) in->at++;
    return true;
}

static bool take_month_name(cursor *in, int *month) {
    static const char *const names[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
    for (int i = 0; i < 12; i++) {
        if (!take_letters(in, names[i], 3)) continue;
        take_letters(in, names[i] + 3, strlen(names[i]) - 3);
        *month = i + 1;
        return true;
    }
    return false;
}

static inline bool take_separator(cursor *in) {
    return take(in, '-') || take(in, '/') || take(in, '.') || take(in, ' ');
}

static inline bool take_day(cursor *in, date *out) {
    const char *start = in->at;
    int first;
    if (!take_number(in, 1, 4, &first)) return false;
    bool year_first = in->at - start == 4;
    if (!take_separator(in)) return false;
    if (year_first) {
        out->year = first;
        return (take_number(in, 1, 2, &out->month) || take_month_name(in, &out->month)) &&
               take_separator(in) && take_number(in, 1, 2, &out->day);
    }
    out->day = first;
    return take_month_name(in, &out->month) && take_separator(in) && take_number(in, 4, 4, &out->year);
}

/* Takes nothing where no time of day follows. */
static inline bool take_time_of_day(cursor *in, date *out) {
    if (!take_letters(in, "t", 1) && !take(in, ':')) {
        if (!take(in, ' ')) return true;
        skip_spaces(in);
        if (!at_digit(in)) return true;
    }
    if (!take_number(in, 1, 2, &out->hour) || !take(in, ':') || !take_number(in, 2, 2, &out->minute))
        return false;
    if (take(in, ':')) {
        if (!take_number(in, 2, 2, &out->second)) return false;
        if ((take(in, '.') || take(in, ',')) && !take_fraction(in, &out->nanosecond)) return false;
    }
    skip_spaces(in);
    bool afternoon = take_letters(in, "pm", 2);
    if (!afternoon && !take_letters(in, "am", 2)) return true;
    if (out->hour < 1 || out->hour > 12) return false;
    out->hour = out->hour % 12 + (afternoon ? 12 : 0);
    skip_spaces(in);
    return true;
}

static inline bool take_utc(cursor *in) {
    return take_letters(in, "utc", 3) || take_letters(in, "gmt", 3);
}

static inline bool take_zone(cursor *in, date *out) {
    if (take_letters(in, "z", 1)) return true;
    take_utc(in);
    bool west = take(in, '-');
    if (!west && !take(in, '+')) return true;
    int hours, minutes = 0;
    if (!take_number(in, 2, 2, &hours)) return false;
    if ((take(in, ':') || at_digit(in)) && !take_number(in, 2, 2, &minutes)) return false;
    out->zone_seconds = (west ? -60 : 60) * (hours * 60 + minutes);
    skip_spaces(in);
    if (out->zone_seconds == 0) take_utc(in); /* as Go prints it */
    return hours < 24 && minutes < 60;
}

static inline bool to_epoch(const date *in, wr_moment *moment) {
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { DAYS_FROM_YEAR_1_TO_1970 = 719162 };
    if (in->year < 1 || in->month < 1 || in->month > 12) return false;
    unsigned year = (unsigned)in->year, past = year - 1;
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    int month_days = days_before[in->month] - days_before[in->month - 1] + (leap && in->month == 2);
    if (in->day < 1 || in->day > month_days || in->hour > 23 || in->minute > 59 || in->second > 60)
        return false;
    int64_t days = (int64_t)past * 365 + past / 4 - past / 100 + past / 400 - DAYS_FROM_YEAR_1_TO_1970 +
                   days_before[in->month - 1] + (leap && in->month > 2) + in->day - 1;
    /* A leap second stays in its own minute. */
    bool leap_second = in->second == 60;
    moment->seconds =
        ((days * 24 + in->hour) * 60 + in->minute) * 60 + in->second - leap_second - in->zone_seconds;
    moment->nanoseconds = leap_second ? 999999999 : in->nanosecond;
    return true;
}

bool wr_date_read(wr_text text, wr_moment *moment) {
    cursor in = {text.data, text.data + text.size};
    if (text.size > 2 && in.end[-1] == ']' && take(&in, '[')) in.end--;
    if (in.end - in.at > 5 && in.at[3] == ',' && !at_digit(&in)) in.at += 4; /* a weekday */
    skip_spaces(&in);
    date read = {0};
    if (!take_day(&in, &read) || !take_time_of_day(&in, &read) || !take_zone(&in, &read)) return false;
    skip_spaces(&in);
    return in.at == in.end && to_epoch(&read, moment);
}

bool wr_date_is_ambiguous(wr_text text) {
    cursor in = {text.data, text.data + text.size};
    int number;
    skip_spaces(&in);
    return take_number(&in, 1, 2, &number) && take_separator(&in) && take_number(&in, 1, 2, &number) &&
           take_separator(&in) && take_number(&in, 2, 4, &number);
}

wr_status wr_date_pattern_compile(wr_date_pattern *out, const char *pattern, wr_error *error) {
    if (strlen(pattern) >= WR_DATE_MAX_BYTES)
        return wr_fail(error, WR_MISUSE, "json.time_format is over the limit of %d bytes",
                       WR_DATE_MAX_BYTES - 1);
    *out = (wr_date_pattern){0};
    char *to = out->whole;
    bool has_year = false;
    for (const char *at = pattern; *at; at++) {
        if (*at != '%') {
            *to++ = *at;
            continue;
        }
        at += 1 + strspn(at + 1, "-_0^#EO"); /* flags that only matter when writing */
        if (!*at || !strchr("aAbBcCdDefFhHIjklmMnprRsStTuUwWxXyYzZ%", *at))
            return wr_fail(error, WR_MISUSE, "json.time_format \"%s\" holds %%%.1s, which strptime lacks",
                           pattern, at);
        has_year |= strchr("cDFsxyY", *at) != NULL;
        if (*at == 'f') {
            out->has_fraction = true;
            memcpy(out->before_fraction, out->whole, sizeof out->whole);
        } else if (*at == 'Z') { /* strptime would skip any name, and so misread "EST" */
            out->has_zone_name = true;
            to = stpcpy(to, "%z ");
        } else {
            *to++ = '%';
            *to++ = *at;
        }
    }
    if (has_year) return WR_OK;
    return wr_fail(error, WR_MISUSE,
                   "json.time_format \"%s\" has no year; it is a strptime pattern, like %%d/%%m/%%Y %%H:%%M",
                   pattern);
}

/* Takes the fraction's digits out of the text, so that one call to strptime sees all the rest. */
static bool cut_fraction(const wr_date_pattern *pattern, locale_t locale, char *text, int *nanosecond) {
    struct tm unused = {0};
    char *digits = strptime_l(text, pattern->before_fraction, &unused, locale);
    if (!digits) return false;
    cursor in = {digits, digits + strlen(digits)};
    if (!take_fraction(&in, nanosecond)) return false;
    memmove(digits, in.at, (size_t)(in.end - in.at) + 1);
    return true;
}

static void spell_utc_as_z(char *text) {
    char *name = strstr(text, "UTC");
    if (!name) name = strstr(text, "GMT");
    if (!name) return;
    name[0] = 'Z';
    name[1] = name[2] = ' ';
}

bool wr_date_pattern_read(const wr_date_pattern *pattern, locale_t locale, wr_text text, wr_moment *moment) {
    char copy[WR_DATE_MAX_BYTES];
    if (text.size >= sizeof copy || memchr(text.data, '\0', text.size)) return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    if (pattern->has_zone_name) spell_utc_as_z(copy);
    int nanosecond = 0;
    if (pattern->has_fraction && !cut_fraction(pattern, locale, copy, &nanosecond)) return false;
    struct tm parts = {.tm_mday = 1};
    const char *rest = strptime_l(copy, pattern->whole, &parts, locale);
    if (!rest || rest[strspn(rest, " ")] != '\0' || parts.tm_year > 9999) return false;
    date read = {parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour,
                 parts.tm_min,         parts.tm_sec,     nanosecond,    (int)parts.tm_gmtoff};
    return to_epoch(&read, moment);
}
