/* Finds the name that a misspelt one was most likely meant to be. */
#ifndef WR_BASE_NEAREST_H
#define WR_BASE_NEAREST_H

#include <windrow/base.h>

typedef struct wr_nearest {
    wr_text wanted;
    wr_text best;    /* borrowed from a candidate; `data` is NULL until one is offered */
    size_t distance; /* of `best`: letters added, dropped, changed or swapped, whatever their case */
} wr_nearest;

static inline wr_nearest wr_nearest_to(wr_text wanted) {
    return (wr_nearest){.wanted = wanted, .distance = SIZE_MAX};
}

/* Returns whether the candidate is the best so far. Only the first 128 bytes of a name are compared. */
bool wr_nearest_offer(wr_nearest *nearest, wr_text candidate);

/* Whether the best is like enough to be a slip rather than another word. */
bool wr_nearest_is_close(const wr_nearest *nearest);

#endif
