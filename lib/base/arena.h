/* Many allocations, freed together. */
#ifndef WR_BASE_ARENA_H
#define WR_BASE_ARENA_H

#include <stddef.h>

typedef struct wr_arena {
    struct wr_arena_block *blocks;
    char *next;
    size_t left;
    size_t bytes; /* held from the heap */
} wr_arena;

void *wr_arena_allocate_in_new_block(wr_arena *arena, size_t size);

/* Aligned to 8 bytes. NULL when out of memory. */
static inline void *wr_arena_allocate(wr_arena *arena, size_t size) {
    size = size ? (size + 7) & ~(size_t)7 : 8;
    if (size > arena->left) return wr_arena_allocate_in_new_block(arena, size);
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

/* Keeps one block of modest size for the next round. */
void wr_arena_reset(wr_arena *arena);
void wr_arena_free(wr_arena *arena);

#endif
