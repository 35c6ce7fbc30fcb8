#include "base/log.h"

#include "base/error.h"

void wr_log(const wr_logger *logger, wr_log_level level, const char *format, ...) {
    if (!logger->write) return;
    char line[1536];
    WR_FORMAT_ARGUMENTS(line, format);
    for (unsigned char *at = (unsigned char *)line; *at; at++) {
        bool c1_control = at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0;
        if (c1_control) at[1] = ' ';
        if (c1_control || *at < ' ' || *at == 0x7F) *at = ' ';
    }
    logger->write(logger->user, level, line);
}
