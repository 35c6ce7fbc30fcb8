/* What the benchmark programs share. Any failure ends the program, since it voids the figure. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <windrow/windrow.h>

#define FIRST_WINDOW_MS INT64_C(1704067200000) /* 2024-01-01 */
enum { WINDOW_MS = 60000, APPS = 40 };

/* Pass it to the calls that `must` checks. */
extern wr_error failure;
void must(wr_status status);

void *allocate(size_t count, size_t size);
wr_text format_text(const char *format, ...) WR_PRINTF(1, 2); /* never freed */
int64_t whole_number(const char *text);

/* Settings from NAME=VALUE arguments. */
wr_config *config_from(int count, char **settings);

double monotonic_seconds(void);
int64_t wall_ms(void);

/* One sample for the harness, as a line of standard output. */
void report(const char *subject, const char *measure, double value);

/* A number below `bound`, from the top bits of a 64-bit linear congruential generator. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * bound >> 32);
}

#endif
