#include "base/settings.h"

#include "base/utf8.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_PIPELINE_BYTES = 200, MAX_TOPIC_BYTES = 249 };

bool wr_is_printable(const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xC2 && at[1] < 0xA0;
        if (*at < ' ' || *at == 0x7F || is_c1_control) return false;
    }
    return wr_text_is_storable(wr_str(text));
}

static const char *parse_in_range(int64_t *out, const wr_setting_row *row, wr_text text) {
    int64_t least = 0, most = 0;
    wr_quantity_parse(&least, wr_str(row->least), row->measure);
    wr_quantity_parse(&most, wr_str(row->most), row->measure);
    const char *problem = wr_quantity_parse(out, text, row->measure);
    if (problem) return problem;
    return *out < least || *out > most ? "out of range" : NULL;
}

static const char *parse_quantity(void *field, const wr_setting_row *row, const wr_strings *values) {
    return parse_in_range(field, row, wr_str(values->items[0]));
}

static const char *check_quantity(void *, const wr_setting_row *row, const wr_strings *values) {
    int64_t unused;
    return parse_quantity(&unused, row, values);
}

static const char *parse_boolean(void *field, const wr_setting_row *, const wr_strings *values) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(values->items[0], words[i]) != 0) continue;
        *(bool *)field = i % 2;
        return NULL;
    }
    return "expected true or false";
}

/* The row's range lists the choices. */
static const char *parse_choice(void *, const wr_setting_row *row, const wr_strings *values) {
    const char *value = values->items[0];
    for (const char *choice = row->about.range; *choice; choice += strspn(choice, ", ")) {
        size_t size = strcspn(choice, ",");
        if (strlen(value) == size && strncasecmp(choice, value, size) == 0) return NULL;
        choice += size;
    }
    return "not one of the choices";
}

static const char *parse_text(void *field, const wr_setting_row *, const wr_strings *values) {
    *(const char **)field = values->items[0];
    return NULL;
}

static const char *parse_name(void *field, const wr_setting_row *row, const wr_strings *values) {
    const char *name = values->items[0];
    if (!*name) return "it is empty";
    if (!wr_is_printable(name)) return "it must be printable UTF-8";
    return parse_text(field, row, values);
}

static const char *parse_pipeline(void *field, const wr_setting_row *row, const wr_strings *values) {
    return strlen(values->items[0]) > MAX_PIPELINE_BYTES ? "it is too long" : parse_name(field, row, values);
}

static const char *parse_topics(void *field, const wr_setting_row *, const wr_strings *values) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const char *newest = values->items[values->count - 1];
    size_t size = strlen(newest);
    if (strchr(newest, ',')) return "give the setting once for each topic";
    if (size == 0 || size > MAX_TOPIC_BYTES || strspn(newest, allowed) < size) return "not a topic's name";
    for (size_t i = 0; i + 1 < values->count; i++) {
        if (strcmp(values->items[i], newest) == 0) return "it is given twice";
    }
    *(wr_strings *)field = *values;
    return NULL;
}

static const char *parse_extensions(void *field, const wr_setting_row *, const wr_strings *values) {
    const char *newest = values->items[values->count - 1];
    if (*newest == '=' || !strchr(newest, '=')) return "expected NAME=VALUE";
    if (values->count > WR_MAX_TOKEN_EXTENSIONS) return "there are at most 16";
    *(wr_strings *)field = *values;
    return NULL;
}

static const char *parse_windows(void *field, const wr_setting_row *row, const wr_strings *values) {
    wr_window_sizes *sizes = field;
    sizes->count = 0;
    for (size_t i = 0; i < values->count; i++) {
        int64_t size = 0;
        const char *problem = parse_in_range(&size, row, wr_str(values->items[i]));
        if (problem) return problem;
        size_t at = 0;
        while (at < sizes->count && sizes->ms[at] < size) at++;
        if (at < sizes->count && sizes->ms[at] == size) continue;
        if (sizes->count == WR_MAX_WINDOW_SIZES) return "a pipeline has at most 8 window sizes";
        memmove(&sizes->ms[at + 1], &sizes->ms[at], (sizes->count++ - at) * sizeof *sizes->ms);
        sizes->ms[at] = size;
    }
    return NULL;
}

static const char *parse_retention(wr_retention *rule, const wr_setting_row *row, const char *text) {
    const char *equals = strchr(text, '=');
    *rule = (wr_retention){0};
    if (!equals) return parse_in_range(&rule->keep_ms, row, wr_str(text));
    const char *problem =
        parse_in_range(&rule->window_size_ms, wr_setting_find("window"), wr_span(text, equals - text));
    return problem ? problem : parse_in_range(&rule->keep_ms, row, wr_str(equals + 1));
}

static const char *parse_retentions(void *field, const wr_setting_row *row, const wr_strings *values) {
    wr_retentions *rules = field;
    rules->count = 0;
    for (size_t i = 0; i < values->count; i++) {
        wr_retention rule;
        const char *problem = parse_retention(&rule, row, values->items[i]);
        if (problem) return problem;
        size_t at = 0;
        while (at < rules->count && rules->items[at].window_size_ms != rule.window_size_ms) at++;
        if (at > WR_MAX_WINDOW_SIZES) return "there are more retentions than window sizes";
        rules->items[at] = rule;
        if (at == rules->count) rules->count++;
    }
    return NULL;
}

#define ONCE .repeats = false
#define REPEATS .repeats = true
#define SECRET .secret = true
#define FIELD(name) offsetof(wr_config, name)
#define MEASURED(name, type, measure, parser, field, least, most, fallback, how, help)                       \
    {{name, type, least " to " most, fallback, help, how}, parser, FIELD(field), measure, least, most}
#define NUMBER(name, field, least, most, fallback, help)                                                     \
    MEASURED(name, "integer", WR_MEASURE_COUNT, parse_quantity, field, least, most, fallback, ONCE, help)
#define DURATION(name, field, least, most, fallback, help)                                                   \
    MEASURED(name, "duration", WR_MEASURE_MS, parse_quantity, field, least, most, fallback, ONCE, help)
/* No field holds these: programs ask for them by name. */
#define PROGRAM_QUANTITY(name, type, measure, least, most, fallback, help)                                   \
    {{name, type, least " to " most, fallback, help, ONCE}, check_quantity, 0, measure, least, most}
#define PROGRAM_NUMBER(name, ...) PROGRAM_QUANTITY(name, "integer", WR_MEASURE_COUNT, __VA_ARGS__)
#define PROGRAM_DURATION(name, ...) PROGRAM_QUANTITY(name, "duration", WR_MEASURE_MS, __VA_ARGS__)
#define PROGRAM_SIZE(name, ...) PROGRAM_QUANTITY(name, "size", WR_MEASURE_BYTES, __VA_ARGS__)
#define PROGRAM_TEXT(name, how, help)                                                                        \
    {                                                                                                        \
        .about = { name, "text", "", "", help, how }                                                         \
    }
#define JSON(name, type, how, help)                                                                          \
    {                                                                                                        \
        .about = { "json." name, type, "", "", help, how }                                                   \
    }

const wr_setting_row wr_setting_rows[] = {
    {.about = {"postgres", "text", "", "",
               "The engine's database: a libpq connection string or URI. What it leaves out comes from "
               "libpq's environment variables.",
               SECRET},
     .parse = parse_text,
     .field = FIELD(postgres)},
    MEASURED("memory", "size", WR_MEASURE_BYTES, parse_quantity, memory_bytes, "16MiB", "16TiB", "256MiB",
             ONCE, "The engine's budget for open windows, sealed batches and prefetched records."),
    NUMBER("writers", writers, "1", "64", "2",
           "The most connections that one pipeline writes on at once. The engine keeps three more."),
    DURATION("store_timeout", store_timeout_ms, "100ms", "1h", "30s",
             "How long the engine waits for the store to answer before it reconnects and tries again."),
    DURATION("start_timeout", start_timeout_ms, "100ms", "1h", "5s",
             "How long the engine waits for each server at the start before it gives up."),
    DURATION(
        "stop_timeout", stop_timeout_ms, "0", "1h", "20s",
        "How long the engine may take to store what it holds, when a program is signalled or destroys it."),
    DURATION("stuck_after", stuck_after_ms, "100ms", "1d", "30s",
             "The engine reports a callback that has run this long."),

    {.about = {"pipeline", "text", "1 to 200 bytes", "",
               "The pipeline's name: its consumer group, and the `pipeline` column of what it stores.", ONCE},
     .parse = parse_pipeline,
     .field = FIELD(pipeline)},
    {.about = {"brokers", "text", "", "", "Kafka's bootstrap servers: `host:port`, separated by commas.",
               ONCE},
     .parse = parse_name,
     .field = FIELD(brokers)},
    {.about = {"topic", "text", "1 to 249 letters, digits, dots, underscores and hyphens", "",
               "A topic to read, or a producer's topic.", REPEATS},
     .parse = parse_topics,
     .field = FIELD(topics)},
    {.about = {WR_KAFKA_PREFIX "PROPERTY", "text", "", "",
               "Any librdkafka property, such as `kafka.security.protocol`. Those that exactness depends "
               "on cannot be changed.",
               SECRET}},
    {.about = {"oauth.token_file", "text", "", "",
               "A file that something else keeps filled with a current OAuth token for Kafka.", ONCE},
     .parse = parse_name,
     .field = FIELD(token_file)},
    DURATION("oauth.interval", token_interval_ms, "1s", "1d", "30s", "How often that file is read again."),
    {.about = {"oauth.extension", "NAME=VALUE", "", "", "A SASL extension that goes with each token.",
               REPEATS},
     .parse = parse_extensions,
     .field = FIELD(token_extensions)},
    MEASURED("window", "duration", WR_MEASURE_MS, parse_windows, windows, "100ms", "366d", "60s", REPEATS,
             "A window size; up to 8, each a multiple of the smallest. Windows align to the Unix epoch."),
    DURATION("grace", grace_ms, "0", "7d", "5s",
             "How long a window stays open past its end. Later data still counts, in a further row."),
    NUMBER("threads", threads, "1", "256", "1", "Worker threads, each a member of the consumer group."),
    DURATION("checkpoint_interval", checkpoint_interval_ms, "10ms", "1d", "60s",
             "The longest that progress goes unstored while no window closes."),
    DURATION("revoke_timeout", revoke_timeout_ms, "0", "1h", "10s",
             "How long a rebalance waits for all revoked partitions to be stored. The next owner reads "
             "again what was not."),
    NUMBER("max_series_per_key", max_series_per_key, "0", "1000000000", "0",
           "Past this many series for one key in a window, updates go to one overflow series per metric. "
           "0 is no cap."),
    NUMBER("max_initial_rejects", max_initial_rejects, "0", "1000000000", "1000",
           "A new pipeline that rejects this many records before it accepts one stops and stores nothing. "
           "0 turns the check off."),
    MEASURED("retention", "duration, or WINDOW=duration", WR_MEASURE_MS, parse_retentions, retentions, "0",
             "100000d", "", REPEATS,
             "How long windows are kept: `30d` for all sizes, `1m=7d` for one. None, or 0, is for ever."),
    DURATION("maintenance_interval", maintenance_interval_ms, "10ms", "1d", "10s",
             "How often tables are prepared, compacted and expired."),
    {.about = {"until_end", "boolean", "", "false",
               "End the run once all that the topics held at its start is stored.", ONCE},
     .parse = parse_boolean,
     .field = FIELD(until_end)},
    NUMBER("write_budget", write_budget, "0", "1000000000", "0",
           "Rows a second that all of the pipeline's processes may write together. 0 is no limit."),
    NUMBER("alarm_lag_records", alarm_lag_records, "0", "1000000000000", "0",
           "The backlog, in records, that raises the pipeline's alarm. 0 is never."),
    DURATION("alarm_lag", alarm_lag_ms, "0", "366d", "0",
             "The age of the backlog that raises the pipeline's alarm. 0 is never."),
    {.about =
         {"spread_hot_keys", "boolean", "", "false",
          "A producer spreads a key that would overload its partition, and so gives up that key's order.",
          ONCE},
     .parse = parse_boolean,
     .field = FIELD(spread_hot_keys)},
    NUMBER("spread_partitions", spread_partitions, "2", "10000", "20",
           "The most partitions over which one hot key is spread."),

    {.about = {"format", "choice", "protobuf, statsd, dogstatsd, json", "",
               "What records hold, for `windrow-aggregate`.", ONCE},
     .parse = parse_choice},
    JSON("time", "field", ONCE, "The event's time. Without it, the record's timestamp."),
    JSON("time_format", "text", ONCE, "A `strptime` pattern for times in an unusual or ambiguous form."),
    JSON("key", "field, or none", ONCE, "The series' key, in place of the record's."),
    JSON("where", "FIELD=VALUE", REPEATS, "Count only events whose field has this value."),
    JSON("tag", "field", REPEATS, "A tag of every metric."),
    JSON("sum", "field", REPEATS, "A number to add up, as a counter."),
    JSON("gauge", "field", REPEATS, "A number whose last, least and greatest values are kept."),
    JSON("histogram", "field", REPEATS, "A number whose quantiles are kept."),
    JSON("distinct", "field", REPEATS, "A value whose different occurrences are counted."),

    PROGRAM_TEXT("monitor", ONCE,
                 "Where a program serves `/metrics`, `/health` and `/ready`, written like `listen`. Without "
                 "it, nowhere."),
    PROGRAM_TEXT("listen", ONCE,
                 "Where a program serves HTTP: `PORT` or `HOST:PORT`. The host is 127.0.0.1 unless named; "
                 "port 0 takes a free one."),
    PROGRAM_NUMBER("http.threads", "1", "256", "1", "Threads that serve HTTP."),
    PROGRAM_NUMBER("http.max_connections", "1", "1000000", "4096", "Further connections are closed at once."),
    PROGRAM_DURATION("http.request_timeout", "100ms", "1h", "10s",
                     "How long a client may take to send a whole request, and again to read the answer."),
    PROGRAM_DURATION("http.idle_timeout", "100ms", "1d", "75s",
                     "How long a connection is kept between requests."),
    PROGRAM_SIZE("http.body_memory", "1KiB", "1024GiB", "64MiB",
                 "For all bodies, inflated ones too, until each is answered. Past it, requests get 503."),

    PROGRAM_TEXT("ingest.route", REPEATS, "`/PATH=FORMAT:TOPIC`: a further path of `windrow-ingest`."),
    PROGRAM_TEXT("ingest.keys", ONCE, "The file of API keys and app ids."),
    PROGRAM_TEXT("ingest.keys_query", ONCE, "A query of `postgres` that gives API keys and app ids."),
    PROGRAM_DURATION("ingest.keys_interval", "10ms", "1d", "5s", "How often the keys are read again."),
    PROGRAM_SIZE("ingest.max_body", "1B", "16MiB", "1MB", "The largest body, both as sent and inflated."),
    PROGRAM_DURATION("ingest.ack_timeout", "100ms", "5m", "5s",
                     "How long a request waits for Kafka before it gets 503."),

    PROGRAM_TEXT(
        "sidekiq.redis", SECRET,
        "Sidekiq's Redis, for `windrow-sidekiq`: `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`."),
    PROGRAM_TEXT("sidekiq.password", SECRET, "Redis's password, in place of the URL's."),
    PROGRAM_SIZE("sidekiq.max_memory", "0", "16TiB", "0",
                 "The bridge pauses while Redis uses this much. 0 is 80% of Redis's `maxmemory`, or 1GiB if "
                 "it has none."),
    PROGRAM_NUMBER("sidekiq.max_queue_length", "0", "1000000000", "0",
                   "The bridge pauses at a job whose queue is this long. 0 is no limit."),
};

const size_t wr_setting_count = sizeof wr_setting_rows / sizeof *wr_setting_rows;

static bool names_row(const char *name, const char *row_name) {
    const size_t prefix = sizeof WR_KAFKA_PREFIX - 1;
    if (strncmp(row_name, WR_KAFKA_PREFIX, prefix) == 0)
        return strncasecmp(name, WR_KAFKA_PREFIX, prefix) == 0 && name[prefix];
    while (*name && (*name == '-' ? '_' : tolower((unsigned char)*name)) == *row_name) name++, row_name++;
    return !*name && !*row_name;
}

const wr_setting_row *wr_setting_find(const char *name) {
    for (size_t i = 0; i < wr_setting_count; i++) {
        if (names_row(name, wr_setting_rows[i].about.name)) return &wr_setting_rows[i];
    }
    return NULL;
}

int64_t wr_config_get_number(const wr_config *config, const char *name) {
    const wr_setting_row *row = wr_setting_find(name);
    if (row && row->parse == parse_boolean) {
        bool flag = false;
        parse_boolean(&flag, row, &config->given[row - wr_setting_rows].values);
        return flag;
    }
    int64_t number = -1;
    if (row && (row->parse == parse_quantity || row->parse == check_quantity))
        wr_quantity_parse(&number, wr_str(wr_config_get(config, name, 0)), row->measure);
    return number;
}
