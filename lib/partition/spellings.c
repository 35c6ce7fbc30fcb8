#include "partition/spellings.h"

#include <stdlib.h>

enum { SERIES_A_BUCKET = 3, CACHE_LINE = 64 };

static inline uint32_t hash_of(const wr_spelling *spelling, uint64_t key_seed) {
    uint64_t hash = wr_text_hash(spelling->head, key_seed);
    return (uint32_t)(spelling->tail.size ? hash + 31 * wr_text_hash(spelling->tail, key_seed) : hash);
}

static inline uint64_t mark_of(uint32_t hash) {
    return hash >> 24 | 1;
}

/* The first series in the hash's own bucket that has its mark, or NULL. Nearly always the one sought. */
static inline wr_spelt_series *guess(const wr_spellings *spellings, uint32_t hash) {
    const uint64_t each_byte = 0x0101010101010101;
    const wr_spelling_bucket *bucket = &spellings->buckets[hash & spellings->mask];
    uint64_t differences = bucket->marks ^ mark_of(hash) * each_byte;
    uint64_t matches = (differences - each_byte) & ~differences & each_byte << 7;
    return matches ? bucket->series[__builtin_ctzll(matches) / 8] : NULL;
}

static inline bool is_spelt(const wr_spelt_series *spelt, wr_text key, const wr_spelling *spelling) {
    const char *head = spelt->bytes + spelt->key_size;
    return wr_text_equal(wr_span(spelt->bytes, spelt->key_size), key) &&
           wr_text_equal(wr_span(head, spelt->head_size), spelling->head) &&
           wr_text_equal(wr_span(head + spelt->head_size, spelt->tail_size), spelling->tail);
}

__attribute__((noinline)) static wr_spelt_series *search(const wr_spellings *spellings, wr_text key,
                                                         const wr_spelling *spelling, uint32_t hash) {
    for (size_t at = hash;; at++) {
        const wr_spelling_bucket *bucket = &spellings->buckets[at & spellings->mask];
        for (size_t i = 0; i < WR_BUCKET_SERIES; i++) {
            if (!bucket->series[i]) return NULL;
            if ((uint8_t)(bucket->marks >> 8 * i) == mark_of(hash) &&
                is_spelt(bucket->series[i], key, spelling))
                return bucket->series[i];
        }
    }
}

static inline wr_series *confirm(wr_spellings *spellings, wr_spelt_series *guessed, wr_text key,
                                 const wr_spelling *sought, uint32_t hash) {
    wr_spelt_series *spelt =
        guessed && is_spelt(guessed, key, sought) ? guessed : search(spellings, key, sought, hash);
    spellings->found += spelt != NULL;
    return (wr_series *)spelt;
}

__attribute__((flatten, noinline)) wr_series *
wr_spellings_find(wr_spellings *spellings, wr_text key, uint64_t key_seed, const wr_spelling *sought) {
    if (spellings->is_off || !spellings->buckets) return NULL;
    uint32_t hash = hash_of(sought, key_seed);
    return confirm(spellings, guess(spellings, hash), key, sought, hash);
}

/* Each step is done for all before the next, so that their waits for memory overlap. */
__attribute__((flatten, noinline)) void wr_spellings_find_all(wr_spellings *spellings, wr_text key,
                                                              uint64_t key_seed, const wr_spelling *sought,
                                                              size_t count, wr_series **found) {
    if (spellings->is_off || !spellings->buckets || count > WR_FIND_AT_ONCE) {
        for (size_t i = 0; i < count; i++) found[i] = NULL;
        return;
    }
    uint32_t hashes[WR_FIND_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_of(&sought[i], key_seed);
        __builtin_prefetch(&spellings->buckets[hashes[i] & spellings->mask]);
    }
    for (size_t i = 0; i < count; i++) {
        wr_spelt_series *spelt = guess(spellings, hashes[i]);
        found[i] = (wr_series *)spelt;
        if (!spelt) continue;
        __builtin_prefetch(spelt);
        __builtin_prefetch((const char *)spelt + CACHE_LINE);
    }
    for (size_t i = 0; i < count; i++)
        found[i] = confirm(spellings, (wr_spelt_series *)found[i], key, &sought[i], hashes[i]);
}

static void place(wr_spelling_bucket *buckets, size_t mask, wr_spelt_series *spelt) {
    size_t at = spelt->hash & mask, i = 0;
    while (buckets[at].series[WR_BUCKET_SERIES - 1]) at = (at + 1) & mask;
    while (buckets[at].series[i]) i++;
    buckets[at].series[i] = spelt;
    buckets[at].marks |= mark_of(spelt->hash) << 8 * i;
}

static bool grow(wr_spellings *spellings) {
    size_t mask = (spellings->mask * 2) | 3, bytes = (mask + 1) * sizeof *spellings->buckets;
    wr_spelling_bucket *buckets = aligned_alloc(CACHE_LINE, bytes), *old = spellings->buckets;
    if (!buckets) return false;
    memset(buckets, 0, bytes);
    for (size_t at = 0; old && at <= spellings->mask; at++)
        for (size_t i = 0; i < WR_BUCKET_SERIES && old[at].series[i]; i++)
            place(buckets, mask, old[at].series[i]);
    free(old);
    spellings->buckets = buckets;
    spellings->mask = mask;
    return true;
}

wr_spelt_series *wr_spellings_add(wr_spellings *spellings, wr_text key, const wr_spelling *spelling,
                                  uint64_t key_seed, wr_text identity) {
    if (spellings->count >= spellings->mask * SERIES_A_BUCKET && !grow(spellings)) return NULL;
    const wr_text pieces[] = {key, spelling->head, spelling->tail, identity};
    size_t size = key.size + spelling->head.size + spelling->tail.size + identity.size;
    wr_spelt_series *spelt = wr_arena_allocate(&spellings->arena, sizeof *spelt + size);
    if (!spelt) return NULL;
    *spelt = (wr_spelt_series){
        .hash = hash_of(spelling, key_seed),
        .key_size = (uint16_t)key.size,
        .head_size = (uint16_t)spelling->head.size,
        .tail_size = (uint16_t)spelling->tail.size,
        .remembered = true,
    };
    char *at = spelt->bytes;
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++)
        if (pieces[i].size) at = mempcpy(at, pieces[i].data, pieces[i].size);
    place(spellings->buckets, spellings->mask, spelt);
    spellings->count++;
    return spelt;
}

void wr_spellings_note_no_room(wr_spellings *spellings) {
    enum { MISSES_TO_JUDGE = 4096 };
    if (!spellings->outgrown) spellings->found = 0;
    spellings->outgrown = true;
    if (++spellings->missed < MISSES_TO_JUDGE) return;
    spellings->is_off = spellings->found < spellings->missed;
    spellings->found = spellings->missed = 0;
}

void wr_spellings_free(wr_spellings *spellings) {
    free(spellings->buckets);
    wr_arena_free(&spellings->arena);
    *spellings = (wr_spellings){0};
}
