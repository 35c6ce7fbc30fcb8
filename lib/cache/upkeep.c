/* What the cache's two threads do, and when. A miss never waits behind a refresh or a poll. */
#include "cache/internal.h"

#include "base/clock.h"

enum { TICK_MS = 50, SWEEP_EVERY_MS = 100, SWEEP_KEYS = 256 };

static void set_clocks(wr_cache *cache, int64_t manual_ms) {
    pthread_mutex_lock(&cache->lock);
    cache->wall_ms = cache->options.is_manual ? manual_ms : wr_wall_ms();
    cache->steady_ms = cache->options.is_manual ? manual_ms : wr_steady_ms();
    pthread_mutex_unlock(&cache->lock);
}

/* An empty cache has nothing to keep fresh, and its table may not be there yet. */
static void poll_changes(wr_cache *cache) {
    if (!cache->source.poll || cache->steady_ms < cache->next_poll_ms) return;
    pthread_mutex_lock(&cache->lock);
    bool is_empty = wr_cache_key_count(cache) == 0;
    cache->stats.polls += !is_empty;
    pthread_mutex_unlock(&cache->lock);
    if (is_empty) return;
    wr_error error;
    if (cache->source.poll(cache->source.self, cache, &error) != WR_OK)
        wr_cache_note_failure(cache, error.message);
    cache->next_poll_ms =
        (cache->options.is_manual ? cache->steady_ms : wr_steady_ms()) + cache->options.poll_ms;
}

/* The jitter keeps processes that started together from refreshing together. */
static void start_round(wr_cache *cache) {
    int64_t refresh_ms = cache->options.refresh_ms, now_ms = cache->steady_ms;
    uint64_t random = wr_text_hash(wr_span(&now_ms, sizeof now_ms), cache->seed);
    cache->round.start_ms = cache->round.next_start_ms;
    cache->round.keys = cache->round.left = cache->round.start_ms ? wr_cache_key_count(cache) : 0;
    cache->round.next_start_ms = now_ms + refresh_ms - (int64_t)(random % (uint64_t)(refresh_ms / 4 + 1));
}

/* A round takes full batches of keys, evenly over three quarters of the interval. */
static void queue_refreshes(wr_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    if (cache->round.left == 0 && cache->steady_ms >= cache->round.next_start_ms) start_round(cache);
    if (cache->round.left > wr_cache_key_count(cache)) cache->round.left = wr_cache_key_count(cache);
    double part_due =
        (double)(cache->steady_ms - cache->round.start_ms) / (0.75 * (double)cache->options.refresh_ms);
    if ((double)(cache->round.keys - cache->round.left) <= part_due * (double)cache->round.keys)
        while (cache->round.left && !cache->is_backing_off &&
               cache->stale.count < cache->options.batch_keys) {
            wr_cached_key *key = wr_cache_list(cache)[--cache->round.left].key;
            if (key->state == WR_KEY_IDLE) wr_cache_enqueue(cache, key);
        }
    pthread_mutex_unlock(&cache->lock);
}

static size_t take_due_keys(wr_cache *cache, size_t *left, wr_cached_key **due) {
    size_t count = 0;
    if (*left > wr_cache_key_count(cache)) *left = wr_cache_key_count(cache);
    while (*left && count < SWEEP_KEYS) {
        wr_listed_key *listed = &wr_cache_list(cache)[--*left];
        if (listed->due_ms <= cache->wall_ms) {
            due[count++] = listed->key;
            listed->due_ms = WR_NO_END;
        }
        if (listed->due_ms < cache->earliest_due_ms) cache->earliest_due_ms = listed->due_ms;
    }
    return count;
}

static void sweep_periods(wr_cache *cache) {
    if (!cache->options.is_manual && cache->steady_ms < cache->next_sweep_ms) return;
    cache->next_sweep_ms = cache->steady_ms + SWEEP_EVERY_MS;
    pthread_mutex_lock(&cache->lock);
    size_t left = cache->earliest_due_ms <= cache->wall_ms ? SIZE_MAX : 0;
    if (left) cache->earliest_due_ms = WR_NO_END;
    while (left) {
        wr_cached_key *due[SWEEP_KEYS];
        size_t count = take_due_keys(cache, &left, due);
        pthread_mutex_unlock(&cache->lock);
        for (size_t i = 0; i < count; i++) wr_cache_tend_periods(cache, due[i]);
        pthread_mutex_lock(&cache->lock);
    }
    pthread_mutex_unlock(&cache->lock);
}

/* This and the next return whether they loaded anything. */
static bool tend(wr_cache *cache, int64_t manual_ms) {
    pthread_mutex_lock(&cache->tending);
    set_clocks(cache, manual_ms);
    wr_cache_end_backoffs(cache, cache->steady_ms);
    bool has_loaded = wr_cache_load_batch(cache, &cache->missed);
    sweep_periods(cache);
    wr_cache_collect(cache);
    pthread_mutex_unlock(&cache->tending);
    return has_loaded;
}

static bool refresh(wr_cache *cache, int64_t manual_ms) {
    set_clocks(cache, manual_ms);
    wr_cache_end_backoffs(cache, cache->steady_ms);
    poll_changes(cache);
    queue_refreshes(cache);
    return wr_cache_load_batch(cache, &cache->stale);
}

void wr_cache_tend(wr_cache *cache, int64_t now_ms) {
    for (bool has_loaded = cache->options.is_manual; has_loaded;) {
        has_loaded = tend(cache, now_ms);
        has_loaded |= refresh(cache, now_ms);
    }
}

void wr_cache_load_now(wr_cache *cache, int64_t now_ms) {
    pthread_mutex_lock(&cache->tending);
    set_clocks(cache, cache->wall_ms ? cache->wall_ms : now_ms);
    wr_cache_end_backoffs(cache, INT64_MAX);
    while (wr_cache_load_batch(cache, &cache->missed)) continue;
    wr_cache_collect(cache);
    pthread_mutex_unlock(&cache->tending);
}

static void *repeat(wr_cache *cache, bool (*step)(wr_cache *, int64_t), wr_cache_thread *self,
                    const wr_key_queue *queue) {
    for (bool is_closing = false; !is_closing;) {
        bool has_loaded = step(cache, 0);
        pthread_mutex_lock(&cache->lock);
        bool has_work = has_loaded || (!cache->is_backing_off && queue->count);
        if (!has_work && !cache->is_closing) wr_cache_wait(cache, &self->work_came, wr_steady_ms() + TICK_MS);
        is_closing = cache->is_closing;
        pthread_mutex_unlock(&cache->lock);
    }
    return NULL;
}

void *wr_cache_run_tender(void *argument) {
    wr_cache *cache = argument;
    pthread_setname_np(pthread_self(), "wr-cache");
    return repeat(cache, tend, &cache->tender, &cache->missed);
}

void *wr_cache_run_refresher(void *argument) {
    wr_cache *cache = argument;
    pthread_setname_np(pthread_self(), "wr-refresh");
    return repeat(cache, refresh, &cache->refresher, &cache->stale);
}
