#include "base/arena.h"

#include "base/release.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 1024, LARGEST_BLOCK = 256 * 1024 };

struct wr_arena_block {
    struct wr_arena_block *older;
    size_t size;
    char memory[];
};

void *wr_arena_allocate_in_new_block(wr_arena *arena, size_t size) {
    size_t room = arena->blocks ? arena->blocks->size * 2 : SMALLEST_BLOCK;
    if (room > LARGEST_BLOCK) room = LARGEST_BLOCK;
    if (room < size) room = size;
    struct wr_arena_block *block = malloc(sizeof *block + room);
    if (!block) return NULL;
    *block = (struct wr_arena_block){arena->blocks, room};
    *arena = (wr_arena){block, block->memory + size, room - size, arena->bytes + room};
    return block->memory;
}

static void free_blocks(struct wr_arena_block *block) {
    while (block) {
        struct wr_arena_block *older = block->older;
        wr_release(block);
        block = older;
    }
}

void wr_arena_reset(wr_arena *arena) {
    struct wr_arena_block *newest = arena->blocks;
    if (!newest || newest->size > LARGEST_BLOCK) {
        wr_arena_free(arena);
        return;
    }
    free_blocks(newest->older);
    newest->older = NULL;
    *arena = (wr_arena){newest, newest->memory, newest->size, newest->size};
}

void wr_arena_free(wr_arena *arena) {
    free_blocks(arena->blocks);
    *arena = (wr_arena){0};
}
