#include "partition/keyed_map.h"

#include "aggregate/text.h"
#include "base/release.h"

#include <stdckdint.h>
#include <stdlib.h>

static wr_keyed_slot *find_slot(const wr_keyed_map *map, uint64_t hash, const wr_change *change) {
    for (size_t at = hash;; at++) {
        wr_keyed_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->row || (change && slot->hash == hash && slot->row->table == change->table &&
                           wr_text_equal(slot->row->key, change->key)))
            return slot;
    }
}

static bool grow(wr_keyed_map *map) {
    wr_keyed_map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : 64;
    if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots))) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].row) *find_slot(&larger, map->slots[i].hash, NULL) = map->slots[i];
    wr_release(map->slots);
    *map = larger;
    return true;
}

static wr_merged_row *new_row(wr_keyed_map *map, const wr_known_table *table, const wr_change *change) {
    size_t size = sizeof(wr_merged_row) + table->column_count * sizeof(wr_field);
    wr_merged_row *row = wr_arena_allocate(&map->memory, size + change->key.size);
    if (!row) return NULL;
    memset(row, 0, size);
    row->table = change->table;
    row->key = wr_span(memcpy((char *)row + size, change->key.data, change->key.size), change->key.size);
    return row;
}

static int compare_texts(wr_text a, wr_text b) {
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool is_less(const wr_datum *a, const wr_datum *b) {
    if (wr_type_is_text(a->type)) return compare_texts(a->text, b->text) < 0;
    return a->type == WR_REAL ? a->real < b->real : a->integer < b->integer;
}

/* All the room that a change may need, so that merging it cannot fail halfway. */
static bool make_room(wr_keyed_map *map, wr_field *fields, const wr_datum *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        wr_field *field = &fields[i];
        if (!wr_type_is_text(values[i].type) || values[i].text.size < field->capacity) continue;
        size_t capacity = (values[i].text.size + field->capacity / 2 + 8) & ~(size_t)7;
        char *room = wr_arena_allocate(&map->memory, capacity);
        if (!room) return false;
        if (field->datum.type != WR_NULL) memcpy(room, field->datum.text.data, field->datum.text.size);
        field->datum.text.data = room;
        field->capacity = capacity;
    }
    return true;
}

static void set(wr_field *field, const wr_datum *value) {
    field->datum.type = value->type;
    if (wr_type_is_text(value->type)) {
        memcpy((char *)field->datum.text.data, value->text.data, value->text.size);
        field->datum.text.size = value->text.size;
    } else if (value->type != WR_NULL) {
        *field = (wr_field){.datum = *value};
    }
}

static void combine(wr_field *field, wr_merge merge, const wr_datum *value) {
    wr_datum *held = &field->datum;
    if (value->type == WR_NULL) return;
    if (held->type == WR_NULL || (merge == WR_MIN && is_less(value, held)) ||
        (merge == WR_MAX && is_less(held, value)))
        set(field, value);
    else if (merge == WR_ADD && value->type == WR_REAL)
        held->real += value->real;
    else if (merge == WR_ADD && ckd_add(&held->integer, held->integer, value->integer))
        field->carry += value->integer < 0 ? -1 : 1;
}

static void upsert(wr_merged_row *row, const wr_known_table *table, wr_stamp stamp, const wr_datum *values) {
    if (table->has_latest && wr_stamp_is_before(stamp, row->deleted)) return;
    bool is_first = !row->is_live || wr_stamp_is_before(stamp, row->first);
    bool is_latest = !row->is_live || !wr_stamp_is_before(stamp, row->latest);
    for (size_t i = table->key_count; i < table->column_count; i++) {
        wr_merge merge = table->columns[i].merge;
        if (!row->is_live || (merge == WR_FIRST && is_first) || (merge == WR_LATEST && is_latest))
            set(&row->fields[i], &values[i]);
        else if (merge < WR_FIRST)
            combine(&row->fields[i], merge, &values[i]);
    }
    if (is_first) row->first = stamp;
    if (is_latest) row->latest = stamp;
    row->is_live = true;
}

static void erase(wr_merged_row *row, const wr_known_table *table, wr_stamp stamp) {
    if (wr_stamp_is_before(row->deleted, stamp)) row->deleted = stamp;
    if (!table->has_latest || !wr_stamp_is_before(stamp, row->latest)) row->is_live = false;
}

wr_merged_row *wr_keyed_map_apply(wr_keyed_map *map, const wr_known_table *table, const wr_change *change,
                                  const wr_datum *values, uint64_t seed) {
    if (map->count >= map->capacity / 4 * 3 && !grow(map)) return NULL;
    uint64_t hash = wr_text_hash(change->key, seed + change->table);
    wr_keyed_slot *slot = find_slot(map, hash, change);
    wr_merged_row *row = slot->row ? slot->row : new_row(map, table, change);
    if (!row ||
        !make_room(map, row->fields, values, change->is_delete ? table->key_count : table->column_count))
        return NULL;
    if (!slot->row) {
        for (size_t i = 0; i < table->key_count; i++) set(&row->fields[i], &values[i]);
        *slot = (wr_keyed_slot){hash, row};
        map->count++;
    }
    row->offset = change->offset;
    if (change->is_delete)
        erase(row, table, change->stamp);
    else
        upsert(row, table, change->stamp, values);
    return row;
}

static wr_merged_row *head_of(wr_merged_row *row) {
    for (; row->tied_to; row = row->tied_to)
        if (row->tied_to->tied_to) row->tied_to = row->tied_to->tied_to;
    return row;
}

void wr_keyed_map_tie(wr_keyed_map *map, wr_merged_row *a, wr_merged_row *b) {
    a = head_of(a), b = head_of(b);
    if (a == b) return;
    b->tied_to = a;
    map->has_ties = true;
}

static int by_table_and_key(const void *left, const void *right) {
    const wr_merged_row *a = *(wr_merged_row *const *)left, *b = *(wr_merged_row *const *)right;
    if (a->is_live != b->is_live) return a->is_live - b->is_live;
    if (a->table != b->table) return (a->table < b->table) == a->is_live ? -1 : 1;
    return compare_texts(a->key, b->key);
}

static int by_group(const void *left, const void *right) {
    const wr_merged_row *a = *(wr_merged_row *const *)left, *b = *(wr_merged_row *const *)right;
    if (a->group != b->group) return a->group < b->group ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

const wr_merged_row *const *wr_keyed_map_list(wr_keyed_map *map, wr_arena *memory) {
    wr_merged_row **rows = wr_arena_allocate(memory, map->count * sizeof(wr_merged_row *));
    if (!rows) return NULL;
    for (size_t i = 0, listed = 0; i < map->capacity; i++)
        if (map->slots[i].row) rows[listed++] = map->slots[i].row;
    qsort(rows, map->count, sizeof(wr_merged_row *), by_table_and_key);
    for (size_t i = 0; i < map->count; i++) rows[i]->place = rows[i]->group = i;
    if (map->has_ties) {
        for (size_t i = 0; i < map->count; i++) {
            wr_merged_row *head = head_of(rows[i]);
            if (i < head->group) head->group = i;
            rows[i]->group = head->group;
        }
        qsort(rows, map->count, sizeof(wr_merged_row *), by_group);
    }
    return (const wr_merged_row *const *)rows;
}

void wr_keyed_map_free(wr_keyed_map *map) {
    wr_release(map->slots);
    wr_arena_free(&map->memory);
    *map = (wr_keyed_map){0};
}

void wr_merged_row_visit(const wr_merged_row *row, const wr_outputs *outputs, wr_keyed_row_fn visit,
                         void *user) {
    const wr_known_table *table = &outputs->tables[row->table];
    wr_datum values[WR_MAX_COLUMNS];
    size_t count = row->is_live ? table->column_count : table->key_count;
    for (size_t i = 0; i < count; i++) values[i] = row->fields[i].datum;
    visit(user, &(wr_keyed_row){row->table, !row->is_live, values, count});
}

wr_status wr_keyed_map_absorb(wr_keyed_map *map, const wr_known_table *table, const wr_merged_row *row) {
    wr_datum values[WR_MAX_COLUMNS], without_sums[WR_MAX_COLUMNS];
    for (size_t i = 0; i < table->column_count; i++) {
        values[i] = row->fields[i].datum;
        without_sums[i] = table->columns[i].merge == WR_ADD ? wr_null() : values[i];
    }
    /* The row's values came at two moments, and its sums must count once. */
    wr_change deletion = {row->deleted, row->offset, row->table, true, row->key},
              first = {row->first, row->offset, row->table, false, row->key},
              latest = {row->latest, row->offset, row->table, false, row->key};
    if (row->deleted.time_ns && !wr_keyed_map_apply(map, table, &deletion, values, 0)) return WR_NO_MEMORY;
    return !row->is_live || (wr_keyed_map_apply(map, table, &first, without_sums, 0) &&
                             wr_keyed_map_apply(map, table, &latest, values, 0))
               ? WR_OK
               : WR_NO_MEMORY;
}
