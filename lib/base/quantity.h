/* Numbers with units, as people write them: `1.5s`, `1h30m`, `256 MiB`. */
#ifndef WR_BASE_QUANTITY_H
#define WR_BASE_QUANTITY_H

#include <windrow/base.h>

typedef enum wr_measure { WR_MEASURE_COUNT, WR_MEASURE_MS, WR_MEASURE_BYTES } wr_measure;

/* Returns NULL, or a static text that says what was expected. A huge value becomes INT64_MAX. */
const char *wr_quantity_parse(int64_t *out, wr_text text, wr_measure measure);

#endif
