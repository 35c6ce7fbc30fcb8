/* A hit follows atomic pointers from the index to a key, its version, and the version's period. All that it
 * finds there never changes; it is replaced, and freed once every reader has been seen outside a lookup.
 *
 * Everything else is under `lock`, which is never held over a callback that could be slow. The tender, who
 * holds `tending` (taken first), loads misses, looks after periods and alone frees garbage, so it may read as
 * a reader does. The refresher polls and refreshes. Outside the lock it touches only the keys that it is
 * loading, which nobody else removes or gives a version. */
#ifndef WR_CACHE_INTERNAL_H
#define WR_CACHE_INTERNAL_H

#include "aggregate/text.h"
#include "base/buffer.h"
#include "base/log.h"
#include "cache/source.h"

#include <pthread.h>
#include <stdatomic.h>

enum { WR_CACHE_LINE = 64, WR_HINTED_LINES = 3, WR_PARTITION_HOLDERS = 63 };

/* The first member of whatever a reader may still be looking at. */
typedef struct wr_garbage {
    struct wr_garbage *next;
    void (*free)(const wr_cache *cache, struct wr_garbage *garbage);
} wr_garbage;

/* The first level: what is valid between two neighbouring boundaries. */
typedef struct wr_period {
    wr_garbage garbage;
    size_t bytes;
    wr_cache_value value;
    wr_cache_entry entries[];
} wr_period;

/* The second level: one key's entries as they were loaded. They are followed by the sorted instants at which
 * one starts or ends, a place for each period that those leave (if there are any), and the entries' bytes. */
typedef struct wr_key_version {
    wr_garbage garbage;
    size_t bytes;    /* with its periods */
    uint64_t digest; /* of what the source gave */
    uint32_t boundary_count;
    bool is_refused;    /* the key has never had a value that made sense */
    wr_cache_value all; /* without boundaries, this is the first level too */
    wr_cache_entry entries[];
} wr_key_version;

enum { WR_KEY_IDLE, WR_KEY_QUEUED, WR_KEY_LOADING, WR_KEY_FAILED, WR_KEY_REMOVED };

/* With a short text it fills one cache line. */
typedef struct wr_cached_key {
    wr_garbage garbage;                /* until it is removed, `next` links its queue */
    _Atomic(wr_key_version *) version; /* NULL until loaded */
    _Atomic uint64_t holders; /* a bit for each partition that has seen it, and one for all readers */
    uint32_t hash;
    uint32_t place;       /* in the list */
    uint32_t pins;        /* of those who wait for it, and must find it when they wake */
    uint32_t batch_place; /* while it is loading */
    uint16_t size;
    uint8_t state;
    bool changed_while_loading;
    atomic_bool was_used;
    char text[];
} wr_cached_key;

/* The hint is the cache line at which the key's version starts, so that both come from memory at once. Its
 * low bits hold the top of the hash, so that other keys on the way do not come at all. */
typedef struct wr_key_slot {
    _Atomic(wr_cached_key *) key;
    _Atomic uintptr_t hint;
} wr_key_slot;

typedef struct wr_key_index {
    wr_garbage garbage;
    size_t mask;
    alignas(16) wr_key_slot slots[];
} wr_key_index;

typedef struct wr_listed_key {
    wr_cached_key *key;
    int64_t due_ms; /* when a period is to be made or dropped */
} wr_listed_key;

typedef struct wr_key_queue {
    wr_cached_key *first, *last;
    size_t count;
} wr_key_queue;

typedef struct wr_cache_thread {
    pthread_t thread;
    pthread_cond_t work_came;
    bool runs;
} wr_cache_thread;

struct wr_cache_reader {
    char apart_from_others[WR_CACHE_LINE];
    wr_cache *cache;
    _Atomic uint64_t epoch; /* in which its loans began; 0 without any */
    _Atomic uint64_t hits;
    uint64_t holder;
    wr_cache_reader *next;
    bool is_waiting;
    void (*loaded)(void *user);
    void *user;
};

struct wr_cache {
    _Atomic(wr_key_index *) index;
    _Atomic uint64_t epoch;
    uint64_t seed;
    wr_cached_key *tombstone; /* stands in the index for each removed key, and matches none */
    wr_cache_options options;
    wr_cache_source source;
    wr_logger logger;
    char name[64];

    pthread_mutex_t lock;
    pthread_cond_t load_ended;
    wr_buffer list; /* of wr_listed_key. A removal moves the last, so a walk from the end skips none */
    size_t slots_taken, eviction_hand;
    size_t bytes, unloaded_bytes; /* of keys with a version, and without */
    wr_key_queue missed, stale, failed;
    wr_cache_reader *readers;
    uint32_t partitions_of_holder[WR_PARTITION_HOLDERS];
    wr_garbage *retired;
    wr_cache_stats stats;
    _Atomic int64_t wall_ms, steady_ms;
    int64_t earliest_due_ms, backoff_ms, backoff_until_ms, failed_until_ms, quiet_until_ms;
    bool is_backing_off, is_closing;

    wr_cache_thread tender;
    pthread_mutex_t tending;
    wr_garbage *condemned; /* retired before `epoch` last moved */
    int64_t next_sweep_ms;

    wr_cache_thread refresher;
    int64_t next_poll_ms;
    struct {
        int64_t start_ms, next_start_ms;
        size_t keys, left;
    } round; /* of refreshing every key */
};

static inline wr_text wr_key_text(const wr_cached_key *key) {
    return wr_span(key->text, key->size);
}

static inline wr_listed_key *wr_cache_list(const wr_cache *cache) {
    return (wr_listed_key *)cache->list.data;
}

static inline size_t wr_cache_key_count(const wr_cache *cache) {
    return cache->list.size / sizeof(wr_listed_key);
}

static inline uintptr_t wr_hash_tag(uint32_t hash) {
    return hash >> 26;
}

static inline wr_cached_key *wr_cache_find(const wr_cache *cache, wr_text text) {
    uint32_t hash = (uint32_t)wr_text_hash(text, cache->seed);
    wr_key_index *index = cache->index;
    for (size_t at = hash;; at++) {
        wr_key_slot *slot = &index->slots[at & index->mask];
        wr_cached_key *key = slot->key;
        if (!key) return NULL;
        uintptr_t hint = atomic_load_explicit(&slot->hint, memory_order_relaxed);
        if (hint % WR_CACHE_LINE != wr_hash_tag(hash) || key == cache->tombstone) continue;
        for (size_t line = 0; line < WR_HINTED_LINES; line++)
            __builtin_prefetch((void *)(hint + line * WR_CACHE_LINE)); /* NOLINT(performance-no-int-to-ptr) */
        if (wr_text_equal(wr_key_text(key), text)) return key;
    }
}

/* Under the lock. False once the steady clock has reached `until_ms`. */
static inline bool wr_cache_wait(wr_cache *cache, pthread_cond_t *condition, int64_t until_ms) {
    struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    return pthread_cond_timedwait(condition, &cache->lock, &until) == 0;
}

/* keys.c, all under the lock. */
bool wr_cache_rebuild_index(wr_cache *cache);
/* NULL when out of memory. */
wr_cached_key *wr_cache_insert(wr_cache *cache, wr_text text);
/* Not while it is in a queue. */
void wr_cache_remove(wr_cache *cache, wr_cached_key *key);
void wr_cache_set_version(wr_cache *cache, wr_cached_key *key, wr_key_version *version);
/* Only ever makes it sooner. */
void wr_cache_set_due(wr_cache *cache, const wr_cached_key *key, int64_t due_ms);
void wr_cache_evict(wr_cache *cache);
/* Ends a load, or a partition's hold. A key that nobody holds is removed. */
void wr_cache_set_idle(wr_cache *cache, wr_cached_key *key);
/* For a load: as a miss, or in the background if it has a value to serve. */
void wr_cache_enqueue(wr_cache *cache, wr_cached_key *key);
void wr_key_queue_push(wr_key_queue *queue, wr_cached_key *key);
wr_cached_key *wr_key_queue_pop(wr_key_queue *queue);

/* garbage.c */
void wr_cache_retire(wr_cache *cache, wr_garbage *garbage); /* under the lock, once it is out of reach */
void wr_cache_collect(wr_cache *cache);                     /* for the tender */
void wr_garbage_free_block(const wr_cache *cache, wr_garbage *garbage);

/* levels.c, all outside the lock. */
uint64_t wr_cache_digest(const wr_cache *cache, const wr_cache_entry *entries, size_t count);
wr_status wr_key_version_create(wr_key_version **out, const wr_cache *cache, const wr_cached_key *key,
                                const wr_cache_entry *entries, size_t count);
/* Fails with WR_BAD_RECORD, or with a passing failure of `combine`. */
wr_status wr_cache_value_at(wr_cache *cache, wr_cached_key *key, wr_key_version *version, int64_t at_ms,
                            const wr_cache_value **value);
/* For the tender: makes the periods that are near, and drops the others. */
void wr_cache_tend_periods(wr_cache *cache, wr_cached_key *key);

/* loading.c. Loads one batch; false if the queue was empty or the source needs a rest. */
bool wr_cache_load_batch(wr_cache *cache, wr_key_queue *queue);
/* Ends the waits after failures that are over by then. */
void wr_cache_end_backoffs(wr_cache *cache, int64_t steady_ms);
void wr_cache_note_failure(wr_cache *cache, const char *message);
void wr_cache_note_key_failure(wr_cache *cache, const wr_cached_key *key, const char *message);

/* upkeep.c */
void *wr_cache_run_tender(void *cache);
void *wr_cache_run_refresher(void *cache);
/* Loads all misses on the calling thread. A manual cache that was never tended takes `now_ms` for the time.
 */
void wr_cache_load_now(wr_cache *cache, int64_t now_ms);

/* reader.c */
extern const wr_cache_value wr_cache_absent;
void wr_cache_add_reader(wr_cache *cache, wr_cache_reader *reader); /* these four under the lock */
void wr_cache_remove_reader(wr_cache_reader *reader);
void wr_cache_wake_readers(wr_cache *cache);
/* Finds the key, or queues its load. NULL when out of memory. */
wr_cached_key *wr_cache_ask(wr_cache_reader *reader, wr_text text);
/* Begins the reader's loans. True on a hit, whose outcome is `*status`. */
bool wr_cache_try(wr_cache_reader *reader, wr_text text, int64_t at_ms, const wr_cache_value **value,
                  wr_status *status);

#endif
