/* Which keys are hottest, from a sample of records that thins as they come faster. A key with more
 * than one in WR_TRACKED_KEYS of the sample is sure to be found (the Space-Saving algorithm). */
#ifndef WR_ENGINE_TRAFFIC_H
#define WR_ENGINE_TRAFFIC_H

#include <windrow/engine.h>

enum { WR_TRACKED_KEYS = 64 };

typedef struct wr_tracked_key {
    uint64_t inherited; /* of its weight, from the key whose place it took */
    size_t size;
    char start[sizeof(wr_hot_key){0}.key];
} wr_tracked_key;

/* All zero is ready. */
typedef struct wr_traffic {
    uint64_t skipped, gap; /* records since the last sample, and until the next */
    uint64_t weight, random;
    uint64_t hashes[WR_TRACKED_KEYS], weights[WR_TRACKED_KEYS];
    wr_tracked_key keys[WR_TRACKED_KEYS];
} wr_traffic;

static inline bool wr_traffic_wants_sample(wr_traffic *traffic) {
    return traffic->skipped++ >= traffic->gap;
}

/* Returns how many records the sample stands for. */
uint64_t wr_traffic_sample(wr_traffic *traffic, wr_text key);
/* Halves the weight of all that went before. */
void wr_traffic_fade(wr_traffic *traffic);
void wr_traffic_name_hottest(const wr_traffic *traffic, wr_hot_key hottest[WR_HOT_KEYS]);

/* Adds to the key's share in a list that is sorted by share. The least may drop out. */
void wr_hot_keys_add(wr_hot_key hottest[WR_HOT_KEYS], wr_hot_key key);

#endif
