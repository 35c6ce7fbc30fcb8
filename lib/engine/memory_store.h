/* A store in memory, for one pipeline of one topic and one owner at a time: the test driver's. */
#ifndef WR_ENGINE_MEMORY_STORE_H
#define WR_ENGINE_MEMORY_STORE_H

#include "base/arena.h"
#include "flush/store.h"
#include "partition/effects.h"
#include "partition/windows.h"

typedef struct wr_memory_store {
    wr_store store;
    wr_checkpoint *checkpoints;
    int32_t partitions;
    wr_windows rows;
    wr_keyed_map keyed_rows;
    wr_messages messages;
    struct wr_stored_letter *letters, **letters_end;
    wr_arena letter_memory;
    bool ran_out_of_memory; /* in mid-commit, which cannot be undone here */
} wr_memory_store;

/* The store must not move. Free it after a failure too. */
wr_status wr_memory_store_init(wr_memory_store *store, int32_t partitions);
void wr_memory_store_visit_letters(const wr_memory_store *store, wr_dead_letter_fn visit, void *user);
void wr_memory_store_free(wr_memory_store *store);

#endif
