/* Reference data by key, from a SQL query or a loader. See docs/cache.md.
 *
 * A key has any number of entries, each valid for a period: the second level. A lookup gives those that are
 * valid at one instant, ready made: the first level. The cache's own threads load and refresh. Other threads
 * may share a cache, each through a reader of its own. */
#ifndef WINDROW_CACHE_H
#define WINDROW_CACHE_H

#include <windrow/config.h>
#include <windrow/processor.h>

typedef struct wr_cache wr_cache;
typedef struct wr_cache_reader wr_cache_reader;
typedef struct wr_cache_batch wr_cache_batch;

#define WR_NO_START INT64_MIN
#define WR_NO_END INT64_MAX

typedef struct wr_cache_entry {
    wr_text bytes;            /* a NUL follows them. With `parse` they are not kept, and this is empty */
    void *object;             /* from `parse`, else NULL */
    int64_t start_ms, end_ms; /* valid from the start, up to but not at the end */
} wr_cache_entry;

typedef struct wr_cache_value {
    const wr_cache_entry *entries; /* in the source's order */
    size_t count;                  /* 0: the key is absent, or has nothing valid at that time */
    void *object;                  /* from `combine`; NULL without it, or without entries */
} wr_cache_value;

#define WR_CACHE_VERSION 1

/* Only `version` and a source are required; 0 means the default. Callbacks may run on any thread that uses
 * the cache, several at once: `load` on two, for misses and for refreshes. None may look anything up in this
 * cache. */
typedef struct wr_cache_options {
    int version;
    const char *name; /* for the log */
    void *user;

    /* The source of wr_cache_create: calls wr_cache_add for each entry of these keys. A key given none is
     * absent. After a failure the whole batch is tried again later. WR_BAD_RECORD calls one of
     * the keys malformed, which is found by halving the batch. It must have a deadline of its own. */
    wr_status (*load)(wr_cache_batch *batch, const wr_text *keys, size_t count, void *user, wr_error *error);

    /* `parse` makes an object of one entry, whose bytes it only borrows. `combine` makes one of the entries
     * that are valid together, some seconds ahead of their time; it may point into them. Each sets `*size` to
     * what the object takes, for `max_bytes`. Neither runs again when a refresh finds the key unchanged. If
     * one fails, the key keeps its last good value. WR_RETRY and WR_NO_MEMORY are tried again; any other
     * failure marks a key without such a value as malformed, until it changes. An object is freed once no
     * reader can hold it. */
    wr_status (*parse)(void **object, size_t *size, wr_text key, wr_text bytes, void *user);
    void (*free_parsed)(void *object, void *user);
    wr_status (*combine)(void **object, size_t *size, wr_text key, const wr_cache_entry *entries,
                         size_t count, void *user);
    void (*free_combined)(void *object, void *user);

    /* Calls wr_cache_prefetch for the keys that a record, waiting behind a miss, will need. Not needed where
     * a processor looks up the record's own key. */
    void (*look_ahead)(wr_cache_reader *reader, const wr_record *record, void *user);

    size_t max_bytes;   /* 64 MiB */
    size_t batch_keys;  /* the most in one load: 1,000 */
    int64_t refresh_ms; /* every key is loaded again about this often: a minute */
    int64_t poll_ms;    /* how often the `changes` query runs: a second */
    bool is_manual;     /* for tests: no thread and no clock, but wr_cache_tend */
} wr_cache_options;

/* Takes the log callback from `config`, and copies `options`. The caller destroys the cache. Fails with
 * WR_MISUSE or WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_cache_create(wr_cache **out, const wr_config *config,
                                            const wr_cache_options *options, wr_error *error);

/* The same, from the config's `postgres`, to which it connects later. `query` takes the keys as the array $1
 * and gives a row an entry: key and value, or key, value, start and end (timestamptz; NULL for none).
 *     SELECT id, settings FROM apps WHERE id = ANY($1)
 * `changes` may be NULL. It gives key and time for what changed since $1; those cached are loaded again.
 *     SELECT id, updated_at FROM apps WHERE updated_at >= $1 */
WR_API WR_CHECKED wr_status wr_cache_create_sql(wr_cache **out, const wr_config *config,
                                                const wr_cache_options *options, const char *query,
                                                const char *changes, wr_error *error);

/* After its readers, and any engine or driver that uses it, are destroyed. Accepts NULL. */
WR_API void wr_cache_destroy(wr_cache *cache);

/* For `load`; copies. Ignores a key that was not asked for. A failure (WR_NO_MEMORY) is remembered. */
WR_API wr_status wr_cache_add(wr_cache_batch *batch, wr_text key, wr_text bytes, int64_t start_ms,
                              int64_t end_ms);

/* For a processor's `record` callback: the value as of the event's time (see wr_set_time), lent until the
 * callback returns. Return any failure: the record leaves no trace, and comes again as soon as the key has
 * loaded. A malformed value makes it a dead letter. Several lookups may be made first, so that their keys
 * load together. A key over WR_MAX_KEY_BYTES is absent. Under the test driver a miss loads at once. */
WR_API WR_CHECKED wr_status wr_lookup(wr_partition *out, wr_cache *cache, wr_text key,
                                      const wr_cache_value **value);

/* A reader serves any other thread, one at a time. `loaded` may be NULL. After a lookup gave WR_RETRY it is
 * called once, on a thread of the cache, when it is worth trying all such lookups again; it must only wake
 * the reader's thread (write to an eventfd, say). The caller destroys the reader. Fails with WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_cache_reader_create(wr_cache_reader **out, wr_cache *cache,
                                                   void (*loaded)(void *user), void *user);
WR_API void wr_cache_reader_destroy(wr_cache_reader *reader);

/* The value at `at_ms`, since the Unix epoch, lent until wr_cache_release. A hit takes no lock. A miss starts
 * a load and waits up to `wait_ms` for it, then fails with WR_RETRY. Fails at once with WR_FAILED while the
 * key cannot be loaded (the log says why), with WR_BAD_RECORD if its value is malformed, or with
 * WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_cache_get(wr_cache_reader *reader, wr_text key, int64_t at_ms, int wait_ms,
                                         const wr_cache_value **value);
/* Ends the loan of all that the reader got. Call it after each request, whatever the lookups returned: until
 * then the cache frees nothing. */
WR_API void wr_cache_release(wr_cache_reader *reader);

/* Starts loading a key that is not cached, and returns. */
WR_API void wr_cache_prefetch(wr_cache_reader *reader, wr_text key);

/* Loads the key again, if it is cached; the old value serves meanwhile. Any thread. */
WR_API void wr_cache_invalidate(wr_cache *cache, wr_text key);

/* For a manual cache: moves its clock, and does all the loading and upkeep that is then due. */
WR_API void wr_cache_tend(wr_cache *cache, int64_t now_ms);

#define WR_CACHE_TOTALS(X)                                                                                   \
    X(hits, "Lookups that found their key cached.")                                                          \
    X(misses, "Lookups that did not find their key cached.")                                                 \
    X(loads, "Batches asked of the source because of misses.")                                               \
    X(refreshes, "Batches asked of the source in the background.")                                           \
    X(polls, "Runs of the query for changes.")                                                               \
    X(failures, "Loads, refreshes, polls, parses and combines that failed.")                                 \
    X(evictions, "Keys dropped for lack of room.")                                                           \
    X(late_builds, "Lookups that had to make their own first level.")

#define WR_CACHE_LEVELS(X)                                                                                   \
    X(keys, "Keys cached, absent ones included.")                                                            \
    X(bytes, "Memory that the cache holds.")

typedef struct wr_cache_stats {
    WR_CACHE_TOTALS(WR_STATS_FIELD)
    WR_CACHE_LEVELS(WR_STATS_FIELD)
} wr_cache_stats;

/* Any thread. */
WR_API void wr_cache_read_stats(wr_cache *cache, wr_cache_stats *out);

#endif
