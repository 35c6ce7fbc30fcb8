/* windrow-ingest: takes agents' payloads over HTTP, and sends each to Kafka under its app's id. */
#include "common/program.h"
#include "common/run.h"
#include "ingest/intake.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_ADDRESS "127.0.0.1:8080"
#define HEALTH_PATH "/health"

enum { WATCH_MS = 50, READY_WAIT_MS = 900 };

static const char *root_topic;

static const program_option options[] = {
    PROGRAM_BROKERS_OPTION,
    {"topic", "TOPIC", "where POST / goes; {app} in it stands for the app id", .value = &root_topic},
    {"format", "FORMAT", "what POST / takes: protobuf, statsd, dogstatsd or json", .setting = "format"},
    {"route", "/PATH=FORMAT:TOPIC", "the same for a further path; repeats", .setting = "ingest.route"},
    {"keys", "FILE", "an API key and its app id on each line", .setting = "ingest.keys"},
    {"keys-query", "SQL", "a query that gives API keys and app ids", .setting = "ingest.keys_query"},
    {"postgres", "CONNINFO", "the database of that query", .setting = "postgres"},
    {"max-body", "SIZE", "the largest body, as sent and inflated (default 1MB)",
     .setting = "ingest.max_body"},
    {"spread-hot-keys", NULL, "spread a busy app over partitions, giving up its order",
     .setting = "spread_hot_keys"},
    HTTP_OPTIONS(DEFAULT_ADDRESS),
    MONITOR_OPTION,
    {0},
};

static const program about = {
    .usage = "--brokers HOSTS --topic TOPIC --format FORMAT --keys FILE [OPTION]...",
    .summary = "Sends the body of each POST to Kafka, keyed by the app of its API key, and answers 202 once\n"
               "Kafka has it. SIGTERM or Ctrl-C finishes the requests under way and exits.",
    .options = options,
};

static void set(wr_config *config, const char *name, const char *value) {
    wr_error error;
    check(wr_config_set(config, name, value, &error), &error);
}

static bool has_topic(const wr_config *config, const char *topic) {
    const char *known;
    for (size_t i = 0; (known = wr_config_get(config, "topic", i)); i++)
        if (strcmp(known, topic) == 0) return true;
    return false;
}

/* Takes over `path`, whose allocation also holds the topic. */
static void add_route(intake *self, char *path, const char *format, const char *topic) {
    if (self->route_count == MAX_ROUTES) die(EXIT_USAGE, "there are more than %d routes", MAX_ROUTES);
    for (size_t i = 0; i < self->route_count; i++)
        if (strcmp(self->routes[i].path, path) == 0) die(EXIT_USAGE, "the path %s has two routes", path);
    if (!find_format(format)) die(EXIT_USAGE, "%s: the format is protobuf, statsd, dogstatsd or json", path);
    char longest_app[MAX_APP_ID_BYTES + 1] = "", name[TOPIC_NAME_BYTES];
    memset(longest_app, 'a', MAX_APP_ID_BYTES);
    if (!topic_of_app(name, topic, longest_app))
        die(EXIT_USAGE,
            "%s: a topic has 1 to 249 letters, digits, dots, underscores and hyphens, and one "
            "{app} may stand for 100 of them",
            path);
    self->routes[self->route_count++] =
        (intake_route){path, find_format(format), topic, strstr(topic, APP_PLACEHOLDER) != NULL};
}

static void parse_route(intake *self, const char *text) {
    char *path = need_memory(strdup(text)), *format = strchr(path, '=');
    char *topic = format ? strchr(format, ':') : NULL;
    if (path[0] != '/' || !topic || strpbrk(path, "*?"))
        die(EXIT_USAGE, "--route takes /PATH=FORMAT:TOPIC, such as /v1/events=json:events");
    *format++ = *topic++ = '\0';
    add_route(self, path, format, topic);
}

static void plan_routes(intake *self, wr_config *config) {
    const char *format = wr_config_get(config, "format", 0), *text;
    if (!root_topic && format) root_topic = wr_config_get(config, "topic", 0);
    if (root_topic && !format) die(EXIT_USAGE, "--topic needs --format FORMAT; see --help");
    if (root_topic) {
        char route[2 * TOPIC_NAME_BYTES];
        snprintf(route, sizeof route, "/=%s:%s", format, root_topic);
        parse_route(self, route);
    }
    for (size_t i = 0; (text = wr_config_get(config, "ingest.route", i)); i++) parse_route(self, text);
    if (self->route_count == 0) die(EXIT_USAGE, "--topic TOPIC or --route is required; see --help");

    /* The producer then checks at its start that they exist. */
    for (const intake_route *route = self->routes; route < self->routes + self->route_count; route++)
        if (!route->has_topic_per_app && !has_topic(config, route->topic)) set(config, "topic", route->topic);
}

static wr_config *configure(int argc, char **argv) {
    wr_config *config = create_config();
    set(config, "kafka.message.max.bytes", "20000000"); /* the limits are ingest.max_body and the topic's */
    set(config, "kafka.queue.buffering.max.kbytes", "2147483647"); /* the limit is http.body_memory */
    /* An app's topic may be missing, and be made at any time. */
    set(config, "kafka.topic.metadata.propagation.max.ms", "1000");
    set(config, "kafka.topic.metadata.refresh.interval.ms", "2000");
    set(config, "kafka.metadata.max.age.ms", "900000");
    if (parse_options(config, &about, argc, argv) < argc)
        die(EXIT_USAGE, "an argument belongs to no option; put a value that has spaces in quotes");
    require_settings(config, &about);
    char timeout[24];
    snprintf(timeout, sizeof timeout, "%" PRId64, wr_config_get_number(config, "ingest.ack_timeout"));
    set(config, "kafka.message.timeout.ms", timeout);
    if (wr_config_get_number(config, "ingest.max_body") > wr_config_get_number(config, "http.body_memory"))
        die(EXIT_USAGE, "http.body_memory must be at least --max-body");
    return config;
}

static void report_health(http_request *request, void *) {
    http_respond_line(request, 200, "ok");
}

static wr_producer_totals totals_of(const intake *self) {
    wr_producer_totals totals;
    wr_producer_stats(self->producer, &totals);
    return totals;
}

static wr_status check_kafka(void *producer, wr_error *why) {
    return wr_producer_check_ready(producer, READY_WAIT_MS, why);
}

static void serve(intake *self, const wr_config *config) {
    http_route routes[MAX_ROUTES + 2] = {{.method = "GET", .path = HEALTH_PATH, .handle = report_health}};
    for (size_t i = 0; i < self->route_count; i++)
        routes[i + 1] = (http_route){"POST", self->routes[i].path, intake_handle, intake_admit,
                                     wr_config_get_number(config, "ingest.max_body")};
    catch_stop_signals();
    http_server *server = http_start(config, DEFAULT_ADDRESS, routes, self);
    monitor_add((wr_monitored){.producer = self->producer});
    monitor_start(config, check_kafka, self->producer);
    double interval_s = (double)wr_config_get_number(config, "ingest.keys_interval") / 1000;
    for (double refreshed_s = steady_seconds(); !await_stop(WATCH_MS) && !totals_of(self).is_broken;) {
        if (steady_seconds() - refreshed_s < interval_s) continue;
        keyring_refresh(self->keys);
        refreshed_s = steady_seconds();
    }
    http_stop(server);
    monitor_stop();
}

int main(int argc, char **argv) {
    wr_config *config = configure(argc, argv);
    intake self = {0};
    plan_routes(&self, config);
    self.keys = keyring_open(config);
    wr_error error;
    check(wr_producer_create(&self.producer, config, &error), &error);
    size_t threads = wr_config_get_number(config, "http.threads");
    self.inflaters = need_memory(calloc(threads, sizeof *self.inflaters));
    for (size_t i = 0; i < threads; i++)
        inflater_init(&self.inflaters[i], wr_config_get_number(config, "ingest.max_body"));

    serve(&self, config);

    wr_producer_totals totals = totals_of(&self);
    say("acknowledged=%" PRIu64 " failed=%" PRIu64 " refused=%" PRIu64 " spread=%" PRIu64,
        totals.records_sent, totals.records_failed, totals.records_refused, totals.records_spread);
    if (totals.is_broken) die(EXIT_FAILURE, "Kafka takes nothing more from this process; start it again");
    wr_producer_destroy(self.producer);
    for (size_t i = 0; i < threads; i++) inflater_free(&self.inflaters[i]);
    free(self.inflaters);
    for (size_t i = 0; i < self.route_count; i++) free(self.routes[i].path);
    keyring_close(self.keys);
    wr_config_destroy(config);
    return EXIT_SUCCESS;
}
