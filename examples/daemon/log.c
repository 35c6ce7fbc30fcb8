#include "log.h"

#include <stdio.h>
#include <sys/socket.h>
#include <syslog.h>
#include <unistd.h>

enum { LINE_BYTES = 2048 };

bool log_open(log_queue *out) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) return false;
    *out = (log_queue){.read_fd = ends[0], .write_fd = ends[1]};
    return true;
}

void log_close(log_queue *queue) {
    log_drain(queue);
    close(queue->read_fd);
    close(queue->write_fd);
}

void log_post(void *queue, wr_log_level level, const char *message) {
    static const int priorities[] = {
        [WR_LOG_ERROR] = LOG_ERR, [WR_LOG_WARNING] = LOG_WARNING, [WR_LOG_INFO] = LOG_INFO};
    if (level > WR_LOG_INFO) return;
    log_queue *to = queue;
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "<%d>%s", priorities[level], message);
    if (write(to->write_fd, line, strlen(line)) < 0) to->dropped++;
}

void log_drain(log_queue *queue) {
    char line[LINE_BYTES];
    for (ssize_t size; (size = read(queue->read_fd, line, sizeof line)) > 0;)
        fprintf(stderr, "%.*s\n", (int)size, line);
    unsigned dropped = atomic_exchange(&queue->dropped, 0);
    if (dropped) fprintf(stderr, "<%d>%u messages were dropped\n", LOG_WARNING, dropped);
}
