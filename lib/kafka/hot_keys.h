/* Finds the keys of one topic that would overload a partition, and deals their records out in turn.
 * It reads no clock and takes no lock. */
#ifndef WR_KAFKA_HOT_KEYS_H
#define WR_KAFKA_HOT_KEYS_H

#include <windrow/base.h>

typedef struct wr_hot_keys wr_hot_keys;

typedef struct wr_placement {
    int32_t width; /* how many partitions share the key now */
    int32_t step;  /* this record's, counted from the key's own */
} wr_placement;

/* NULL without memory. Release it with free. */
wr_hot_keys *wr_hot_keys_create(int32_t max_width);

/* Counts traffic of a key, in units of about one small record. */
void wr_hot_keys_count(wr_hot_keys *keys, wr_text key, uint32_t weight, int32_t partitions, int64_t now_ms);

/* Where the key's next record goes. */
wr_placement wr_hot_keys_place(wr_hot_keys *keys, wr_text key);

#endif
