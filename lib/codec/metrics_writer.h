/* Collects points into one message of metrics.proto. */
#ifndef WR_CODEC_METRICS_WRITER_H
#define WR_CODEC_METRICS_WRITER_H

#include "base/buffer.h"

#include <windrow/producer.h>

/* All zeros is an empty writer. Points wait as rows and become columns only when they are packed: with
 * thousands of writers open, each place that an add writes to is a cache miss. */
typedef struct wr_metrics_writer {
    wr_buffer rows; /* about as large as the message can be */
    size_t count;
    int64_t time_ms;
} wr_metrics_writer;

/* Refuses, with WR_BAD_RECORD or WR_MISUSE, a point that cannot be written or would not be read. */
wr_status wr_metrics_check(const wr_point *point, wr_error *error);

/* Adds a checked point, whose time is `time_ms`. Without memory it returns false and adds nothing. */
bool wr_metrics_writer_add(wr_metrics_writer *writer, const wr_point *point, int64_t time_ms);

/* Replaces the contents of `packed` with the message. Without memory it returns false. */
bool wr_metrics_writer_pack(const wr_metrics_writer *writer, wr_buffer *packed);

/* Leaves an empty writer. */
void wr_metrics_writer_free(wr_metrics_writer *writer);

#endif
