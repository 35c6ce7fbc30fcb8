/* What a run tells its user, on standard error. */
#ifndef EXAMPLES_COMMON_REPORT_H
#define EXAMPLES_COMMON_REPORT_H

#include <windrow/windrow.h>

typedef struct report {
    wr_pipeline *pipeline;
    double began_s;
    double waited_until_s; /* when nothing had been read yet: joining the group is no part of the rate */
    uint64_t done_before;  /* by earlier runs */
} report;

report report_begin(wr_pipeline *pipeline);

/* Redraws one line, when the run has an end and standard error is a terminal. */
void report_progress(report *run);

/* The closing statistics. A run that failed before it read anything has none. */
void report_end(const report *run, bool succeeded);

#endif
