/* Runs the JSON processor in the test driver. */
#ifndef TESTS_JSON_RUN_H
#define TESTS_JSON_RUN_H

#include "support/test.h"

#define NOW_MS INT64_C(1800000000000)

typedef struct run {
    wr_processor processor;
    wr_driver *driver;
    char warnings[4096]; /* one a line */
    /* After run_store. The texts hold as much as fits. */
    char rows[8192];     /* sorted lines of "KEY/NAME{TAG=VALUE,...} COUNT SUM" */
    char payloads[8192]; /* of the dead letters, each followed by "|" */
    char reasons[8192];
    size_t dead_letters;
    int64_t window_start_ms; /* of the last row */
} run;

void run_start(run *self, const char *settings);
/* The record has the key "k" and the time NOW_MS. */
void run_feed(run *self, wr_text value);
void run_store(run *self);
void run_end(run *self);

/* All four steps, for one record. */
run run_record(const char *settings, const char *value);

#endif
