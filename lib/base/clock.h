#ifndef WR_BASE_CLOCK_H
#define WR_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t wr_clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* For deadlines: it never jumps. */
static inline int64_t wr_steady_ms(void) {
    return wr_clock_us(CLOCK_MONOTONIC) / 1000;
}

static inline int64_t wr_wall_ms(void) {
    return wr_clock_us(CLOCK_REALTIME) / 1000;
}

#endif
