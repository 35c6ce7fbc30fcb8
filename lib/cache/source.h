/* Where a cache's entries come from. One thread loads misses, while another polls and refreshes. */
#ifndef WR_CACHE_SOURCE_H
#define WR_CACHE_SOURCE_H

#include <windrow/cache.h>

typedef struct wr_cache_source {
    void *self;
    wr_status (*load)(wr_cache_batch *batch, const wr_text *keys, size_t count, void *self, wr_error *error);
    /* The rest may be NULL. This one calls wr_cache_invalidate for what has changed. */
    wr_status (*poll)(void *self, wr_cache *cache, wr_error *error);
    void (*cancel)(void *self); /* ends every wait, now and later */
    void (*destroy)(void *self);
} wr_cache_source;

bool wr_cache_is_refresh(const wr_cache_batch *batch);

/* Takes over the source, even if it fails. */
wr_status wr_cache_open(wr_cache **out, const wr_config *config, const wr_cache_options *options,
                        const wr_cache_source *source, wr_error *error);

#endif
