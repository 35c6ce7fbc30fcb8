#include "aggregate/series_map.h"

#include "base/release.h"

#include <stdlib.h>

enum {
    FIRST_SLOTS = 16,
    FIRST_CHUNK_BYTES = 512,
    LARGEST_CHUNK_BYTES = 8 << WR_CHUNK_PLACE_BITS,
    MOST_CHUNKS = (1 << (32 - WR_CHUNK_PLACE_BITS)) - 1,
};

static size_t entry_bytes(size_t identity_size) {
    return (offsetof(wr_entry, identity) + identity_size + 7) & ~(size_t)7;
}

static void place_slot(wr_slot *slots, size_t mask, wr_slot slot) {
    size_t at = slot.hash & mask;
    while (slots[at].entry) at = (at + 1) & mask;
    slots[at] = slot;
}

static bool grow_slots(wr_series_map *map) {
    size_t old_count = map->slots ? map->mask + 1 : 0;
    size_t count = old_count ? old_count * 2 : FIRST_SLOTS;
    wr_slot *slots = calloc(count, sizeof *slots);
    if (!slots) return false;
    for (size_t i = 0; i < old_count; i++)
        if (map->slots[i].entry) place_slot(slots, count - 1, map->slots[i]);
    wr_release(map->slots);
    map->slots = slots;
    map->mask = count - 1;
    map->bytes += (count - old_count) * sizeof *slots;
    return true;
}

/* A chunk is a fraction of what the map holds, so little of a small map lies unused. */
static bool add_chunk(wr_series_map *map, size_t needed) {
    if (map->chunk_count == MOST_CHUNKS) return false;
    size_t size = FIRST_CHUNK_BYTES;
    while (size < LARGEST_CHUNK_BYTES && (size < needed || size < map->count * needed / 8)) size *= 2;
    wr_chunk *chunks = realloc(map->chunks, (map->chunk_count + 1) * sizeof *chunks);
    if (!chunks) return false;
    map->chunks = chunks;
    char *memory = malloc(size);
    if (!memory) return false;
    chunks[map->chunk_count++] = (wr_chunk){memory, 0, (uint32_t)size};
    map->bytes += size + sizeof *chunks;
    return true;
}

wr_entry *wr_map_add(wr_series_map *map, wr_text identity, uint32_t hash) {
    if ((!map->slots || map->count >= map->mask / 4 * 3) && !grow_slots(map)) return NULL;
    size_t size = entry_bytes(identity.size);
    size_t last = map->chunk_count - 1;
    bool has_room = map->chunk_count && map->chunks[last].used + size <= map->chunks[last].size;
    if (!has_room && !add_chunk(map, size)) return NULL;

    wr_chunk *chunk = &map->chunks[map->chunk_count - 1];
    wr_entry *entry = (wr_entry *)(chunk->memory + chunk->used);
    place_slot(map->slots, map->mask,
               (wr_slot){hash, (uint32_t)map->chunk_count << WR_CHUNK_PLACE_BITS | chunk->used / 8});
    chunk->used += (uint32_t)size;
    map->count++;
    entry->cell = (wr_cell){0};
    entry->identity_size = (uint32_t)identity.size;
    memcpy(entry->identity, identity.data, identity.size);
    return entry;
}

wr_entry *wr_map_find_or_add(wr_series_map *map, wr_text identity, uint64_t seed) {
    uint32_t hash = (uint32_t)wr_text_hash(identity, seed);
    wr_entry *entry = wr_map_find(map, identity, hash);
    return entry ? entry : wr_map_add(map, identity, hash);
}

wr_entry *wr_map_next(const wr_series_map *map, wr_map_cursor *cursor) {
    for (; cursor->chunk < map->chunk_count; cursor->chunk++, cursor->at = 0) {
        const wr_chunk *chunk = &map->chunks[cursor->chunk];
        while (cursor->at < chunk->used) {
            wr_entry *entry = (wr_entry *)(chunk->memory + cursor->at);
            cursor->at += entry_bytes(entry->identity_size);
            if (entry->cell.count > 0) return entry;
        }
    }
    return NULL;
}

void wr_map_drop_index(wr_series_map *map) {
    if (map->slots) map->bytes -= (map->mask + 1) * sizeof *map->slots;
    wr_release(map->slots);
    map->slots = NULL;
}

void wr_map_free(wr_series_map *map) {
    wr_map_cursor cursor = {0};
    for (wr_entry *entry; (entry = wr_map_next(map, &cursor));)
        if (wr_kind_has_sketch(wr_entry_kind(entry))) wr_sketch_free(entry->cell.sketch);
    for (size_t i = 0; i < map->chunk_count; i++) wr_release(map->chunks[i].memory);
    free(map->chunks);
    wr_release(map->slots);
    *map = (wr_series_map){0};
}
