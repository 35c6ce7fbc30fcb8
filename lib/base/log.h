#ifndef WR_BASE_LOG_H
#define WR_BASE_LOG_H

#include <windrow/config.h>

typedef struct wr_logger {
    wr_log_fn write;
    void *user;
} wr_logger;

/* Control characters become spaces, so that no input can forge a line or drive a terminal. */
void wr_log(const wr_logger *logger, wr_log_level level, const char *format, ...) WR_PRINTF(3, 4);

#endif
