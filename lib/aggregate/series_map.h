/* The counter map: cells by identity. Open addressing over entries that never move. */
#ifndef WR_AGGREGATE_SERIES_MAP_H
#define WR_AGGREGATE_SERIES_MAP_H

#include "aggregate/cell.h"
#include "aggregate/identity.h"
#include "aggregate/text.h"

typedef struct wr_entry {
    wr_cell cell;
    uint32_t identity_size;
    char identity[];
} wr_entry;

static inline wr_text wr_entry_identity(const wr_entry *entry) {
    return wr_span(entry->identity, entry->identity_size);
}

static inline wr_kind wr_entry_kind(const wr_entry *entry) {
    return wr_identity_kind(wr_entry_identity(entry));
}

/* Eight bytes, so a slot names its entry by chunk and place rather than by pointer. */
typedef struct wr_slot {
    uint32_t hash;
    uint32_t entry; /* 0: free */
} wr_slot;

typedef struct wr_chunk {
    char *memory;
    uint32_t used, size;
} wr_chunk;

/* All zero is an empty map. The caller hashes, always with the same seed. */
typedef struct wr_series_map {
    wr_slot *slots;
    size_t mask, count;
    wr_chunk *chunks;
    size_t chunk_count;
    size_t bytes; /* held from the heap, sketches included */
} wr_series_map;

typedef struct wr_map_cursor {
    size_t chunk, at;
} wr_map_cursor;

enum { WR_CHUNK_PLACE_BITS = 15 }; /* places are 8 bytes apart */

static inline wr_entry *wr_map_entry_at(const wr_series_map *map, uint32_t entry) {
    size_t place = entry & ((1U << WR_CHUNK_PLACE_BITS) - 1);
    return (wr_entry *)(map->chunks[(entry >> WR_CHUNK_PLACE_BITS) - 1].memory + place * 8);
}

/* A large map misses the cache twice a lookup. Doing each step for many lookups overlaps the waits.
 * GCC drops a call that does nothing but prefetch, unless it is inlined first. */
__attribute__((always_inline)) static inline void wr_map_prefetch_slot(const wr_series_map *map,
                                                                       uint32_t hash) {
    if (map->slots) __builtin_prefetch(&map->slots[hash & map->mask]);
}

/* An entry with this hash among its first few slots, or NULL. A loop that ended early would be mispredicted.
 */
static inline wr_entry *wr_map_guess(const wr_series_map *map, uint32_t hash) {
    if (!map->slots) return NULL;
    uint32_t entry = 0;
#pragma GCC unroll 3
    for (size_t step = 0; step < 3; step++) {
        wr_slot slot = map->slots[(hash + step) & map->mask];
        entry ^= (entry ^ slot.entry) & -(uint32_t)(slot.hash == hash);
    }
    return entry ? wr_map_entry_at(map, entry) : NULL;
}

static inline wr_entry *wr_map_find(const wr_series_map *map, wr_text identity, uint32_t hash) {
    if (!map->slots) return NULL;
    for (size_t at = hash & map->mask; map->slots[at].entry; at = (at + 1) & map->mask) {
        if (map->slots[at].hash != hash) continue;
        wr_entry *entry = wr_map_entry_at(map, map->slots[at].entry);
        if (wr_text_equal(wr_entry_identity(entry), identity)) return entry;
    }
    return NULL;
}

/* Adds an empty cell for an identity that is not there. NULL when out of memory. */
wr_entry *wr_map_add(wr_series_map *map, wr_text identity, uint32_t hash);
wr_entry *wr_map_find_or_add(wr_series_map *map, wr_text identity, uint64_t seed);

/* Walks the entries that have had an update, from a zeroed cursor; NULL at the end. */
wr_entry *wr_map_next(const wr_series_map *map, wr_map_cursor *cursor);

/* Frees the slots of a map that from now on is only walked. */
void wr_map_drop_index(wr_series_map *map);
void wr_map_free(wr_series_map *map);

#endif
