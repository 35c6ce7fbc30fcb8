/* Lookups from any thread. */
#include "cache/internal.h"

#include "base/clock.h"

#include <stdlib.h>

const wr_cache_value wr_cache_absent = {0};

void wr_cache_add_reader(wr_cache *cache, wr_cache_reader *reader) {
    reader->cache = cache;
    reader->next = cache->readers;
    cache->readers = reader;
}

void wr_cache_remove_reader(wr_cache_reader *reader) {
    wr_cache_reader **link = &reader->cache->readers;
    while (*link != reader) link = &(*link)->next;
    *link = reader->next;
    reader->cache->stats.hits += reader->hits;
}

void wr_cache_wake_readers(wr_cache *cache) {
    pthread_cond_broadcast(&cache->load_ended);
    for (wr_cache_reader *reader = cache->readers; reader; reader = reader->next) {
        if (reader->is_waiting && reader->loaded) reader->loaded(reader->user);
        reader->is_waiting = false;
    }
}

wr_status wr_cache_reader_create(wr_cache_reader **out, wr_cache *cache, void (*loaded)(void *user),
                                 void *user) {
    wr_cache_reader *reader = *out = malloc(sizeof *reader);
    if (!reader) return WR_NO_MEMORY;
    *reader =
        (wr_cache_reader){.holder = UINT64_C(1) << WR_PARTITION_HOLDERS, .loaded = loaded, .user = user};
    pthread_mutex_lock(&cache->lock);
    wr_cache_add_reader(cache, reader);
    pthread_mutex_unlock(&cache->lock);
    return WR_OK;
}

void wr_cache_reader_destroy(wr_cache_reader *reader) {
    if (!reader) return;
    pthread_mutex_lock(&reader->cache->lock);
    wr_cache_remove_reader(reader);
    pthread_mutex_unlock(&reader->cache->lock);
    free(reader);
}

/* Writes only what changes, so that threads can share a hot key's memory. */
static inline void mark(const wr_cache_reader *reader, wr_cached_key *key) {
    if (!(key->holders & reader->holder)) key->holders |= reader->holder;
    if (!key->was_used) atomic_store_explicit(&key->was_used, true, memory_order_relaxed);
}

static inline wr_cached_key *find(wr_cache_reader *reader, wr_text text) {
    if (!reader->epoch) reader->epoch = reader->cache->epoch;
    wr_cached_key *key = wr_cache_find(reader->cache, text);
    if (key) mark(reader, key);
    return key;
}

void wr_cache_release(wr_cache_reader *reader) {
    atomic_store_explicit(&reader->epoch, 0, memory_order_release);
}

bool wr_cache_try(wr_cache_reader *reader, wr_text text, int64_t at_ms, const wr_cache_value **value,
                  wr_status *status) {
    *value = &wr_cache_absent;
    *status = WR_OK;
    if (text.size > WR_MAX_KEY_BYTES) return true;
    wr_cached_key *key = find(reader, text);
    wr_key_version *version = key ? key->version : NULL;
    if (!version) return false;
    atomic_store_explicit(&reader->hits, reader->hits + 1, memory_order_relaxed);
    *status = wr_cache_value_at(reader->cache, key, version, at_ms, value);
    return true;
}

/* A new key starts as unused: one that is asked for only once should leave first. */
wr_cached_key *wr_cache_ask(wr_cache_reader *reader, wr_text text) {
    wr_cached_key *key = wr_cache_find(reader->cache, text);
    if (!key && (key = wr_cache_insert(reader->cache, text))) wr_cache_enqueue(reader->cache, key);
    if (key) key->holders |= reader->holder;
    return key;
}

static bool has_room_for_misses(const wr_cache *cache) {
    return cache->unloaded_bytes <= cache->options.max_bytes / 4;
}

void wr_cache_prefetch(wr_cache_reader *reader, wr_text key) {
    wr_cache *cache = reader->cache;
    if (key.size > WR_MAX_KEY_BYTES) return;
    bool has_loans = reader->epoch != 0, is_known = find(reader, key);
    if (!has_loans) wr_cache_release(reader);
    if (is_known) return;
    pthread_mutex_lock(&cache->lock);
    if (has_room_for_misses(cache)) wr_cache_ask(reader, key);
    pthread_mutex_unlock(&cache->lock);
}

static wr_status progress_of(const wr_cache *cache, const wr_cached_key *key) {
    if (key && key->version) return WR_OK;
    return cache->is_backing_off || (key && key->state == WR_KEY_FAILED) ? WR_FAILED : WR_RETRY;
}

static void await_load(wr_cache *cache, wr_cached_key *key, int64_t at_ms, int wait_ms) {
    key->pins++;
    if (cache->options.is_manual) {
        pthread_mutex_unlock(&cache->lock);
        wr_cache_load_now(cache, at_ms);
        pthread_mutex_lock(&cache->lock);
    }
    int64_t until_ms = wr_steady_ms() + wait_ms;
    while (progress_of(cache, key) == WR_RETRY && wr_cache_wait(cache, &cache->load_ended, until_ms))
        continue;
    key->pins--;
}

wr_status wr_cache_get(wr_cache_reader *reader, wr_text key, int64_t at_ms, int wait_ms,
                       const wr_cache_value **value) {
    wr_status status;
    if (wr_cache_try(reader, key, at_ms, value, &status)) return status;

    /* Those who wait are as many as their threads, but nothing else limits those who do not. */
    wr_cache *cache = reader->cache;
    pthread_mutex_lock(&cache->lock);
    cache->stats.misses++;
    bool asks = !cache->is_backing_off && (wait_ms > 0 || has_room_for_misses(cache));
    wr_cached_key *found = asks ? wr_cache_ask(reader, key) : wr_cache_find(cache, key);
    if (found && wait_ms > 0 && progress_of(cache, found) == WR_RETRY)
        await_load(cache, found, at_ms, wait_ms);
    status = asks && !found ? WR_NO_MEMORY : progress_of(cache, found);
    reader->is_waiting |= status == WR_RETRY;
    pthread_mutex_unlock(&cache->lock);
    return status == WR_OK ? wr_cache_value_at(cache, found, found->version, at_ms, value) : status;
}
