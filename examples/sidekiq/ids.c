#include "sidekiq/ids.h"

#include <stdlib.h>

enum { LEAST_CAPACITY = 1024, LONG_AGO_S = 1 };

static known_id *first_slot(const id_table *table, const uint8_t *jid) {
    uint64_t hash;
    memcpy(&hash, jid, sizeof hash);
    return &table->slots[hash & (table->capacity - 1)];
}

static known_id *slot_of(const id_table *table, const uint8_t *jid) {
    known_id *slot = first_slot(table, jid);
    while (slot->chosen_s && memcmp(slot->jid, jid, JID_BYTES) != 0)
        if (++slot == table->slots + table->capacity) slot = table->slots;
    return slot;
}

static bool is_fresh(const known_id *id, uint32_t now_s) {
    return id->chosen_s + DAY_SECONDS >= now_s;
}

void ids_reserve(id_table *table, size_t more, uint32_t now_s) {
    if (4 * (table->used + more) < 3 * table->capacity) return;
    id_table old = *table;
    for (size_t i = 0; i < old.capacity; i++) more += is_fresh(&old.slots[i], now_s);
    *table = (id_table){.capacity = LEAST_CAPACITY};
    while (table->capacity < 2 * more) table->capacity *= 2;
    table->slots = need_memory(calloc(table->capacity, sizeof(known_id)));
    for (size_t i = 0; i < old.capacity; i++)
        if (is_fresh(&old.slots[i], now_s)) ids_keep(table, &old.slots[i]);
    free(old.slots);
}

void ids_prefetch(const id_table *table, const uint8_t *jid) {
    __builtin_prefetch(first_slot(table, jid));
}

void ids_keep(id_table *table, const known_id *id) {
    known_id *slot = slot_of(table, id->jid);
    table->used += !slot->chosen_s;
    *slot = *id;
}

id_verdict ids_judge(id_table *table, const known_id *candidate) {
    const known_id *known = slot_of(table, candidate->jid);
    if (is_fresh(known, candidate->chosen_s) &&
        llabs((int64_t)known->sent_s - candidate->sent_s) <= DAY_SECONDS)
        return known->record == candidate->record ? ID_CHOSEN_BEFORE : ID_REPEATED;
    ids_keep(table, candidate);
    return ID_NEW;
}

void ids_forget(id_table *table, const known_id *id) {
    slot_of(table, id->jid)->chosen_s = LONG_AGO_S;
}
