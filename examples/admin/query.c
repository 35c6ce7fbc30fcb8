/* windrow-admin query. */
#include "admin/admin.h"
#include "admin/metric.h"
#include "admin/table.h"
#include "admin/times.h"

#include <math.h>

enum { MOST_WORDS = 16, DEFAULT_WINDOWS = 60, BAR_COLUMNS = 40 };

typedef struct words {
    const char *items[MOST_WORDS];
    int count;
} words;

static const char *key, *kind = "", *window, *as_chart;
static time_options times;
static words tags, groups, statistics;

static void add_word(words *list, const char *flag, const char *word) {
    if (list->count == MOST_WORDS) die(EXIT_USAGE, "%s takes at most %d values", flag, MOST_WORDS);
    list->items[list->count++] = word;
}

static void add_tag(const char *text) {
    add_word(&tags, "--tag", text);
}

static void add_group(const char *text) {
    add_word(&groups, "--by", text);
}

static void add_statistics(const char *text) {
    static char spellings[MOST_WORDS + 1][32];
    while (*(text += strspn(text, ", "))) {
        int size = (int)strcspn(text, ", ");
        snprintf(spellings[statistics.count], sizeof *spellings, "%.*s", size, text);
        add_word(&statistics, "--stat", spellings[statistics.count]);
        text += size;
    }
}

/* Appends `format`, whose one %s becomes the text as an SQL literal. */
static void append_literal(char **sql, postgres *database, const char *format, wr_text text) {
    char *literal = PQescapeLiteral(database->link, text.data, text.size);
    if (!literal) die(EXIT_USAGE, "keys and tags must be UTF-8");
    text_append(sql, format, literal);
    PQfreemem(literal);
}

/* A condition on the columns kind, key and tags. A repeated tag is an array, and ? looks into either form. */
static char *series_filter(postgres *database, const metric *of) {
    char *sql = NULL;
    append_literal(&sql, database, "kind = %s", wr_str(of->kind));
    if (key) append_literal(&sql, database, " AND key = %s", wr_str(key));
    for (const char *const *tag = tags.items; tag < tags.items + tags.count; tag++) {
        size_t name_size = strcspn(*tag, strchr(*tag, '=') ? "=" : ":");
        bool has_value = (*tag)[name_size];
        append_literal(&sql, database, has_value ? " AND tags -> %s" : " AND tags ? %s",
                       wr_span(*tag, name_size));
        if (has_value) append_literal(&sql, database, " ? %s", wr_str(*tag + name_size + 1));
    }
    return sql;
}

static void require_series(postgres *database, const metric *of, const char *filter) {
    SCOPED_TEXT sql =
        text_format("SELECT string_agg(example, '; ') FROM (SELECT format('key %%L with tags %%s', key, "
                    "tags) FROM windrow.series"
                    "  WHERE (pipeline, name) = ($1, $2) ORDER BY key LIMIT 3) AS examples (example) "
                    "WHERE NOT EXISTS (SELECT FROM windrow.series WHERE (pipeline, name) = ($1, $2) AND %s)",
                    filter);
    SCOPED_TEXT examples = postgres_value(database, sql, PARAMETERS(of->pipeline, of->name));
    if (examples)
        die(EXIT_FAILURE, "no series of '%s' has that key and those tags; it has, for example: %s", of->name,
            printable(wr_str(examples)));
}

#define NEWEST_BEFORE "window_start < $3 ORDER BY window_start DESC"
#define OLDEST_FROM "window_start >= $3 ORDER BY window_start"

/* The start of a stored window of these series, or NULL. `which` is one of the two above. */
static char *find_window(postgres *database, const metric *of, const char *filter, const char *which,
                         const char *time) {
    SCOPED_TEXT sql = text_format(
        "SELECT window_start FROM windrow.windows w, LATERAL ("
        "  SELECT FROM windrow.window_rows WHERE window_id = w.id AND series_id IN ("
        "    SELECT id FROM windrow.series WHERE (pipeline, name) = ($1, $2) AND %s) LIMIT 1) AS found "
        "WHERE pipeline = $1 AND %s LIMIT 1",
        filter, which);
    return postgres_value(database, sql, PARAMETERS(of->pipeline, of->name, time));
}

/* Its columns are the time, the groups, the statistics, and for a chart the first statistic's share of the
 * largest. */
static char *rows_sql(postgres *database, const metric *of, const char *filter) {
    char *sql = text_format("SELECT bucket_start");
    SCOPED_TEXT by = text_format("%s", "");
    for (int i = 0; i < groups.count; i++) {
        if (strcmp(groups.items[i], "key") == 0 || strcmp(groups.items[i], "tags") == 0)
            text_append(&sql, ", %s", groups.items[i]);
        else
            append_literal(&sql, database, ", tags ->> %s", wr_str(groups.items[i]));
        text_append(&by, "%d, ", i + 2);
    }
    for (int i = 0; i < statistics.count; i++) {
        SCOPED_TEXT statistic = statistic_sql(of, statistics.items[i]);
        text_append(&sql, ", %s", statistic);
    }
    SCOPED_TEXT drawn = statistic_sql(of, statistics.items[0]);
    if (as_chart) text_append(&sql, ", %s / nullif(max(abs(%s)) OVER (), 0)::float8", drawn, drawn);
    text_append(&sql, " FROM windrow.rollup($1, $2, $3, $4, $5, current_setting('TimeZone'), zero_rows => %s",
                as_chart ? "true" : "false");
    if (key) append_literal(&sql, database, ", only_key => %s", wr_str(key));
    text_append(&sql, ") WHERE %s GROUP BY %s1 ORDER BY %s1", filter, by, by);
    return sql;
}

static void print_heading(table *out) {
    table_cell(out, "time");
    for (int i = 0; i < groups.count; i++) table_cell(out, "%s", groups.items[i]);
    for (int i = 0; i < statistics.count; i++) {
        out->is_numeric[out->next_column] = true;
        table_cell(out, "%s", statistics.items[i]);
    }
    if (as_chart) table_cell(out, "%s", "");
    table_end_row(out);
}

static void print_row(void *user, const PGresult *row) {
    table *out = user;
    if (out->columns == 0) print_heading(out);
    int values = 1 + groups.count + statistics.count;
    for (int i = 0; i < values; i++)
        table_cell(out, "%s", PQgetisnull(row, 0, i) ? "-" : PQgetvalue(row, 0, i));
    if (as_chart) {
        double share = strtod(PQgetvalue(row, 0, values), NULL);
        char bar[BAR_COLUMNS];
        memset(bar, share < 0 ? '-' : '#', sizeof bar);
        table_bytes(out, wr_span(bar, (size_t)ceil(fmin(fabs(share), 1) * BAR_COLUMNS)));
    }
    table_end_row(out);
}

/* The range ends with the newest data, and without --since holds the last windows before that. */
static void choose_range(postgres *database, const metric *of, const char *filter, char **since,
                         char **until) {
    SCOPED_TEXT newest = find_window(database, of, filter, NEWEST_BEFORE, *until ? *until : "now");
    if (!newest) die(EXIT_FAILURE, "'%s' has no data before %s", of->name, *until ? *until : "now");
    SCOPED_TEXT is_past = *since
                              ? postgres_value(database, "SELECT 1 WHERE $1::timestamptz >= $2::timestamptz",
                                               PARAMETERS(*since, *until ? *until : "infinity"))
                              : NULL;
    if (is_past) die(EXIT_USAGE, "--since must be before --until");
    if (!*until)
        *until =
            postgres_value(database, "SELECT greatest($1::timestamptz, $2::timestamptz) + interval '1 ms'",
                           PARAMETERS(newest, *since ? *since : newest));
    if (*since) return;
    SCOPED_TEXT sql = text_format("SELECT (windrow.bucket_edges($2, $1::timestamptz - %d * $2::interval,"
                                  " $1::timestamptz + interval '1 ms',"
                                  " current_setting('TimeZone')))[1]",
                                  DEFAULT_WINDOWS - 1);
    SCOPED_TEXT edge = postgres_value(database, sql, PARAMETERS(newest, window));
    *since = find_window(database, of, filter, OLDEST_FROM, edge);
    SCOPED_TEXT earlier = find_window(database, of, filter, NEWEST_BEFORE, edge);
    if (earlier) say("these are the last %d windows; --since shows earlier ones", DEFAULT_WINDOWS);
}

static int run(wr_config *config, char **operands) {
    allow_long_statements(config);
    postgres database = open_database(config);
    begin_reading(&database, times.zone);
    SCOPED_TEXT since = read_time(&database, "--since", times.since);
    SCOPED_TEXT until = read_time(&database, "--until", times.until);
    SCOPED_TEXT size = window ? read_duration(&database, "--window", window) : NULL;
    metric found = find_metric(&database, operands[0], named_pipeline(config), kind);
    window = size ? size : found.finest_window;
    if (statistics.count == 0) {
        add_statistics(default_statistics(&found));
        if (as_chart) statistics.count = 1;
    }
    SCOPED_TEXT filter = series_filter(&database, &found);
    SCOPED_TEXT sql = rows_sql(&database, &found, filter);
    require_series(&database, &found, filter);
    choose_range(&database, &found, filter, &since, &until);

    table out = {0};
    if (postgres_each(&database, sql, PARAMETERS(found.pipeline, found.name, window, since, until), print_row,
                      &out) == 0) {
        SCOPED_TEXT newest = find_window(&database, &found, filter, NEWEST_BEFORE, "infinity");
        say("'%s' has no data in that range; its newest window starts at %s", found.name, newest);
    }
    table_flush(&out);
    PQclear(found.rows);
    postgres_close(&database);
    return EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    PIPELINE_OPTION("needed if several have the metric", false),
    {"key", "KEY", "only this key's series", .value = &key},
    {"tag", "NAME[=VALUE]", "only series with this tag; repeats", .add = add_tag},
    {"by", "TAG|key|tags", "a row for each value, not one for all series; repeats", .add = add_group},
    {"stat", "NAME,...", "sum, count, avg, min, max, last, distinct, or a quantile: p95, 0.999",
     .add = add_statistics},
    {"window", "DURATION", "the time that a row covers (default: the pipeline's finest window)",
     .value = &window},
    TIME_OPTIONS(times),
    {"kind", "KIND", "counter, gauge, histogram or distinct, if the name has several", .value = &kind},
    {"chart", NULL, "draw the first statistic as bars", .value = &as_chart},
    {0},
};

const program_command query_command = {
    .name = "query",
    .about = {"query METRIC --postgres CONNINFO [OPTION]...", "Prints a metric as a table or a chart.",
              options},
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
