/* A key's two levels. Nothing happens at the instant that an entry starts or ends: the next period was made
 * seconds before, and each lookup picks the period by its own time. */
#include "cache/internal.h"

#include "base/error.h"

#include <stdckdint.h>
#include <stdlib.h>

enum { LEAD_MS = 5000, LINGER_MS = 10000, RETRY_MS = 1000, MOST_PERIODS_AHEAD = 64 };

static int64_t *boundaries_of(wr_key_version *version) {
    return (int64_t *)(version->entries + version->all.count);
}

static _Atomic(wr_period *) *periods_of(wr_key_version *version) {
    return (_Atomic(wr_period *) *)(boundaries_of(version) + version->boundary_count);
}

static size_t period_at(wr_key_version *version, int64_t at_ms) {
    const int64_t *boundaries = boundaries_of(version);
    size_t low = 0, high = version->boundary_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (boundaries[middle] <= at_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static wr_status combine(const wr_cache *cache, const wr_cached_key *key, wr_cache_value *value,
                         size_t *bytes) {
    const wr_cache_options *options = &cache->options;
    if (!options->combine || value->count == 0) return WR_OK;
    void *object = NULL;
    size_t size = 0;
    WR_TRY(options->combine(&object, &size, wr_key_text(key), value->entries, value->count, options->user));
    value->object = object;
    *bytes += size;
    return WR_OK;
}

static void free_combined(const wr_cache *cache, const wr_cache_value *value) {
    if (value->object && cache->options.free_combined)
        cache->options.free_combined(value->object, cache->options.user);
}

static void free_period(const wr_cache *cache, wr_garbage *garbage) {
    free_combined(cache, &((wr_period *)garbage)->value);
    free(garbage);
}

static bool is_valid(const wr_cache_entry *entry, int64_t at_ms) {
    return entry->start_ms <= at_ms && at_ms < entry->end_ms;
}

static wr_status make_period(wr_period **out, const wr_cache *cache, const wr_cached_key *key,
                             wr_key_version *version, size_t number) {
    int64_t start_ms = number ? boundaries_of(version)[number - 1] : WR_NO_START;
    size_t bytes = sizeof(wr_period);
    for (size_t i = 0; i < version->all.count; i++)
        bytes += is_valid(&version->entries[i], start_ms) * sizeof(wr_cache_entry);
    wr_period *period = malloc(bytes);
    if (!period) return WR_NO_MEMORY;
    *period = (wr_period){.garbage.free = free_period, .bytes = bytes, .value.entries = period->entries};
    for (size_t i = 0; i < version->all.count; i++)
        if (is_valid(&version->entries[i], start_ms))
            period->entries[period->value.count++] = version->entries[i];
    wr_status status = combine(cache, key, &period->value, &period->bytes);
    if (status == WR_OK)
        *out = period;
    else
        free(period);
    return status;
}

static void free_version(const wr_cache *cache, wr_garbage *garbage) {
    wr_key_version *version = (wr_key_version *)garbage;
    free_combined(cache, &version->all);
    for (size_t i = 0; version->boundary_count && i <= version->boundary_count; i++) {
        wr_period *period = periods_of(version)[i];
        if (period) free_period(cache, &period->garbage);
    }
    for (size_t i = 0; cache->options.free_parsed && i < version->all.count; i++)
        if (version->entries[i].object)
            cache->options.free_parsed(version->entries[i].object, cache->options.user);
    free(version);
}

static int compare_times(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static void list_boundaries(wr_key_version *version, const wr_cache_entry *entries) {
    int64_t *boundaries = boundaries_of(version);
    size_t count = 0;
    for (size_t i = 0; i < version->all.count; i++) {
        if (entries[i].start_ms != WR_NO_START) boundaries[count++] = entries[i].start_ms;
        if (entries[i].end_ms != WR_NO_END) boundaries[count++] = entries[i].end_ms;
    }
    qsort(boundaries, count, sizeof *boundaries, compare_times);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || boundaries[i] != boundaries[i - 1])
            boundaries[version->boundary_count++] = boundaries[i];
    for (size_t i = 0; count && i <= version->boundary_count; i++) atomic_init(&periods_of(version)[i], NULL);
}

/* The present period is made at once, so that entries that make no sense never replace good ones. */
static wr_status make_objects(const wr_cache *cache, const wr_cached_key *key, wr_key_version *version,
                              const wr_cache_entry *entries) {
    const wr_cache_options *options = &cache->options;
    for (size_t i = 0; options->parse && i < version->all.count; i++) {
        void *object = NULL;
        size_t size = 0;
        WR_TRY(options->parse(&object, &size, wr_key_text(key), entries[i].bytes, options->user));
        version->entries[i].object = object;
        version->bytes += size;
    }
    if (version->boundary_count == 0) return combine(cache, key, &version->all, &version->bytes);
    size_t present = period_at(version, cache->wall_ms);
    wr_period *period;
    WR_TRY(make_period(&period, cache, key, version, present));
    periods_of(version)[present] = period;
    version->bytes += period->bytes;
    return WR_OK;
}

uint64_t wr_cache_digest(const wr_cache *cache, const wr_cache_entry *entries, size_t count) {
    uint64_t digest = cache->seed;
    for (const wr_cache_entry *entry = entries; count--; entry++) {
        uint64_t words[] = {digest, wr_text_hash(entry->bytes, cache->seed), (uint64_t)entry->start_ms,
                            (uint64_t)entry->end_ms};
        digest = wr_text_hash(wr_span(words, sizeof words), cache->seed);
    }
    return digest;
}

wr_status wr_key_version_create(wr_key_version **out, const wr_cache *cache, const wr_cached_key *key,
                                const wr_cache_entry *entries, size_t count) {
    bool keeps_text = !cache->options.parse;
    size_t times = 0, text_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        times += (entries[i].start_ms != WR_NO_START) + (entries[i].end_ms != WR_NO_END);
        text_bytes += keeps_text ? entries[i].bytes.size + 1 : 0;
    }
    size_t text_at = sizeof(wr_key_version) + count * sizeof *entries +
                     (times ? times * sizeof(int64_t) + (times + 1) * sizeof(wr_period *) : 0);
    wr_key_version *version = calloc(1, text_at + text_bytes);
    if (!version) return WR_NO_MEMORY;
    version->garbage.free = free_version;
    version->bytes = text_at + text_bytes;
    version->all = (wr_cache_value){version->entries, count, NULL};
    list_boundaries(version, entries);
    char *text = (char *)version + text_at;
    for (size_t i = 0; i < count; i++) {
        version->entries[i] = entries[i];
        version->entries[i].bytes = wr_str("");
        if (!keeps_text) continue;
        version->entries[i].bytes = wr_span(text, entries[i].bytes.size);
        text = mempcpy(text, entries[i].bytes.data, entries[i].bytes.size + 1);
    }
    wr_status status = make_objects(cache, key, version, entries);
    if (status == WR_OK)
        *out = version;
    else
        free_version(cache, &version->garbage);
    return status;
}

/* Under the lock: whether the cache's bytes include the version's. */
static bool is_current(const wr_cached_key *key, const wr_key_version *version) {
    return key->state != WR_KEY_REMOVED && key->version == version;
}

/* Two threads may make the same period at once; the first stays. */
static wr_status add_period(wr_period **out, wr_cache *cache, wr_cached_key *key, wr_key_version *version,
                            size_t number, bool is_late) {
    wr_period *made = NULL;
    wr_status status = make_period(&made, cache, key, version, number);
    pthread_mutex_lock(&cache->lock);
    cache->stats.late_builds += is_late;
    cache->stats.failures += is_late && !made;
    *out = periods_of(version)[number];
    if (made && !*out) {
        periods_of(version)[number] = *out = made;
        version->bytes += made->bytes;
        if (is_current(key, version)) cache->bytes += made->bytes;
        if (is_late) wr_cache_set_due(cache, key, cache->wall_ms + LINGER_MS);
    }
    pthread_mutex_unlock(&cache->lock);
    if (made && made != *out) free_period(cache, &made->garbage);
    return *out ? WR_OK : wr_status_passes(status) ? status : WR_BAD_RECORD;
}

wr_status wr_cache_value_at(wr_cache *cache, wr_cached_key *key, wr_key_version *version, int64_t at_ms,
                            const wr_cache_value **value) {
    if (version->boundary_count == 0) {
        *value = &version->all;
        return version->is_refused ? WR_BAD_RECORD : WR_OK;
    }
    size_t number = period_at(version, at_ms);
    wr_period *period = periods_of(version)[number];
    if (!period) WR_TRY(add_period(&period, cache, key, version, number, true));
    *value = &period->value;
    return WR_OK;
}

static void drop_period(wr_cache *cache, const wr_cached_key *key, wr_key_version *version, size_t number) {
    wr_period *period = periods_of(version)[number];
    if (!period) return;
    periods_of(version)[number] = NULL;
    version->bytes -= period->bytes;
    if (is_current(key, version)) cache->bytes -= period->bytes;
    wr_cache_retire(cache, &period->garbage);
}

void wr_cache_tend_periods(wr_cache *cache, wr_cached_key *key) {
    wr_key_version *version = key->version;
    if (version->boundary_count == 0) return;
    /* Keys that change at one instant are not all prepared at one instant. */
    int64_t now_ms = cache->wall_ms, lead_ms = LEAD_MS + key->hash % LEAD_MS;
    size_t oldest = period_at(version, now_ms - LINGER_MS), present = period_at(version, now_ms);
    size_t last = period_at(version, now_ms + lead_ms);
    if (last > present + MOST_PERIODS_AHEAD) last = present + MOST_PERIODS_AHEAD;
    bool has_failed = false;
    for (size_t number = present; number <= last; number++) {
        wr_period *period = periods_of(version)[number];
        has_failed |= !period && add_period(&period, cache, key, version, number, false) != WR_OK;
    }
    if (has_failed) wr_cache_note_key_failure(cache, key, "its entries could not be combined");

    const int64_t *boundaries = boundaries_of(version);
    int64_t due_ms;
    pthread_mutex_lock(&cache->lock);
    for (size_t number = 0; number <= version->boundary_count; number++)
        if (number < oldest || number > last) drop_period(cache, key, version, number);
    if (has_failed) wr_cache_set_due(cache, key, now_ms + RETRY_MS);
    if (last < version->boundary_count) wr_cache_set_due(cache, key, boundaries[last] - lead_ms);
    if (oldest < version->boundary_count && !ckd_add(&due_ms, boundaries[oldest], LINGER_MS))
        wr_cache_set_due(cache, key, due_ms);
    pthread_mutex_unlock(&cache->lock);
}
