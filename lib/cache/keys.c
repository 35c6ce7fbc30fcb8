/* The set of keys: the index that readers search, the list that upkeep walks, and the queues for loading. */
#include "cache/internal.h"

#include <stdlib.h>
#include <sys/param.h>

enum { FEWEST_SLOTS = 16, ALLOCATOR_BYTES = 32 };

static size_t key_bytes(const wr_cached_key *key) {
    return sizeof *key + key->size + sizeof(wr_listed_key) + 2 * sizeof(wr_key_slot) + ALLOCATOR_BYTES;
}

static wr_key_slot *slot_holding(wr_key_index *index, size_t hash, const wr_cached_key *key) {
    while (index->slots[hash & index->mask].key != key) hash++;
    return &index->slots[hash & index->mask];
}

static void fill_slot(wr_key_slot *slot, wr_cached_key *key) {
    uintptr_t line = (uintptr_t)key->version / WR_CACHE_LINE * WR_CACHE_LINE;
    atomic_store_explicit(&slot->hint, line + wr_hash_tag(key->hash), memory_order_relaxed);
    atomic_store_explicit(&slot->key, key, memory_order_release);
}

bool wr_cache_rebuild_index(wr_cache *cache) {
    size_t count = wr_cache_key_count(cache), slots = FEWEST_SLOTS;
    while (slots < count * 2) slots *= 2;
    wr_key_index *index = calloc(1, sizeof *index + slots * sizeof *index->slots);
    if (!index) return false;
    index->garbage.free = wr_garbage_free_block;
    index->mask = slots - 1;
    for (size_t i = 0; i < count; i++) {
        wr_cached_key *key = wr_cache_list(cache)[i].key;
        fill_slot(slot_holding(index, key->hash, NULL), key);
    }
    wr_key_index *old = atomic_exchange(&cache->index, index);
    if (old) wr_cache_retire(cache, &old->garbage);
    cache->slots_taken = count;
    return true;
}

wr_cached_key *wr_cache_insert(wr_cache *cache, wr_text text) {
    if (cache->slots_taken > cache->index->mask * 3 / 4 && !wr_cache_rebuild_index(cache)) return NULL;
    if (!wr_buffer_reserve(&cache->list, sizeof(wr_listed_key))) return NULL;
    wr_cached_key *key = calloc(1, MAX(sizeof *key, offsetof(wr_cached_key, text) + text.size));
    if (!key) return NULL;
    key->garbage.free = wr_garbage_free_block;
    key->hash = (uint32_t)wr_text_hash(text, cache->seed);
    key->place = (uint32_t)wr_cache_key_count(cache);
    key->size = (uint16_t)text.size;
    if (text.size) memcpy(key->text, text.data, text.size);
    wr_buffer_append(&cache->list, &(wr_listed_key){key, WR_NO_END}, sizeof(wr_listed_key));
    fill_slot(slot_holding(cache->index, key->hash, NULL), key);
    cache->slots_taken++;
    cache->unloaded_bytes += key_bytes(key);
    return key;
}

static void retire_version(wr_cache *cache, const wr_cached_key *key, wr_key_version *version) {
    if (!version) {
        cache->unloaded_bytes -= key_bytes(key);
        return;
    }
    cache->bytes -= key_bytes(key) + version->bytes;
    wr_cache_retire(cache, &version->garbage);
}

void wr_cache_remove(wr_cache *cache, wr_cached_key *key) {
    slot_holding(cache->index, key->hash, key)->key = cache->tombstone;
    wr_listed_key *list = wr_cache_list(cache);
    list[key->place] = list[wr_cache_key_count(cache) - 1];
    list[key->place].key->place = key->place;
    cache->list.size -= sizeof *list;
    key->state = WR_KEY_REMOVED;
    retire_version(cache, key, key->version);
    wr_cache_retire(cache, &key->garbage);
}

void wr_cache_set_version(wr_cache *cache, wr_cached_key *key, wr_key_version *version) {
    cache->bytes += key_bytes(key) + version->bytes;
    retire_version(cache, key, atomic_exchange(&key->version, version));
    fill_slot(slot_holding(cache->index, key->hash, key), key);
    if (version->boundary_count) wr_cache_set_due(cache, key, WR_NO_START);
}

void wr_cache_set_due(wr_cache *cache, const wr_cached_key *key, int64_t due_ms) {
    if (key->state == WR_KEY_REMOVED) return;
    wr_listed_key *listed = &wr_cache_list(cache)[key->place];
    if (due_ms < listed->due_ms) listed->due_ms = due_ms;
    if (due_ms < cache->earliest_due_ms) cache->earliest_due_ms = due_ms;
}

/* A key that was used since the hand last passed is spared once. */
void wr_cache_evict(wr_cache *cache) {
    for (size_t steps = 2 * wr_cache_key_count(cache); steps && cache->bytes > cache->options.max_bytes;
         steps--) {
        if (cache->eviction_hand == 0 || cache->eviction_hand > wr_cache_key_count(cache))
            cache->eviction_hand = wr_cache_key_count(cache);
        wr_cached_key *key = wr_cache_list(cache)[--cache->eviction_hand].key;
        if (key->state != WR_KEY_IDLE || key->pins || atomic_exchange(&key->was_used, false)) continue;
        wr_cache_remove(cache, key);
        cache->stats.evictions++;
    }
}

void wr_cache_set_idle(wr_cache *cache, wr_cached_key *key) {
    key->state = WR_KEY_IDLE;
    if (!key->holders && !key->pins) wr_cache_remove(cache, key);
}

void wr_cache_enqueue(wr_cache *cache, wr_cached_key *key) {
    wr_cache_thread *loader = key->version ? &cache->refresher : &cache->tender;
    wr_key_queue *queue = key->version ? &cache->stale : &cache->missed;
    key->state = WR_KEY_QUEUED;
    wr_key_queue_push(queue, key);
    if (queue->count == 1) pthread_cond_signal(&loader->work_came);
}

void wr_key_queue_push(wr_key_queue *queue, wr_cached_key *key) {
    key->garbage.next = NULL;
    if (queue->count++)
        queue->last->garbage.next = &key->garbage;
    else
        queue->first = key;
    queue->last = key;
}

wr_cached_key *wr_key_queue_pop(wr_key_queue *queue) {
    wr_cached_key *key = queue->first;
    if (!key) return NULL;
    queue->first = (wr_cached_key *)key->garbage.next;
    queue->count--;
    return key;
}
