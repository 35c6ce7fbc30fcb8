/* In place of monitor.c, where libmicrohttpd is missing. */
#include "common/monitor.h"
#include "common/program.h"

void monitor_add(wr_monitored item) {
    (void)item;
}

void monitor_start(const wr_config *config, readiness_check check_ready, void *) {
    (void)check_ready;
    if (wr_config_get(config, "monitor", 0))
        die(EXIT_USAGE, "this build cannot serve --monitor: install libmicrohttpd and build again");
}

void monitor_stop(void) {
}
