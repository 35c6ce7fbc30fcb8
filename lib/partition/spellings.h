/* Series by the raw bytes that spelt them. Only a cache: forgetting it changes no result. */
#ifndef WR_PARTITION_SPELLINGS_H
#define WR_PARTITION_SPELLINGS_H

#include "aggregate/series_map.h"
#include "base/arena.h"

#include <windrow/processor.h>

typedef struct wr_spelt_series {
    wr_series series;
    union {
        uint64_t window_serial; /* of the window that `entry` is in */
        size_t staged_at;       /* of a series that is not remembered: where the stage holds its identity */
    };
    wr_entry *entry;
    uint16_t key_size, head_size, tail_size, identity_size;
    bool remembered;
    char bytes[]; /* of one that is: key, head, tail, identity */
} wr_spelt_series;

typedef struct wr_spelling_slot {
    uint64_t hash;
    wr_spelt_series *series;
} wr_spelling_slot;

typedef struct wr_spellings {
    wr_spelling_slot *slots;
    size_t mask, count;
    wr_arena arena;
    bool outgrown;        /* a spelling found no room: time to start afresh */
    size_t found, missed; /* since then */
    bool is_off;          /* most lookups missed, and each cost a wait for memory */
} wr_spellings;

static inline wr_text wr_spelt_identity(const wr_spelt_series *spelt) {
    return wr_span(spelt->bytes + spelt->key_size + spelt->head_size + spelt->tail_size,
                   spelt->identity_size);
}

static inline uint64_t wr_spelling_hash(const wr_spelling *spelling, uint64_t key_seed) {
    uint64_t hash = wr_text_hash(spelling->head, key_seed);
    return spelling->tail.size ? hash + 31 * wr_text_hash(spelling->tail, key_seed) : hash;
}

/* This and the next need a table that has slots. */
static inline void wr_spellings_prefetch(const wr_spellings *spellings, uint64_t hash) {
    size_t at = hash & spellings->mask;
    while (spellings->slots[at].hash != hash && spellings->slots[at].series) at = (at + 1) & spellings->mask;
    const char *spelt = (const char *)spellings->slots[at].series;
    for (size_t line = 0; spelt && line < 3; line++) __builtin_prefetch(spelt + line * 56);
}

static inline wr_spelt_series *wr_spellings_find(const wr_spellings *spellings, wr_text key,
                                                 const wr_spelling *spelling, uint64_t hash) {
    for (size_t at = hash & spellings->mask; spellings->slots[at].series; at = (at + 1) & spellings->mask) {
        if (spellings->slots[at].hash != hash) continue;
        wr_spelt_series *spelt = spellings->slots[at].series;
        __builtin_prefetch((const char *)spelt + 64);
        const char *head = spelt->bytes + spelt->key_size;
        if (wr_text_equal(wr_span(spelt->bytes, spelt->key_size), key) &&
            wr_text_equal(wr_span(head, spelt->head_size), spelling->head) &&
            wr_text_equal(wr_span(head + spelt->head_size, spelt->tail_size), spelling->tail))
            return spelt;
    }
    return NULL;
}

static inline size_t wr_spellings_bytes(const wr_spellings *spellings) {
    return spellings->arena.bytes + (spellings->slots ? (spellings->mask + 1) * sizeof *spellings->slots : 0);
}

/* NULL when out of memory. */
wr_spelt_series *wr_spellings_add(wr_spellings *spellings, wr_text key, const wr_spelling *spelling,
                                  uint64_t key_seed, wr_text identity);
void wr_spellings_note_no_room(wr_spellings *spellings);
void wr_spellings_free(wr_spellings *spellings);

#endif
