/* /metrics, /health and /ready, at the setting `monitor`. For the main thread. run_engine does all of this
 * for its engine. */
#ifndef EXAMPLES_COMMON_MONITOR_H
#define EXAMPLES_COMMON_MONITOR_H

#include <windrow/windrow.h>

/* clang-format off */
#define MONITOR_OPTION \
    {"monitor", "[HOST:]PORT", "serve /metrics, /health and /ready there (default: nowhere)", .setting = "monitor"}
/* clang-format on */

/* Runs on the monitor's thread. */
typedef wr_status (*readiness_check)(void *user, wr_error *why);

/* Before the start; up to 8. What it names must last until the stop. */
void monitor_add(wr_monitored item);

/* Does nothing without the setting. Exits if it cannot serve. */
void monitor_start(const wr_config *config, readiness_check check_ready, void *user);
void monitor_stop(void);

#endif
