#include "admin/times.h"

#include "admin/text.h"
#include "common/program.h"

#define DURATION                                                                                             \
    "([0-9]+([.][0-9]+)? "                                                                                   \
    "*(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|mons?|months?|y|"                 \
    "years?) *)+"

/* SQL: the interval in a text. Postgres reads 1w 2d, but not 1w2d. */
#define INTERVAL_IN(text) "regexp_replace(" text ", '([a-z])([0-9])', '\\1 \\2', 'gi')::interval"

void begin_reading(postgres *database, const char *zone) {
    postgres_run(database,
                 "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL TimeZone = 'UTC';"
                 "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = postgres; SET LOCAL jit = off",
                 NULL);
    if (!zone) return;
    /* Only names: Postgres would read +02 as POSIX does, west of Greenwich. */
    SCOPED_TEXT known = postgres_value(
        database,
        "SELECT set_config('TimeZone', name, true) FROM pg_timezone_names WHERE lower(name) = lower($1)",
        PARAMETERS(zone));
    if (!known) die(EXIT_USAGE, "--time-zone takes a name such as Europe/Berlin, not '%s'", zone);
}

static void refuse_capital_m(const char *flag, const char *text) {
    for (const char *at = text; (at = strchr(at, 'M')); at++)
        if (text_matches(at, "^m([^a-z]|$)"))
            die(EXIT_USAGE, "%s: the M in '%s' could be minutes or months; write min or month", flag, text);
}

char *read_duration(postgres *database, const char *flag, const char *text) {
    refuse_capital_m(flag, text);
    SCOPED_ROWS read = text_matches(text, "^ *" DURATION "$")
                           ? postgres_try(database, "SELECT " INTERVAL_IN("$1"), PARAMETERS(text))
                           : NULL;
    if (!read) die(EXIT_USAGE, "%s takes a duration with a unit, such as 5m or 1d, not '%s'", flag, text);
    return need_memory(strdup(PQgetvalue(read, 0, 0)));
}

/* SQL that reads $1, or NULL. */
static const char *reading_of(const char *flag, const char *text) {
    if (text_matches(text, "^ *(now *-|-|last|past)? *" DURATION "(ago)? *$")) {
        refuse_capital_m(flag, text);
        return "now() - " INTERVAL_IN("regexp_replace($1, 'now|-|last|past|ago', '', 'gi')");
    }
    if (text_matches(text, "^@?[0-9]{9,10}([.][0-9]+)?$")) return "to_timestamp(ltrim($1, '@')::float8)";
    if (text_matches(text, "^@?[0-9]{12,13}$")) return "windrow.from_ms(ltrim($1, '@')::bigint)";
    if (text_matches(text, "^ *[0-9]{1,2}:[0-9]{2}(:[0-9]{2})? *(am|pm)? *$"))
        return "(current_date + $1::time)::timestamptz";
    if (text_matches(text, "(^|[ ,])[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]"))
        die(EXIT_USAGE, "%s: '%s' could have its day or its month first; write it like 2027-03-01", flag,
            text);
    if (!text_matches(text, "[0-9]{4}|now|today|yesterday|tomorrow")) return NULL;
    /* People mean GMT+2 to be east of Greenwich, and Postgres would take it as west. */
    return "regexp_replace($1, '(?<!/)(utc|gmt) *(?=[-+])| *[(].*[)]$', ' ', 'gi')::timestamptz";
}

char *read_time(postgres *database, const char *flag, const char *text) {
    if (!text) return NULL;
    const char *reading = reading_of(flag, text);
    SCOPED_TEXT sql = reading ? text_format("SELECT %s", reading) : NULL;
    SCOPED_ROWS read = sql ? postgres_try(database, sql, PARAMETERS(text)) : NULL;
    if (!read)
        die(EXIT_USAGE, "%s: '%s' is not a time; write it like 2h, yesterday or 2027-03-01T09:00:00+01:00",
            flag, text);
    return need_memory(strdup(PQgetvalue(read, 0, 0)));
}
