/* The stored name of a series: the first half of SHA-256 over the pipeline's name, a NUL and the
 * identity. A weaker hash would let one tenant forge another's series. */
#ifndef WR_AGGREGATE_SERIES_ID_H
#define WR_AGGREGATE_SERIES_ID_H

#include <windrow/base.h>

typedef struct wr_series_id {
    uint8_t bytes[16];
} wr_series_id;

wr_series_id wr_series_id_of(const char *pipeline, wr_text identity);

#endif
