/* Runs records through a processor on the test driver, and describes what was stored. */
#ifndef TESTS_SUPPORT_OUTCOME_H
#define TESTS_SUPPORT_OUTCOME_H

#include "support/test.h"

/* The start of a window. Records are stamped with it, and the clock stands shortly after. */
#define START_MS INT64_C(1700000040000)

#define BYTES(literal) wr_span(literal, sizeof(literal) - 1)

enum { MAX_KEPT = 256, KEPT_BYTES = 256 };

typedef struct outcome {
    /* Sorted, and like `counter hits a=b,c= +60 count=2 sum=3`, where +60 is a window 60 s after the
     * first. A gauge shows `last` in place of `sum`, and a distinct count `distinct`. */
    char rows[MAX_KEPT][KEPT_BYTES];
    size_t row_count;
    struct {
        char reason[KEPT_BYTES], payload[KEPT_BYTES];
        size_t payload_size;
    } letters[MAX_KEPT];
    size_t letter_count;
    uint64_t ignored;
} outcome;

/* What the driver has stored. The result lasts until the next call. */
const outcome *outcome_of(wr_driver *driver);

/* Feeds the values to the first partition. The result lasts until the next call. */
const outcome *run_records(wr_processor processor, int32_t partitions, wr_text key, const wr_text *values,
                           size_t count);

static inline const outcome *run_record(wr_processor processor, wr_text value) {
    return run_records(processor, 1, wr_str("app"), &value, 1);
}

void sort_rows(outcome *result);

/* `expected` holds every row, in order, joined by "; ". */
void assert_rows(const outcome *result, const char *expected);

#endif
