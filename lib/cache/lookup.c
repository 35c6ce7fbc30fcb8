/* Lookups from a processor. Each partition is a reader of the cache, and marks the keys that it has seen. */
#include "cache/internal.h"

#include "base/error.h"
#include "flush/lane.h"

#include <stdlib.h>

#define CONTAINER(type, member, pointer) ((type *)((char *)(pointer) - offsetof(type, member)))

typedef struct borrower {
    wr_attachment attachment;
    wr_lender lender;
    wr_lane *lane;
    /* The keys of a record that waits. They cannot be evicted, or a small cache might never hold them all. */
    wr_buffer pinned;
    bool has_loans, uses_record_key;
    wr_cache_reader reader;
} borrower;

static wr_cached_key **pinned_keys(const borrower *self, size_t *count) {
    *count = self->pinned.size / sizeof(wr_cached_key *);
    return (wr_cached_key **)self->pinned.data;
}

static bool pin(borrower *self, wr_cached_key *key) {
    size_t count;
    wr_cached_key **keys = pinned_keys(self, &count);
    for (size_t i = 0; i < count; i++)
        if (keys[i] == key) return true;
    if (!wr_buffer_reserve(&self->pinned, sizeof key)) return false;
    wr_buffer_append(&self->pinned, &key, sizeof key);
    key->pins++;
    return true;
}

static void unpin_all(borrower *self) {
    size_t count;
    wr_cached_key **keys = pinned_keys(self, &count);
    for (size_t i = 0; i < count; i++) keys[i]->pins--;
    self->pinned.size = 0;
}

static void take_back(wr_lender *lender, bool comes_again) {
    borrower *self = CONTAINER(borrower, lender, lender);
    self->has_loans = false;
    wr_cache_release(&self->reader);
    if (comes_again || self->pinned.size == 0) return;
    pthread_mutex_lock(&self->reader.cache->lock);
    unpin_all(self);
    pthread_mutex_unlock(&self->reader.cache->lock);
}

static void look_ahead(wr_lender *lender, const wr_record *record) {
    borrower *self = CONTAINER(borrower, lender, lender);
    const wr_cache_options *options = &self->reader.cache->options;
    if (options->look_ahead)
        options->look_ahead(&self->reader, record, options->user);
    else if (self->uses_record_key)
        wr_cache_prefetch(&self->reader, record->key);
}

static void wake_lane(void *user) {
    wr_lane *lane = user;
    lane->holding.is_ready = true;
    lane->crew->context.wake(lane->crew->context.wake_user);
}

/* With more partitions than bits, some share one, and their keys cannot be told apart. Those stay for now:
 * the others mark theirs again as they use them, and the next refresh drops the rest. */
static void unmark_keys(wr_cache *cache, uint64_t holder) {
    uint32_t *partitions = cache->partitions_of_holder, remaining = 0;
    bool is_shared = --partitions[__builtin_ctzll(holder)] > 0;
    for (int bit = 0; bit < WR_PARTITION_HOLDERS; bit++) remaining += partitions[bit];
    for (size_t left = wr_cache_key_count(cache); left--;) {
        wr_cached_key *key = wr_cache_list(cache)[left].key;
        bool was_marked = key->holders & holder;
        if (was_marked) key->holders &= ~holder;
        if (key->state == WR_KEY_IDLE && (!remaining || (was_marked && !is_shared)))
            wr_cache_set_idle(cache, key);
    }
}

static void drop_keys(wr_attachment *attachment) {
    borrower *self = CONTAINER(borrower, attachment, attachment);
    wr_cache *cache = self->reader.cache;
    pthread_mutex_lock(&cache->lock);
    unpin_all(self);
    wr_cache_remove_reader(&self->reader);
    unmark_keys(cache, self->reader.holder);
    pthread_mutex_unlock(&cache->lock);
    wr_buffer_free(&self->pinned);
    free(self);
}

static uint64_t take_holder(wr_cache *cache) {
    int least = 0;
    for (int bit = 1; bit < WR_PARTITION_HOLDERS; bit++)
        if (cache->partitions_of_holder[bit] < cache->partitions_of_holder[least]) least = bit;
    cache->partitions_of_holder[least]++;
    return UINT64_C(1) << least;
}

static borrower *borrower_of(wr_partition *partition, wr_cache *cache) {
    for (wr_attachment *attachment = partition->attachments; attachment; attachment = attachment->next) {
        borrower *found = CONTAINER(borrower, attachment, attachment);
        if (attachment->release == drop_keys && found->reader.cache == cache) return found;
    }
    borrower *self = malloc(sizeof *self);
    if (!self) return NULL;
    wr_lane *lane = CONTAINER(wr_lane, partition, partition);
    *self = (borrower){.attachment = {partition->attachments, drop_keys},
                       .lender = {.take_back = take_back, .look_ahead = look_ahead},
                       .lane = lane,
                       .reader = {.loaded = wake_lane, .user = lane}};
    partition->attachments = &self->attachment;
    pthread_mutex_lock(&cache->lock);
    self->reader.holder = take_holder(cache);
    wr_cache_add_reader(cache, &self->reader);
    pthread_mutex_unlock(&cache->lock);
    return self;
}

/* For a miss, and for every lookup of a record that has missed before. */
static wr_status pin_and_load(borrower *self, wr_text text) {
    wr_cache *cache = self->reader.cache;
    wr_partition *partition = &self->lane->partition;
    bool can_wait = partition->context->wake != NULL;
    pthread_mutex_lock(&cache->lock);
    wr_cached_key *key = wr_cache_ask(&self->reader, text);
    wr_status status = !key || !pin(self, key) ? WR_NO_MEMORY : key->version ? WR_OK : WR_RETRY;
    cache->stats.misses += status == WR_RETRY;
    self->reader.is_waiting |= status == WR_RETRY && can_wait;
    pthread_mutex_unlock(&cache->lock);
    if (status != WR_RETRY) return status;
    if (!can_wait) {
        wr_cache_load_now(cache, partition->context->now_ms);
        return key->version ? WR_OK : WR_RETRY;
    }
    partition->awaits_load = true;
    self->uses_record_key |= wr_text_equal(text, partition->record->key);
    self->lane->holding.awaited = &self->lender;
    return WR_RETRY;
}

static wr_status look_up(wr_partition *partition, wr_cache *cache, wr_text key,
                         const wr_cache_value **value) {
    borrower *self = borrower_of(partition, cache);
    if (!self) return WR_NO_MEMORY;
    if (!self->has_loans) {
        self->has_loans = true;
        self->lender.next = self->lane->holding.lenders;
        self->lane->holding.lenders = &self->lender;
    }
    int64_t at_ms = partition->time_ns ? partition->time_ns / WR_NS_PER_MS : partition->context->now_ms;
    if (self->pinned.size && key.size <= WR_MAX_KEY_BYTES) WR_TRY(pin_and_load(self, key));
    wr_status status;
    while (!wr_cache_try(&self->reader, key, at_ms, value, &status)) WR_TRY(pin_and_load(self, key));
    return status;
}

wr_status wr_lookup(wr_partition *out, wr_cache *cache, wr_text key, const wr_cache_value **value) {
    *value = &wr_cache_absent;
    wr_status status = look_up(out, cache, key, value);
    if (status == WR_BAD_RECORD)
        return wr_reject(out, "%s: a key that the record needs has a malformed value", cache->name);
    if (status != WR_OK) out->failure = status; /* so that it counts even if the processor overlooks it */
    return status;
}
