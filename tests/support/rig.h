/* One test driver at a time, for tests that take it through several steps. */
#ifndef TESTS_SUPPORT_RIG_H
#define TESTS_SUPPORT_RIG_H

#include "support/outcome.h"

#define MINUTE_MS INT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

typedef wr_status record_fn(wr_partition *out, const wr_record *record, void *state);

extern wr_driver *driver;

/* Replaces the driver by one with two partitions, the first assigned, and the clock a second after
 * START_MS. It commits whatever it reads, unless `settings` say otherwise. */
void start(wr_processor processor, const char *settings);
void start_with(record_fn *record, const char *settings);
int stop_driver(void **state);
#define DRIVEN(test) cmocka_unit_test_teardown(test, stop_driver)

/* To the first partition, with the key "app". */
wr_status try_feed(int64_t time_ms, wr_text value);
void feed(int64_t time_ms, const char *format, ...) WR_PRINTF(2, 3);

void advance(int64_t by_ms);
/* Revokes the first partition and assigns it again. */
void restart(void);
wr_stats stats(void);

/* What is stored now, and after a spill. */
const outcome *stored(void);
const outcome *spilt(void);

typedef struct totals {
    size_t rows;
    int64_t count;
    double sum;
    wr_row last_row; /* its texts last until the driver is used again */
} totals;

/* A wr_row_fn. */
void add_to_totals(void *sums, const wr_row *row);

/* Of the stored rows of one window size. */
totals totals_of(int64_t window_size_ms);

/* Spills, and expects a single row. */
wr_row only_row(void);

#endif
