/* A processor's own tables: declaring them, and writing a batch's keyed rows. */
#ifndef WR_POSTGRES_TABLES_H
#define WR_POSTGRES_TABLES_H

#include "postgres/datum.h"

/* The store's `prepare_outputs`. */
wr_status wr_postgres_prepare_outputs(wr_store *store, wr_outputs *outputs, wr_error *error);

/* In the flush's transaction. Also makes each later wait for a lock a short one. `*refused` is how many
 * dead letters the tables caused. */
wr_status wr_pg_write_keyed_rows(wr_pg *pg, const wr_assignment *source, const wr_batch *batch,
                                 uint64_t *refused);

/* Values travel in one array for each type, numbered as the types are. JSON goes with text, and its
 * number serves sums, which may have outgrown 64 bits. */
enum { WR_SUM_POOL = WR_JSON, WR_POOLS };

static inline int wr_pool_of(const wr_known_column *column) {
    if (column->type == WR_INTEGER && column->merge == WR_ADD) return WR_SUM_POOL;
    return column->type == WR_JSON ? WR_TEXT : (int)column->type;
}

#endif
