/* The source on a librdkafka consumer. */
#ifndef WR_KAFKA_SOURCE_H
#define WR_KAFKA_SOURCE_H

#include "base/config.h"
#include "flush/source.h"

/* Joins the pipeline's group. A poll that waits ends once the eventfd `wake_fd` is written to; the
 * source reads it. `config` must outlive the source. */
wr_status wr_kafka_source_open(wr_source **out, const wr_config *config, int wake_fd, wr_error *error);

/* Leaves the group, waiting until the steady deadline at most. The listener hears nothing more. */
void wr_kafka_source_leave(wr_source *source, int64_t deadline_ms);
/* Sees the leaving through, which takes some seconds if the broker does not answer. */
void wr_kafka_source_destroy(wr_source *source);

#endif
