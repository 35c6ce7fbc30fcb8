/* A segment is a chain of tests. Its outcome for a user is the place at which that user leaves the chain.
 * Equal chains are one segment, on whichever pages they stand, and each user remembers its outcomes. */
#ifndef EXAMPLES_TARGETING_SEGMENTS_H
#define EXAMPLES_TARGETING_SEGMENTS_H

#include "targeting/chain.h"

#include <pthread.h>
#include <stdatomic.h>

/* All the segments in use. It outlives them and the users. Any thread. */
typedef struct segment_table {
    pthread_mutex_t lock;
    void *by_tests; /* a tsearch tree */
    uint64_t last_id;
    atomic_llong memo_room;          /* bytes by which the users' memos may still grow */
    atomic_uint_fast64_t worked_out; /* outcomes that no memo held */
} segment_table;

#define SEGMENT_TABLE(memo_bytes) {.lock = PTHREAD_MUTEX_INITIALIZER, .memo_room = (memo_bytes)}

typedef struct segment segment;
typedef struct user user;

/* Finds or makes the segment of `count` packed tests. NULL when out of memory. */
segment *segment_acquire(segment_table *table, const test *tests, size_t size, unsigned count);
void segment_release(segment_table *table, segment *chain);

/* NULL when out of memory. Changed attributes make a new user, which remembers nothing. */
user *user_create(json_t *attributes, size_t *size);
void user_destroy(segment_table *table, user *who);

/* Its memo and first facts. Accepts NULL. */
static inline void user_prefetch(const user *who) {
    if (!who) return;
    __builtin_prefetch(who, 1);
    __builtin_prefetch((const char *)who + 64);
}

/* The index of the test at which `who` leaves the chain, or the number of tests. Never waits. */
unsigned segment_outcome(segment_table *table, const segment *chain, user *who);

#endif
