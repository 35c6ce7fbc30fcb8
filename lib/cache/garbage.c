/* Frees what was replaced, once no reader can hold it. */
#include "cache/internal.h"

#include <stdlib.h>

void wr_cache_retire(wr_cache *cache, wr_garbage *garbage) {
    garbage->next = cache->retired;
    cache->retired = garbage;
}

void wr_garbage_free_block(const wr_cache *, wr_garbage *garbage) {
    free(garbage);
}

/* A reader announces its epoch before it follows any pointer. So one that shows the current epoch, or none,
 * cannot have reached what was retired before that epoch began. */
static bool has_older_reader(const wr_cache *cache) {
    for (const wr_cache_reader *reader = cache->readers; reader; reader = reader->next) {
        uint64_t epoch = reader->epoch;
        if (epoch && epoch != cache->epoch) return true;
    }
    return false;
}

static wr_garbage *take_unreachable(wr_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    if (!cache->condemned && cache->retired) {
        cache->condemned = cache->retired;
        cache->retired = NULL;
        cache->epoch++;
    }
    wr_garbage *unreachable = cache->condemned && !has_older_reader(cache) ? cache->condemned : NULL;
    if (unreachable) cache->condemned = NULL;
    pthread_mutex_unlock(&cache->lock);
    return unreachable;
}

void wr_cache_collect(wr_cache *cache) {
    for (wr_garbage *garbage; (garbage = take_unreachable(cache));)
        for (wr_garbage *next; garbage; garbage = next) {
            next = garbage->next;
            garbage->free(cache, garbage);
        }
}
