#include "partition/spellings.h"

#include <stdlib.h>

static void place(wr_spelling_slot *slots, size_t mask, wr_spelling_slot slot) {
    size_t at = slot.hash & mask;
    while (slots[at].series) at = (at + 1) & mask;
    slots[at] = slot;
}

static bool grow(wr_spellings *spellings) {
    size_t mask = (spellings->mask * 2) | 15;
    wr_spelling_slot *slots = calloc(mask + 1, sizeof *slots);
    if (!slots) return false;
    for (size_t i = 0; spellings->slots && i <= spellings->mask; i++)
        if (spellings->slots[i].series) place(slots, mask, spellings->slots[i]);
    free(spellings->slots);
    spellings->slots = slots;
    spellings->mask = mask;
    return true;
}

wr_spelt_series *wr_spellings_add(wr_spellings *spellings, wr_text key, const wr_spelling *spelling,
                                  uint64_t key_seed, wr_text identity) {
    /* Kept sparse: a probe that goes on is a mispredicted branch. */
    if (spellings->count >= spellings->mask / 3 && !grow(spellings)) return NULL;
    const wr_text pieces[] = {key, spelling->head, spelling->tail, identity};
    size_t size = key.size + spelling->head.size + spelling->tail.size + identity.size;
    wr_spelt_series *spelt = wr_arena_allocate(&spellings->arena, sizeof *spelt + size);
    if (!spelt) return NULL;
    *spelt = (wr_spelt_series){
        .key_size = (uint16_t)key.size,
        .head_size = (uint16_t)spelling->head.size,
        .tail_size = (uint16_t)spelling->tail.size,
        .remembered = true,
    };
    char *at = spelt->bytes;
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++)
        if (pieces[i].size) at = mempcpy(at, pieces[i].data, pieces[i].size);
    place(spellings->slots, spellings->mask, (wr_spelling_slot){wr_spelling_hash(spelling, key_seed), spelt});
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
    free(spellings->slots);
    wr_arena_free(&spellings->arena);
    *spellings = (wr_spellings){0};
}
