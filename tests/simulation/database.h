/* A database in memory, for one pipeline, and connections to it that keep the store's contract. */
#ifndef TESTS_SIMULATION_DATABASE_H
#define TESTS_SIMULATION_DATABASE_H

#include "base/arena.h"
#include "flush/ledger.h"
#include "flush/store.h"

enum { MOST_PARTITIONS = 3, MOST_SERIES = 16 };

/* A part of the protocol to leave out, to show that the simulation notices. */
typedef enum sim_flaw { NO_FLAW, NO_OWNER_CHECK, NO_SEQUENCE_CHECK, NO_SNAPSHOT } sim_flaw;

typedef struct sim_series {
    wr_series_id id;
    wr_text identity;
} sim_series;

typedef struct sim_row {
    int64_t start_ms, size_ms;
    sim_series series; /* without an identity if the database did not have the series */
    wr_cell cell;      /* its sketch is in `sketch` */
    wr_text sketch;
} sim_row;

/* A copy of a batch. Without a sequence, it is a claim. */
typedef struct sim_transaction {
    const struct sim_transaction *previous; /* the partition's, once committed */
    wr_claim claim;
    wr_window_sizes sizes; /* of the process that sent it */
    int64_t sequence;
    wr_position position;
    wr_text snapshot;
    sim_row *rows;
    sim_series *new_series;
    wr_dead_letter *letters;
    size_t row_count, new_series_count, letter_count;
} sim_transaction;

typedef struct sim_checkpoint {
    uint8_t owner[16];
    int64_t watermark_ms;
    const sim_transaction *latest;
} sim_checkpoint;

/* What these point to never changes, so a copy is a replica. */
typedef struct sim_tables {
    sim_checkpoint checkpoints[MOST_PARTITIONS];
    sim_series series[MOST_SERIES];
    size_t series_count;
    wr_ledger budget;
} sim_tables;

/* All zero is an empty database. */
typedef struct sim_database {
    sim_tables tables;
    sim_transaction *straggler; /* its sender has given up, but it may yet arrive */
    sim_flaw flaw;
    wr_arena memory;
} sim_database;

typedef enum sim_fate { CALL_SUCCEEDS, CALL_FAILS, CALL_LOSES_REPLY, CALL_STRAGGLES } sim_fate;

typedef struct sim_store {
    wr_store store;
    sim_database *database;
    wr_window_sizes sizes;
    sim_fate fate; /* of the next call */
    int64_t now_ms;
} sim_store;

sim_store database_connect(sim_database *database, wr_window_sizes sizes);
void database_admit_straggler(sim_database *database);
int64_t database_next_offset(const sim_database *database, int32_t partition);
bool database_has_commits(const sim_database *database);
void database_free(sim_database *database);

#endif
