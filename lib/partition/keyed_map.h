/* Keyed rows, merged in memory. */
#ifndef WR_PARTITION_KEYED_MAP_H
#define WR_PARTITION_KEYED_MAP_H

#include "aggregate/cell.h"
#include "partition/outputs.h"

/* Orders the changes to a row: the event time in ns, then the rank. 0 is none. */
typedef struct wr_stamp {
    uint64_t time_ns, rank;
} wr_stamp;

static inline bool wr_stamp_is_before(wr_stamp a, wr_stamp b) {
    return a.time_ns != b.time_ns ? a.time_ns < b.time_ns : a.rank < b.rank;
}

/* One upsert or delete. Its key is the key's values in a form that sorts as bytes. Tombstones hold that
 * form, so it must never change. */
typedef struct wr_change {
    wr_stamp stamp;
    int64_t offset;
    uint32_t table;
    bool is_delete;
    wr_text key;
} wr_change;

typedef struct wr_field {
    wr_datum datum;
    union {
        size_t capacity; /* of a text */
        int64_t carry;   /* of a sum: how many times 2^64 it lacks */
    };
} wr_field;

static inline wr_int128 wr_field_sum(const wr_field *field) {
    return field->carry * ((wr_int128)1 << 64) + field->datum.integer;
}

static inline bool wr_type_is_text(wr_type type) {
    return type == WR_TEXT || type == WR_BYTES || type == WR_UUID || type == WR_JSON;
}

/* A row that is both deleted and live replaces the stored one. */
typedef struct wr_merged_row {
    wr_text key;
    wr_stamp first, latest, deleted;
    int64_t offset;                /* of the last record that changed it */
    struct wr_merged_row *tied_to; /* leads to the one row that stands for its group */
    uint32_t table;
    bool is_live;
    size_t place, group; /* once it is listed */
    wr_field fields[];
} wr_merged_row;

typedef struct wr_keyed_slot {
    uint64_t hash;
    wr_merged_row *row;
} wr_keyed_slot;

typedef struct wr_keyed_map {
    wr_keyed_slot *slots;
    size_t capacity, count;
    bool has_ties;
    wr_arena memory;
} wr_keyed_map;

/* With the list that a batch will need. */
static inline size_t wr_keyed_map_bytes(const wr_keyed_map *map) {
    return map->capacity * sizeof *map->slots + map->memory.bytes + 2 * map->count * sizeof(void *);
}

/* Returns the row. NULL when out of memory, and then nothing has changed. */
wr_merged_row *wr_keyed_map_apply(wr_keyed_map *map, const wr_known_table *table, const wr_change *change,
                                  const wr_datum *values, uint64_t seed);
void wr_keyed_map_tie(wr_keyed_map *map, wr_merged_row *a, wr_merged_row *b);

/* In the order of writing: deleted rows from the last table to the first, then live ones from the first to
 * the last, each by key; but tied rows follow the first of their group. NULL when out of memory. */
const wr_merged_row *const *wr_keyed_map_list(wr_keyed_map *map, wr_arena *memory);
void wr_keyed_map_free(wr_keyed_map *map);

void wr_merged_row_visit(const wr_merged_row *row, const wr_outputs *outputs, wr_keyed_row_fn visit,
                         void *user);

/* Merges another map's row into one that stands for a table, as a flush would. */
wr_status wr_keyed_map_absorb(wr_keyed_map *map, const wr_known_table *table, const wr_merged_row *row);

#endif
