/* The ids of the last day, each with the one record that may push it. Choosing a record is safe to repeat, so
 * it need not be atomic with the push, and a replay comes to the same choices. */
#ifndef SIDEKIQ_IDS_H
#define SIDEKIQ_IDS_H

#include "sidekiq/support.h"

enum { JID_BYTES = 12, DAY_SECONDS = 86400 };

typedef struct known_id {
    uint8_t jid[JID_BYTES]; /* a hash of the id */
    uint32_t record;        /* a hash of the chosen record's topic, partition and offset */
    uint32_t sent_s;        /* that record's time */
    uint32_t chosen_s;      /* 0 in a free slot */
} known_id;

typedef struct id_table {
    known_id *slots;
    size_t capacity, used;
} id_table;

typedef enum id_verdict { ID_NEW, ID_CHOSEN_BEFORE, ID_REPEATED } id_verdict;

/* Makes room for that many calls of the functions below, and forgets old ids if it must grow. */
void ids_reserve(id_table *table, size_t more, uint32_t now_s);
void ids_prefetch(const id_table *table, const uint8_t *jid);

/* Keeps the candidate if it is new. */
id_verdict ids_judge(id_table *table, const known_id *candidate);
void ids_keep(id_table *table, const known_id *id);
void ids_forget(id_table *table, const known_id *id);

#endif
