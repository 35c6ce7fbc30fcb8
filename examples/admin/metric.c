#include "admin/metric.h"

#include "admin/text.h"
#include "common/program.h"

#include <strings.h>

/* Names that share more runs of three characters with the one asked for come first. */
static const char suggestions_sql[] =
    "SELECT string_agg(format('%s (%s)', name, kind), ', ' ORDER BY place) FILTER (WHERE place <= 10)"
    "       || CASE WHEN count(*) > 10 THEN format(' and %s more', count(*) - 10) ELSE '' END "
    "FROM (SELECT name, kind, row_number() OVER (ORDER BY"
    "        (SELECT count(*) FROM generate_series(1, length($1)) AS i"
    "         WHERE strpos('  ' || lower(name), substr('  ' || lower($1), i, 3)) > 0) DESC, length(name), "
    "name) AS place"
    "      FROM windrow.series WHERE $2 IN ('', pipeline) GROUP BY name, kind) AS names";

[[noreturn]] static void refuse_unknown(postgres *database, const char *name, const char *pipeline,
                                        const char *kind) {
    const char *names = postgres_value(database, suggestions_sql, PARAMETERS(name, pipeline));
    if (names)
        die(EXIT_FAILURE, "there is no %s '%s'; the nearest are: %s", *kind ? kind : "metric", name,
            printable(wr_str(names)));
    die(EXIT_FAILURE,
        "there is no metric '%s', nor any other yet: a metric shows once its first window closes", name);
}

metric find_metric(postgres *database, const char *name, const char *pipeline, const char *kind) {
    PGresult *rows = postgres_ask(
        database,
        "SELECT pipeline, kind, (SELECT min(window_size) FROM windrow.window_sizes z"
        "                        WHERE z.pipeline = s.pipeline AND in_use), format('%s in %s', kind, "
        "pipeline) "
        "FROM windrow.series s WHERE name = $1 AND $2 IN ('', pipeline) AND lower($3) IN ('', kind) "
        "GROUP BY 1, 2 ORDER BY 1, 2",
        PARAMETERS(name, pipeline, kind));
    if (PQntuples(rows) == 0) refuse_unknown(database, name, pipeline, kind);
    if (PQntuples(rows) == 1)
        return (metric){name, PQgetvalue(rows, 0, 0), PQgetvalue(rows, 0, 1), PQgetvalue(rows, 0, 2), rows};
    char *choices = text_format("a %s", PQgetvalue(rows, 0, 3));
    for (int row = 1; row < PQntuples(rows); row++) text_append(&choices, ", a %s", PQgetvalue(rows, row, 3));
    die(EXIT_USAGE, "choose with --pipeline or --kind, since '%s' is %s", name, printable(wr_str(choices)));
}

static bool is(const metric *of, const char *kind) {
    return strcmp(of->kind, kind) == 0;
}

const char *default_statistics(const metric *of) {
    if (is(of, "histogram")) return "p50,p95,p99,max,count";
    if (is(of, "gauge")) return "last,avg,min,max";
    return is(of, "distinct") ? "distinct,count" : "sum,count";
}

/* Of p95 or 0.95; negative for any other text. */
static double rank_of(const char *statistic) {
    if (strcasecmp(statistic, "median") == 0) return 0.5;
    if (text_matches(statistic, "^p([0-9]{1,2}([.][0-9]+)?|100)$")) return strtod(statistic + 1, NULL) / 100;
    return text_matches(statistic, "^(0?[.][0-9]+|[01]([.]0+)?)$") ? strtod(statistic, NULL) : -1;
}

static void require(bool fits, const metric *of, const char *statistic) {
    if (!fits)
        die(EXIT_USAGE, "'%s' is of the kind %s, which has no %s; try --stat %s", of->name, of->kind,
            statistic, default_statistics(of));
}

char *statistic_sql(const metric *of, const char *statistic) {
    static const char *const of_values[][2] = {
        {"^sum$", "trim_scale(sum(sum))"},
        {"^(avg|average|mean)$", "(sum(sum) / nullif(sum(count), 0))::float8"},
        {"^min$", "min(min)"},
        {"^max$", "max(max)"},
        {"^last$", "sum(last)"},
    };
    if (strcasecmp(statistic, "count") == 0) return text_format("sum(count)");
    if (strcasecmp(statistic, "distinct") == 0) {
        require(is(of, "distinct"), of, "distinct count");
        return text_format("coalesce(windrow.distinct_count(windrow.merge(sketch)), 0)");
    }
    if (rank_of(statistic) >= 0) {
        require(is(of, "histogram"), of, "quantiles");
        return text_format("windrow.quantile(windrow.merge(sketch), %.15g)", rank_of(statistic));
    }
    for (size_t i = 0; i < sizeof of_values / sizeof *of_values; i++) {
        if (!text_matches(statistic, of_values[i][0])) continue;
        require(!is(of, "distinct"), of, statistic);
        return text_format("%s", of_values[i][1]);
    }
    die(EXIT_USAGE,
        "--stat takes sum, count, avg, min, max, last, distinct, or a quantile such as p99.9, not '%s'",
        statistic);
}
