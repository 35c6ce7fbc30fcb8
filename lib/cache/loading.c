/* Asks the source for a batch of keys, and puts its answer in place. */
#include "cache/internal.h"

#include "base/clock.h"
#include "base/error.h"

#include <stdlib.h>

enum { FIRST_BACKOFF_MS = 100, LONGEST_BACKOFF_MS = 1600, FAILED_KEY_MS = 500, LOG_EVERY_MS = 5000 };

typedef struct asked_key {
    wr_cached_key *key;
    bool is_settled;         /* else it is tried again */
    wr_key_version *version; /* NULL if it is unchanged */
    size_t first_row, last_row;
} asked_key;

/* Rows are numbered from 1, and each key's are chained in the source's order. */
typedef struct loaded_row {
    size_t next, at, size;
    int64_t start_ms, end_ms;
} loaded_row;

struct wr_cache_batch {
    wr_cache *cache;
    asked_key *asked;
    wr_text *texts;
    size_t from, to; /* the part that the source is working on */
    uint64_t queries;
    wr_buffer rows, bytes, entries;
    bool is_refresh, source_failed;
};

bool wr_cache_is_refresh(const wr_cache_batch *batch) {
    return batch->is_refresh;
}

void wr_cache_note_failure(wr_cache *cache, const char *message) {
    pthread_mutex_lock(&cache->lock);
    cache->stats.failures++;
    bool is_quiet = cache->is_closing || cache->steady_ms < cache->quiet_until_ms;
    if (!is_quiet) cache->quiet_until_ms = cache->steady_ms + LOG_EVERY_MS;
    pthread_mutex_unlock(&cache->lock);
    if (is_quiet) return;
    wr_log(&cache->logger, WR_LOG_WARNING, "%s: what is cached still serves, and it will be tried again: %s",
           cache->name, message);
}

void wr_cache_note_key_failure(wr_cache *cache, const wr_cached_key *key, const char *message) {
    wr_error line;
    /* A key may be a secret, such as an API key. */
    wr_fail(&line, WR_FAILED, "the key that starts with \"%.*s\": %s",
            (int)wr_text_storable_size(wr_span(key->text, key->size < 8 ? key->size : 8)), key->text,
            message);
    wr_cache_note_failure(cache, line.message);
}

static asked_key *find_asked(wr_cache_batch *batch, wr_text text) {
    pthread_mutex_lock(&batch->cache->lock);
    const wr_cached_key *key = wr_cache_find(batch->cache, text);
    size_t place = key ? key->batch_place : SIZE_MAX;
    pthread_mutex_unlock(&batch->cache->lock);
    return place >= batch->from && place < batch->to && batch->asked[place].key == key ? &batch->asked[place]
                                                                                       : NULL;
}

wr_status wr_cache_add(wr_cache_batch *batch, wr_text key, wr_text bytes, int64_t start_ms, int64_t end_ms) {
    asked_key *asked = find_asked(batch, key);
    if (!asked) return WR_OK;
    loaded_row row = {0, batch->bytes.size, bytes.size, start_ms, end_ms};
    wr_buffer_append(&batch->bytes, bytes.data, bytes.size);
    wr_buffer_append(&batch->bytes, "", 1);
    wr_buffer_append(&batch->rows, &row, sizeof row);
    if (batch->bytes.failed || batch->rows.failed) return WR_NO_MEMORY;
    loaded_row *rows = (loaded_row *)batch->rows.data;
    size_t number = batch->rows.size / sizeof row;
    *(asked->last_row ? &rows[asked->last_row - 1].next : &asked->first_row) = number;
    asked->last_row = number;
    return WR_OK;
}

static wr_status make_version(wr_cache_batch *batch, asked_key *asked) {
    const loaded_row *rows = (const loaded_row *)batch->rows.data;
    wr_buffer_truncate(&batch->entries, 0);
    for (size_t number = asked->first_row; number; number = rows[number - 1].next) {
        const loaded_row *row = &rows[number - 1];
        wr_cache_entry entry = {wr_span(batch->bytes.data + row->at, row->size), NULL, row->start_ms,
                                row->end_ms};
        wr_buffer_append(&batch->entries, &entry, sizeof entry);
    }
    if (batch->entries.failed) return WR_NO_MEMORY;
    const wr_cache_entry *entries = (const wr_cache_entry *)batch->entries.data;
    size_t count = batch->entries.size / sizeof *entries;
    uint64_t digest = wr_cache_digest(batch->cache, entries, count);
    const wr_key_version *old = asked->key->version;
    if (old && !old->is_refused && old->digest == digest) return WR_OK;
    WR_TRY(wr_key_version_create(&asked->version, batch->cache, asked->key, entries, count));
    asked->version->digest = digest;
    return WR_OK;
}

/* A value that makes no sense is remembered as such, unless the key has a good one. Either way it waits for a
 * change or its next refresh. */
static void fail_key(wr_cache_batch *batch, asked_key *asked, wr_status status, const char *message) {
    wr_cache_note_key_failure(batch->cache, asked->key, message);
    if (wr_status_passes(status)) return;
    asked->is_settled = asked->key->version ||
                        wr_key_version_create(&asked->version, batch->cache, asked->key, NULL, 0) == WR_OK;
    if (asked->version) asked->version->is_refused = true;
}

static wr_status ask_source(wr_cache_batch *batch, size_t from, size_t to, wr_error *error) {
    const wr_cache_source *source = &batch->cache->source;
    batch->from = from;
    batch->to = to;
    batch->queries++;
    wr_buffer_truncate(&batch->rows, 0);
    wr_buffer_truncate(&batch->bytes, 0);
    for (size_t i = from; i < to; i++) batch->asked[i].first_row = batch->asked[i].last_row = 0;
    error->message[0] = '\0';
    wr_status status = source->load(batch, batch->texts + from, to - from, source->self, error);
    if (batch->rows.failed || batch->bytes.failed) return wr_fail_no_memory(error);
    if (status == WR_OK || error->message[0]) return status;
    return wr_fail(error, status, "the loader reported %s", wr_status_text(status));
}

/* WR_BAD_RECORD blames some key, which halving finds, so that it does not keep the others from loading. */
static void load_part(wr_cache_batch *batch, size_t from, size_t to) {
    if (batch->source_failed) return;
    wr_error error;
    wr_status status = ask_source(batch, from, to, &error);
    if (status == WR_BAD_RECORD && to - from > 1) {
        load_part(batch, from, (from + to) / 2);
        load_part(batch, (from + to) / 2, to);
    } else if (status == WR_BAD_RECORD) {
        fail_key(batch, &batch->asked[from], status, error.message);
    } else if (status != WR_OK) {
        batch->source_failed = true;
        wr_cache_note_failure(batch->cache, error.message);
    }
    for (asked_key *asked = batch->asked + from; status == WR_OK && asked < batch->asked + to; asked++) {
        wr_status made = make_version(batch, asked);
        asked->is_settled = made == WR_OK;
        if (made != WR_OK)
            fail_key(batch, asked, made,
                     made == WR_NO_MEMORY ? wr_status_text(made) : "`parse` or `combine` refused its value");
    }
}

static void end_load(wr_cache *cache, wr_cached_key *key, bool is_settled) {
    if (key->changed_while_loading) {
        wr_cache_enqueue(cache, key);
    } else if (is_settled) {
        wr_cache_set_idle(cache, key);
    } else {
        if (cache->failed.count == 0) cache->failed_until_ms = cache->steady_ms + FAILED_KEY_MS;
        key->state = WR_KEY_FAILED;
        wr_key_queue_push(&cache->failed, key);
    }
}

static void back_off(wr_cache *cache) {
    if (cache->backoff_ms < LONGEST_BACKOFF_MS)
        cache->backoff_ms = cache->backoff_ms ? 2 * cache->backoff_ms : FIRST_BACKOFF_MS;
    cache->failed_until_ms = cache->backoff_until_ms = cache->steady_ms + cache->backoff_ms;
    cache->is_backing_off = true;
}

static size_t take_keys(wr_cache_batch *batch, wr_key_queue *queue, size_t most) {
    size_t count = 0;
    for (wr_cached_key *key; count < most && (key = wr_key_queue_pop(queue));) {
        if (!key->holders && !key->pins) {
            wr_cache_remove(batch->cache, key);
            continue;
        }
        key->state = WR_KEY_LOADING;
        key->changed_while_loading = false;
        batch->asked[count] = (asked_key){.key = key};
        batch->texts[count] = wr_key_text(key);
        key->batch_place = (uint32_t)count++;
    }
    return count;
}

bool wr_cache_load_batch(wr_cache *cache, wr_key_queue *queue) {
    wr_cache_batch batch = {.cache = cache, .is_refresh = queue == &cache->stale};
    pthread_mutex_lock(&cache->lock);
    size_t count = queue->count < cache->options.batch_keys ? queue->count : cache->options.batch_keys;
    if (count == 0 || cache->is_backing_off) {
        pthread_mutex_unlock(&cache->lock);
        return false;
    }
    batch.asked = malloc(count * sizeof *batch.asked);
    batch.texts = malloc(count * sizeof *batch.texts);
    batch.source_failed = !batch.asked || !batch.texts;
    count = batch.source_failed ? 0 : take_keys(&batch, queue, count);
    pthread_mutex_unlock(&cache->lock);

    if (batch.source_failed) wr_cache_note_failure(cache, wr_status_text(WR_NO_MEMORY));
    if (count) load_part(&batch, 0, count);

    pthread_mutex_lock(&cache->lock);
    if (!cache->options.is_manual) cache->steady_ms = wr_steady_ms();
    *(batch.is_refresh ? &cache->stats.refreshes : &cache->stats.loads) += batch.queries;
    for (size_t i = 0; i < count; i++)
        if (batch.asked[i].version) wr_cache_set_version(cache, batch.asked[i].key, batch.asked[i].version);
    wr_cache_evict(cache); /* while these still count as loading: someone is about to ask for them */
    for (size_t i = 0; i < count; i++) end_load(cache, batch.asked[i].key, batch.asked[i].is_settled);
    if (batch.source_failed)
        back_off(cache);
    else
        cache->backoff_ms = 0;
    if (!batch.is_refresh || batch.source_failed) wr_cache_wake_readers(cache);
    pthread_mutex_unlock(&cache->lock);

    free(batch.asked);
    free(batch.texts);
    wr_buffer_free(&batch.rows);
    wr_buffer_free(&batch.bytes);
    wr_buffer_free(&batch.entries);
    return true;
}

void wr_cache_end_backoffs(wr_cache *cache, int64_t steady_ms) {
    pthread_mutex_lock(&cache->lock);
    if (steady_ms >= cache->backoff_until_ms) cache->is_backing_off = false;
    if (cache->failed.count && steady_ms >= cache->failed_until_ms) {
        for (wr_cached_key *key; (key = wr_key_queue_pop(&cache->failed));) {
            if (key->version || key->pins)
                wr_cache_enqueue(cache, key);
            else
                wr_cache_remove(cache, key);
        }
        wr_cache_wake_readers(cache); /* there may be room for their misses now */
    }
    pthread_mutex_unlock(&cache->lock);
}
