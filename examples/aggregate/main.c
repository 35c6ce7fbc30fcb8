/* windrow-aggregate: runs one of the ready processors over a topic. */
#include "common/program.h"
#include "common/run.h"

#include <stdlib.h>
#include <strings.h>

static const program_option options[] = {
    PROGRAM_PIPELINE_OPTIONS,
    {"format", "FORMAT", "protobuf, statsd, dogstatsd or json", .setting = "format", .required = true},
    {"window", "DURATION", "a window size (default 60s); repeats", .setting = "window"},
    {"grace", "DURATION", "how long a window stays open past its end (default 5s)", .setting = "grace"},
    {"threads", "N", "worker threads (default: the cores, up to 4)", .setting = "threads"},
    {"memory", "SIZE", "the memory budget (default 256MiB)", .setting = "memory"},
    {"until-end", NULL, "exit once all that the topics hold now is stored", .setting = "until_end"},
    MONITOR_OPTION,
    {"time", "FIELD", "json: the event's time (default: the record's)", .setting = "json.time"},
    {"time-format", "PATTERN", "json: a strptime pattern for that time", .setting = "json.time_format"},
    {"key", "FIELD|none", "json: the series' key (default: the record's)", .setting = "json.key"},
    {"where", "FIELD=VALUE", "json: count only such events; repeats", .setting = "json.where"},
    {"tag", "FIELD", "json: a tag of every metric; repeats", .setting = "json.tag"},
    {"sum", "FIELD", "json: a number to add up; repeats", .setting = "json.sum"},
    {"gauge", "FIELD", "json: a number whose last value is kept; repeats", .setting = "json.gauge"},
    {"histogram", "FIELD", "json: a number whose quantiles are kept; repeats", .setting = "json.histogram"},
    {"distinct", "FIELD", "json: a value to count distinctly; repeats", .setting = "json.distinct"},
    {0},
};

static const program about = {
    .usage = "--brokers HOSTS --topic TOPIC --postgres CONNINFO --pipeline NAME --format FORMAT [OPTION]...",
    .summary = "Aggregates Kafka topics into the Postgres view windrow.metrics, exactly once.\n"
               "SIGTERM or Ctrl-C stores what it holds and exits.",
    .options = options,
};

static wr_processor line_or_protobuf_processor(const wr_config *config, const char *format) {
    for (const program_option *option = options; option->name; option++) {
        bool for_json = strncmp(option->setting, "json.", strlen("json.")) == 0;
        if (for_json && wr_config_get(config, option->setting, 0))
            die(EXIT_USAGE, "--%s applies only to --format json", option->name);
    }
    if (strcasecmp(format, "statsd") == 0) return wr_statsd_processor();
    if (strcasecmp(format, "dogstatsd") == 0) return wr_dogstatsd_processor();
    return wr_protobuf_processor();
}

static void run_json(const wr_config *config) {
#ifdef HAVE_JSON
    wr_processor processor;
    wr_error error;
    check(wr_json_processor_create(&processor, config, &error), &error);
    run_pipeline(config, &processor);
    wr_json_processor_destroy(&processor);
#else
    (void)config;
    die(EXIT_USAGE, "this build has no JSON format: install simdjson and build again");
#endif
}

int main(int argc, char **argv) {
    wr_config *config = create_config();
    set_default_threads(config);
    if (parse_options(config, &about, argc, argv) < argc)
        die(EXIT_USAGE, "an argument belongs to no option; put a value that has spaces in quotes");
    require_settings(config, &about);

    const char *format = wr_config_get(config, "format", 0);
    if (strcasecmp(format, "json") == 0) {
        run_json(config);
    } else {
        wr_processor processor = line_or_protobuf_processor(config, format);
        run_pipeline(config, &processor);
    }
    wr_config_destroy(config);
    return EXIT_SUCCESS;
}
