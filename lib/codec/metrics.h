/* What the reader and the writer of metrics.proto share. */
#ifndef WR_CODEC_METRICS_H
#define WR_CODEC_METRICS_H

#include "metrics.pb-c.h"

/* The letter that starts a series, by wr_kind. */
#define WR_KIND_LETTERS "cghd"

#endif
