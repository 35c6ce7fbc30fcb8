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
    uint32_t hash;
    uint16_t key_size, head_size, tail_size, identity_size;
    bool remembered;
    char bytes[]; /* of one that is: key, head, tail, identity */
} wr_spelt_series;

enum { WR_BUCKET_SERIES = 7 };

/* One cache line. All its marks are tested at once: a probe that went on would be a mispredicted branch. */
typedef struct wr_spelling_bucket {
    uint64_t marks; /* a byte of each series' hash, lowest first; 0 is a free place */
    wr_spelt_series *series[WR_BUCKET_SERIES];
} wr_spelling_bucket;

typedef struct wr_spellings {
    wr_spelling_bucket *buckets;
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

/* Both give NULL for a spelling that is not known. */
wr_series *wr_spellings_find(wr_spellings *spellings, wr_text key, uint64_t key_seed,
                             const wr_spelling *sought);
void wr_spellings_find_all(wr_spellings *spellings, wr_text key, uint64_t key_seed, const wr_spelling *sought,
                           size_t count, wr_series **found);

static inline size_t wr_spellings_bytes(const wr_spellings *spellings) {
    return spellings->arena.bytes +
           (spellings->buckets ? (spellings->mask + 1) * sizeof *spellings->buckets : 0);
}

/* NULL when out of memory. */
wr_spelt_series *wr_spellings_add(wr_spellings *spellings, wr_text key, const wr_spelling *spelling,
                                  uint64_t key_seed, wr_text identity);
void wr_spellings_note_no_room(wr_spellings *spellings);
void wr_spellings_free(wr_spellings *spellings);

#endif
