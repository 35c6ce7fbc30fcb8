/* windrow-targeting: picks a page's content for a user, and counts impressions and clicks. */
#include "common/commands.h"
#include "common/run.h"
#include "common/text.h"
#include "targeting/load.h"
#include "targeting/routes.h"

#include <limits.h>
#include <stdlib.h>
#ifdef HAVE_MIMALLOC
#include <mimalloc.h>
#endif

#define DEFAULT_ADDRESS "127.0.0.1:8081"
enum { LOSS_REPORT_MS = 1000, LONGEST_WAIT_MS = 600000 };

static const char *max_wait_text = "1000", *skips_preload;

static atomic_bool is_warm;

/* It can decide without Kafka and, once warm, without Postgres, so an outage must not turn traffic away. */
static wr_status check_warm(void *, wr_error *why) {
    return is_warm || explain(why, "pages and users are still being loaded") ? WR_OK : WR_RETRY;
}

static void start_monitor(const service *all, const wr_config *config) {
    monitor_add((wr_monitored){"pages", .cache = all->catalog.pages});
    monitor_add((wr_monitored){"users", .cache = all->catalog.users});
    monitor_add((wr_monitored){"impressions", .producer = all->impressions.producer});
    monitor_add((wr_monitored){"clicks", .producer = all->clicks.producer});
    monitor_start(config, check_warm, NULL);
}

static int serve(wr_config *config, char **operands) {
    (void)operands;
#ifdef HAVE_MIMALLOC
    /* Most of a decision's time goes on reaching one user among a million. Huge pages save a quarter. */
    mi_option_enable(mi_option_large_os_pages);
#endif
    int max_wait_ms = (int)read_number("--max-wait-ms", max_wait_text, 0, LONGEST_WAIT_MS);
    size_t threads = (size_t)wr_config_get_number(config, "http.threads");
    service all = {.readers = need_memory(calloc(threads, sizeof *all.readers))};
    catalog_open(&all.catalog, config);
    tally_open(&all.impressions, "impressions", config);
    tally_open(&all.clicks, "clicks", config);
    for (size_t i = 0; i < threads; i++) all.readers[i] = catalog_reader_open(&all.catalog, NULL, NULL);
    all.room = waiting_room_open(&all.catalog, max_wait_ms);

    catch_stop_signals();
    http_server *server = http_start(config, DEFAULT_ADDRESS, targeting_routes, &all);
    start_monitor(&all, config);
    if (!skips_preload) catalog_preload(&all.catalog, config);
    is_warm = true;
    bool is_sound = true;
    while (is_sound && !await_stop(LOSS_REPORT_MS))
        is_sound = tally_report_losses(&all.impressions) && tally_report_losses(&all.clicks);
    if (!is_sound) say("error: Kafka takes nothing more from this process, so it stops");

    http_stop(server);
    monitor_stop();
    double deadline = steady_seconds() + (double)wr_config_get_number(config, "stop_timeout") / 1000;
    is_sound &= tally_close(&all.impressions, deadline);
    is_sound &= tally_close(&all.clicks, deadline);
    waiting_room_close(all.room);
    for (size_t i = 0; i < threads; i++) catalog_reader_close(&all.readers[i]);
    free(all.readers);
    catalog_close(&all.catalog);
    return is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const program_option load_options[] = {PROGRAM_POSTGRES_OPTION(true), {0}};

static const program_option serve_options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    PROGRAM_BROKERS_OPTION,
    {"topic", "TOPIC", "the topic for impressions and clicks", .setting = "topic", .required = true},
    HTTP_OPTIONS(DEFAULT_ADDRESS),
    MONITOR_OPTION,
    {"memory", "SIZE", "the most for pages, users and segments (default 1GiB)", .setting = "memory"},
    {"max-wait-ms", "N", "how long a request waits for Postgres (default 1000)", .value = &max_wait_text},
    {"no-preload", NULL, "load pages and users only as they are asked for", .value = &skips_preload},
    {0},
};

static const program_command commands[] = {
    {"load",
     {"load --postgres CONNINFO FILE...",
      "Loads contents, pages and users from JSON files: all of them or, after any mistake, none.\n"
      "- is standard input. docs/targeting.md describes the files.",
      load_options},
     1,
     INT_MAX,
     load},
    {"serve",
     {"serve --postgres CONNINFO --brokers HOSTS --topic TOPIC [OPTION]...",
      "Answers GET /decide?page=ID&user=ID and /click?page=ID&content=ID, and counts both in Kafka.\n"
      "SIGTERM or Ctrl-C sends what it has counted and exits.",
      serve_options},
     0,
     0,
     serve},
    {0},
};

int main(int argc, char **argv) {
    wr_config *config = create_config();
    check(wr_config_set(config, "memory", "1GiB", NULL), NULL);
    check(wr_config_set(config, "spread_hot_keys", "true", NULL), NULL);
    int code = run_command(config, commands, argc, argv);
    wr_config_destroy(config);
    return code;
}
