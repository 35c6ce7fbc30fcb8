/* Prometheus's text format, in which all samples of one metric must stand together. */
#ifndef WR_MONITOR_PAGE_H
#define WR_MONITOR_PAGE_H

#include "base/buffer.h"

/* The strings are static. A field that ends in _ms or _us is shown in seconds, and one in _ppm as a ratio. */
typedef struct wr_metric {
    const char *prefix, *field, *help;
    bool is_total;
} wr_metric;

/* Start with zeroes. A failed allocation is remembered until the end. */
typedef struct wr_page {
    wr_buffer families;
    wr_buffer labels; /* of the samples to come; cut it back to take labels off */
    bool failed;
} wr_page;

/* Does nothing for a NULL value. */
void wr_page_label(wr_page *page, const char *name, const char *value);
void wr_page_sample(wr_page *page, wr_metric metric, uint64_t value);

/* Frees the page, and returns its text for the caller to free; NULL if memory ran out. */
char *wr_page_finish(wr_page *page);

#endif
