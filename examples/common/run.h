/* Running until the work ends, or SIGINT or SIGTERM comes. For the main thread. */
#ifndef EXAMPLES_COMMON_RUN_H
#define EXAMPLES_COMMON_RUN_H

#include "common/monitor.h"

/* Runs an engine of one pipeline, with progress and closing statistics. Exits if it fails. Like
 * end_engine, it leaves the process only a moment to live. */
void run_pipeline(const wr_config *config, const wr_processor *processor);

/* Starts the monitor and the engine, and waits for its end; a signal stops it within `stop_timeout`. Calls
 * `tick`, which may be NULL, four times a second and once after the end. */
wr_status run_engine(wr_engine *engine, const wr_config *config, void (*tick)(void *user), void *user,
                     wr_error *error);

/* Takes what run_engine returned. Exits with the message after a failure, and else destroys the engine.
 * Call it last: two seconds later the process exits with 0. */
void end_engine(wr_engine *engine, wr_status status, const wr_error *error);

/* Makes `threads` default to the cores, up to 4. Call it before the options are parsed. */
void set_default_threads(wr_config *config);

/* For a program without an engine: from catch_stop_signals on, a signal makes await_stop return true,
 * at once and ever after. It returns false when the time is up. */
void catch_stop_signals(void);
bool await_stop(int timeout_ms);

#endif
