/* Dates as text, read exactly. A date with no zone is in UTC. */
#ifndef WR_CODEC_JSON_DATE_H
#define WR_CODEC_JSON_DATE_H

#include <locale.h>
#include <windrow/base.h>

enum { WR_DATE_MAX_BYTES = 256 }; /* of a pattern, and of the text that it reads */

typedef struct wr_moment {
    int64_t seconds; /* since the Unix epoch */
    int nanoseconds;
} wr_moment;

/* A strptime pattern, which may also hold %f for a fraction of a second. */
typedef struct wr_date_pattern {
    char whole[WR_DATE_MAX_BYTES * 2];           /* without its %f */
    char before_fraction[WR_DATE_MAX_BYTES * 2]; /* the part before %f */
    bool has_fraction, has_zone_name;
} wr_date_pattern;

/* Reads a date that starts with its year, or with its day and then the month's name. */
bool wr_date_read(wr_text text, wr_moment *moment);

/* Whether it starts like 03/04/2026, whose day and month may come in either order. */
bool wr_date_is_ambiguous(wr_text text);

/* Fails with WR_MISUSE for a pattern that cannot give a time. */
wr_status wr_date_pattern_compile(wr_date_pattern *out, const char *pattern, wr_error *error);
bool wr_date_pattern_read(const wr_date_pattern *pattern, locale_t locale, wr_text text, wr_moment *moment);

#endif
