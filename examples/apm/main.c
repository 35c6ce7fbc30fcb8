/* windrow-apm: metrics, incidents and alerts from a topic of transactions keyed by app. */
#include "apm/processor.h"
#include "apm/settings.h"
#include "common/apps.h"
#include "common/program.h"
#include "common/report.h"
#include "common/run.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

static apm shared = {.alerts = {.topic = "sidekiq_out", .job_class = "AlertJob", .queue = "default"}};

static const program_option options[] = {
    PROGRAM_PIPELINE_OPTIONS,
    {"alert-topic", "TOPIC", "where alerts go as jobs (default sidekiq_out)", .value = &shared.alerts.topic},
    {"alert-class", "CLASS", "their Ruby class (default AlertJob)", .value = &shared.alerts.job_class},
    {"alert-queue", "QUEUE", "their Sidekiq queue (default: default)", .value = &shared.alerts.queue},
    {"window", "DURATION", "a window size (default 1m and 1h); repeats", .setting = "window"},
    {"grace", "DURATION", "how long a window stays open past its end (default 5s)", .setting = "grace"},
    {"threads", "N", "worker threads (default: the cores, up to 4)", .setting = "threads"},
    {"memory", "SIZE", "the memory budget (default 256MiB)", .setting = "memory"},
    {"until-end", NULL, "exit once all that the topics hold now is stored", .setting = "until_end"},
    MONITOR_OPTION,
    {0},
};

static const program about = {
    .usage = "--brokers HOSTS --topic TOPIC --postgres CONNINFO --pipeline NAME [OPTION]...",
    .summary =
        "Turns windrow.apm.Payload records, keyed by app, into the view apm.actions, the table\n"
        "apm.incidents, and a Sidekiq job for each alert.\n"
        "SIGTERM or Ctrl-C stores what it holds and exits. SIGUSR1 shows the settings cache's figures.",
    .options = options,
};

static void set_default_windows(wr_config *config) {
    wr_error error;
    check(wr_config_set(config, "window", "1m", &error), &error);
    check(wr_config_set(config, "window", "1h", &error), &error);
    /* After a file, even an empty one, the next `window` replaces the list. */
    check(wr_config_load(config, "/dev/null", &error), &error);
}

static void check_alert_target(const wr_config *config, const alert_target *target) {
    char topic[TOPIC_NAME_BYTES];
    if (!topic_of_app(topic, target->topic, APP_PLACEHOLDER))
        die(EXIT_USAGE, "--alert-topic takes 1 to 249 letters, digits, dots, underscores and hyphens");
    for (size_t i = 0; wr_config_get(config, "topic", i); i++) {
        if (strcmp(wr_config_get(config, "topic", i), topic) == 0)
            die(EXIT_USAGE, "--alert-topic must not be a topic of payloads");
    }
    if (!*target->job_class) die(EXIT_USAGE, "--alert-class must name a Ruby class");
}

static atomic_bool wants_cache_stats;

static void ask_for_cache_stats(int signal_number) {
    (void)signal_number;
    wants_cache_stats = true;
}

static void tick(void *progress) {
    report_progress(progress);
    if (!atomic_exchange(&wants_cache_stats, false)) return;
    wr_cache_stats cache;
    wr_cache_read_stats(shared.settings, &cache);
    say("settings cache: %" PRIu64 " apps, %" PRIu64 " hits, %" PRIu64 " queries for misses", cache.keys,
        cache.hits, cache.loads);
}

static void run(const wr_config *config) {
    wr_processor processor = apm_processor(&shared);
    wr_engine *engine;
    wr_pipeline *pipeline;
    wr_error error;
    check(wr_engine_create(&engine, config, &error), &error);
    check(wr_pipeline_create(&pipeline, engine, config, &processor, &error), &error);
    report progress = report_begin(pipeline);
    wr_status status = run_engine(engine, config, tick, &progress, &error);
    report_end(&progress, status == WR_OK);
    end_engine(engine, status, &error);
}

int main(int argc, char **argv) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ask_for_cache_stats, .sa_flags = SA_RESTART}, NULL);
    wr_config *config = create_config();
    set_default_threads(config);
    set_default_windows(config);
    if (parse_options(config, &about, argc, argv) < argc)
        die(EXIT_USAGE, "an argument belongs to no option; put a value that has spaces in quotes");
    require_settings(config, &about);
    check_alert_target(config, &shared.alerts);

    wr_error error;
    shared.alerts.judges_all = wr_config_get_number(config, "until_end") == 1;
    shared.pipeline = wr_str(wr_config_get(config, "pipeline", 0));
    check(create_settings_cache(&shared.settings, config, &error), &error);
    monitor_add((wr_monitored){"settings", .cache = shared.settings});
    run(config);
    wr_cache_destroy(shared.settings);
    wr_config_destroy(config);
    return EXIT_SUCCESS;
}
