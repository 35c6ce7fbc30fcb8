/* The least store on the public interface: checkpoints and totals in memory, with faults to order. */
#ifndef TESTS_STORES_MAP_STORE_H
#define TESTS_STORES_MAP_STORE_H

#include <windrow/store.h>

enum { MAP_PARTITIONS = 2, MAP_STATE_BYTES = 256 };

typedef struct map_store {
    wr_store_driver driver;
    struct {
        char stamp[WR_STAMP_BYTES], state[MAP_STATE_BYTES];
        size_t state_size;
    } checkpoints[MAP_PARTITIONS];
    int64_t sum, dead_letters, messages;
    wr_status before_swap, after_swap; /* what `swap` returns, in place of its work or after it */
} map_store;

void map_store_init(map_store *store);

#endif
