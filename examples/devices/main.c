/* windrow-devices: a registry of devices and their push tokens, with a queue, tables and a write budget
 * for each app. See docs/devices.md. */
#include "common/commands.h"
#include "common/monitor.h"
#include "devices/commands.h"

const char *topic_option, *connections_option, *rate_option, *progress_option;

static const program_option only_postgres[] = {PROGRAM_POSTGRES_OPTION(true), {0}};

static const program_option run_options[] = {
    PROGRAM_BROKERS_OPTION,
    PROGRAM_POSTGRES_OPTION(true),
    {"alarm-lag", "DURATION", "the age of a backlog that raises its app's alarm (default 60s)",
     .setting = "alarm_lag"},
    {"alarm-records", "N", "the size of a backlog that does (default: none)", .setting = "alarm_lag_records"},
    {"memory", "SIZE", "the memory that all apps share (default 256MiB)", .setting = "memory"},
    MONITOR_OPTION,
    {0},
};

static const program_option add_options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    {"topic", "TOPIC", "the app's own topic (default devices.{app})", .value = &topic_option},
    {"budget", "N", "device rows a second (default 0: no limit)", .setting = "write_budget"},
    {0},
};

static const program_option export_options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    {"connections", "N", "how many read side by side (default 4)", .value = &connections_option},
    {"rate", "N", "tokens a second at most (default 0: no limit)", .value = &rate_option},
    {"progress", NULL, "show progress even if standard error is no terminal", .value = &progress_option},
    {0},
};

static const program_command commands[] = {
    {"run",
     {"run --brokers HOSTS --postgres CONNINFO [OPTION]...",
      "Keeps every app's tables up to date.\n"
      "Follows changes to the list of apps. SIGTERM or Ctrl-C stores what it holds and exits.",
      run_options},
     0,
     0,
     run_registry},
    {"add",
     {"add APP --postgres CONNINFO [OPTION]...", "Adds an app, and makes its tables.", add_options},
     1,
     1,
     add_app},
    {"budget",
     {"budget APP N --postgres CONNINFO",
      "Changes how many device rows a second an app may write.\n0 lifts the limit.", only_postgres},
     2,
     2,
     set_budget},
    {"remove",
     {"remove APP --postgres CONNINFO",
      "Stops reading an app's topic.\nIts tables stay, and adding it again goes on where it stopped.",
      only_postgres},
     1,
     1,
     remove_app},
    {"list",
     {"list --postgres CONNINFO", "Lists the apps, as lines of JSON.", only_postgres},
     0,
     0,
     list_apps},
    {"lookup",
     {"lookup APP TOKEN --postgres CONNINFO",
      "Prints the device that holds a token, as JSON.\nExits with 1 if none does.", only_postgres},
     2,
     2,
     look_up_token},
    {"export",
     {"export APP --postgres CONNINFO [OPTION]...",
      "Prints all of an app's tokens, one a line.\nThey are those of one moment, each once, in no order.",
      export_options},
     1,
     1,
     export_tokens},
    {0},
};

int main(int argc, char **argv) {
    wr_config *config = create_config();
    check(wr_config_set(config, "checkpoint_interval", "100ms", NULL), NULL);
    check(wr_config_set(config, "alarm_lag", "60s", NULL), NULL);
    /* There is no format to get wrong, and a new app's bad events must not keep its good ones out. */
    check(wr_config_set(config, "max_initial_rejects", "0", NULL), NULL);
    int exit_code = run_command(config, commands, argc, argv);
    wr_config_destroy(config);
    return exit_code;
}
