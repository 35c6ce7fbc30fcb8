/* A loader over rows in memory, and one cache on it at a time. Keys are numbers, spelt in decimal. */
#ifndef TESTS_CACHE_SHELF_H
#define TESTS_CACHE_SHELF_H

#include "support/rig.h"

#include <stdatomic.h>
#include <windrow/cache.h>

enum { SHELF_KEYS = 10000, SHELF_ROWS = 4, REFRESH_MS = 60000 };

/* A row's bytes are its amount. A negative one cannot be parsed; combined, amounts add up. */
typedef struct shelf_row {
    _Atomic int64_t amount; /* 0: no row */
    int64_t start_ms, end_ms;
} shelf_row;

extern struct shelf {
    shelf_row rows[SHELF_KEYS][SHELF_ROWS];
    atomic_bool is_away;
    atomic_int keys_asked, objects, combined, warnings;
    void (*after_reading)(void); /* within each load */
} shelf;

extern wr_cache *cache;
extern wr_cache_reader *reader;
extern atomic_int wakes; /* of `reader` */

/* Empties the shelf. The cache gets its callbacks, and if manual, START_MS for the time. */
void open_cache(wr_cache_options options);
wr_status try_open_cache(wr_cache_options options);
/* Also ends the driver, and fails unless every object was freed. */
int close_cache(void **state);
#define CACHE_TEST(test) cmocka_unit_test_teardown(test, close_cache)

/* Lasts until this thread's next call. */
wr_text key_of(int number);
void put(int key, int row, int64_t amount, int64_t start_ms, int64_t end_ms);
void put_for_ever(int key, int64_t amount);

/* What a lookup should give, worked out from the shelf alone. */
int64_t expected_total(int key, int64_t at_ms);
int64_t total_of(const wr_cache_value *value);
/* Looks up through `reader`, waiting for a miss. */
int64_t total_at(int key, int64_t at_ms);
wr_status try_get(int key, int wait_ms);
wr_cache_stats cache_stats(void);

#endif
