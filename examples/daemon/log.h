/* The daemon's logger belongs to its event loop. Other threads reach it through a queue that never makes
 * them wait. */
#ifndef EXAMPLES_DAEMON_LOG_H
#define EXAMPLES_DAEMON_LOG_H

#include <stdatomic.h>
#include <windrow/config.h>

typedef struct log_queue {
    int read_fd, write_fd;
    atomic_uint dropped;
} log_queue;

bool log_open(log_queue *out);
void log_close(log_queue *queue);

/* A wr_log_fn. Any thread. */
void log_post(void *queue, wr_log_level level, const char *message);

/* For the loop: writes what is queued to standard error, with the priorities that journald reads. */
void log_drain(log_queue *queue);

#endif
