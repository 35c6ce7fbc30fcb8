/* A cache's life, and the calls that need no reader. */
#include "cache/internal.h"

#include "base/config.h"
#include "base/error.h"
#include "base/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#define LONGEST_INTERVAL_MS (INT64_C(366) * 86400000)

static wr_status check(const wr_cache_options *options, const wr_cache_source *source, wr_error *error) {
    if (options->version != WR_CACHE_VERSION)
        return wr_fail(error, WR_MISUSE, "the cache's version must be WR_CACHE_VERSION");
    if (!source->load) return wr_fail(error, WR_MISUSE, "a cache needs a `load` callback");
    if (options->refresh_ms < 0 || options->refresh_ms > LONGEST_INTERVAL_MS || options->poll_ms < 0 ||
        options->poll_ms > LONGEST_INTERVAL_MS)
        return wr_fail(error, WR_MISUSE, "a cache's refresh_ms and poll_ms must be between 0 and a year");
    return WR_OK;
}

static void take_options(wr_cache *cache, const wr_cache_options *given) {
    wr_cache_options *options = &cache->options;
    *options = *given;
    snprintf(cache->name, sizeof cache->name, "cache%s%s", given->name ? " " : "",
             given->name ? given->name : "");
    if (!options->max_bytes) options->max_bytes = 64 << 20;
    if (!options->batch_keys) options->batch_keys = 1000;
    if (!options->refresh_ms) options->refresh_ms = 60000;
    if (!options->poll_ms) options->poll_ms = 1000;
}

static void init_locks(wr_cache *cache) {
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&cache->tender.work_came, &steady);
    pthread_cond_init(&cache->refresher.work_came, &steady);
    pthread_cond_init(&cache->load_ended, &steady);
    pthread_condattr_destroy(&steady);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_mutex_init(&cache->tending, NULL);
}

static wr_status start(wr_cache *cache, wr_error *error) {
    /* A manual cache keeps the seed 0, so that a test runs the same way every time. */
    if (!cache->options.is_manual && getentropy(&cache->seed, sizeof cache->seed) != 0)
        return wr_fail(error, WR_FAILED, "no random bytes for a cache: %m");
    cache->tombstone = calloc(1, sizeof *cache->tombstone);
    if (!cache->tombstone || !wr_cache_rebuild_index(cache)) return wr_fail_no_memory(error);
    if (cache->options.is_manual) return WR_OK;
    cache->tender.runs = wr_thread_start(&cache->tender.thread, wr_cache_run_tender, cache);
    cache->refresher.runs = wr_thread_start(&cache->refresher.thread, wr_cache_run_refresher, cache);
    if (cache->tender.runs && cache->refresher.runs) return WR_OK;
    return wr_fail(error, WR_NO_MEMORY, "cannot start a cache's threads");
}

wr_status wr_cache_open(wr_cache **out, const wr_config *config, const wr_cache_options *options,
                        const wr_cache_source *source, wr_error *error) {
    *out = NULL;
    wr_status status = check(options, source, error);
    wr_cache *cache = status == WR_OK ? malloc(sizeof *cache) : NULL;
    if (!cache) {
        if (source->destroy) source->destroy(source->self);
        return status == WR_OK ? wr_fail_no_memory(error) : status;
    }
    *cache =
        (wr_cache){.epoch = 1, .source = *source, .logger = config->logger, .earliest_due_ms = WR_NO_END};
    take_options(cache, options);
    init_locks(cache);
    status = start(cache, error);
    if (status == WR_OK)
        *out = cache;
    else
        wr_cache_destroy(cache);
    return status;
}

wr_status wr_cache_create(wr_cache **out, const wr_config *config, const wr_cache_options *options,
                          wr_error *error) {
    return wr_cache_open(out, config, options,
                         &(wr_cache_source){.self = options->user, .load = options->load}, error);
}

static void stop_threads(wr_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    cache->is_closing = true;
    pthread_cond_signal(&cache->tender.work_came);
    pthread_cond_signal(&cache->refresher.work_came);
    pthread_mutex_unlock(&cache->lock);
    if (cache->source.cancel) cache->source.cancel(cache->source.self);
    if (cache->tender.runs) pthread_join(cache->tender.thread, NULL);
    if (cache->refresher.runs) pthread_join(cache->refresher.thread, NULL);
}

void wr_cache_destroy(wr_cache *cache) {
    if (!cache) return;
    stop_threads(cache);
    for (size_t left = wr_cache_key_count(cache); left--;)
        wr_cache_remove(cache, wr_cache_list(cache)[left].key);
    wr_cache_collect(cache);
    if (cache->source.destroy) cache->source.destroy(cache->source.self);
    wr_buffer_free(&cache->list);
    free(cache->index);
    free(cache->tombstone);
    pthread_cond_destroy(&cache->tender.work_came);
    pthread_cond_destroy(&cache->refresher.work_came);
    pthread_cond_destroy(&cache->load_ended);
    pthread_mutex_destroy(&cache->lock);
    pthread_mutex_destroy(&cache->tending);
    free(cache);
}

void wr_cache_invalidate(wr_cache *cache, wr_text key) {
    pthread_mutex_lock(&cache->lock);
    wr_cached_key *found = wr_cache_find(cache, key);
    if (found && found->state == WR_KEY_LOADING) found->changed_while_loading = true;
    if (found && found->state == WR_KEY_IDLE) wr_cache_enqueue(cache, found);
    pthread_mutex_unlock(&cache->lock);
}

void wr_cache_read_stats(wr_cache *cache, wr_cache_stats *out) {
    pthread_mutex_lock(&cache->lock);
    *out = cache->stats;
    out->keys = wr_cache_key_count(cache);
    out->bytes = cache->bytes + cache->unloaded_bytes;
    for (const wr_cache_reader *reader = cache->readers; reader; reader = reader->next)
        out->hits += reader->hits;
    pthread_mutex_unlock(&cache->lock);
}
