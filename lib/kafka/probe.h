/* Looks at a pipeline's topics from outside its consumer group. */
#ifndef WR_KAFKA_PROBE_H
#define WR_KAFKA_PROBE_H

#include "base/config.h"

typedef struct wr_log_range {
    const char *topic; /* the config's */
    int32_t partition;
    int64_t low, high; /* the oldest offset, and the one after the last that can be read */
} wr_log_range;

/* Lists every partition of `config->topics`, in order, within `start_timeout_ms` for each answer; the
 * caller frees the list. Offsets are filled only `with_offsets`. Gives up early once `cancel_fd` (or
 * -1) is readable. */
wr_status wr_kafka_probe(const wr_config *config, bool with_offsets, int cancel_fd, wr_log_range **ranges,
                         size_t *count, wr_error *error);

#endif
