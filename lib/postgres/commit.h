#ifndef WR_POSTGRES_COMMIT_H
#define WR_POSTGRES_COMMIT_H

#include "flush/store.h"

/* The store's `commit`. */
wr_status wr_postgres_commit(wr_store *store, const wr_claim *claim, const wr_batch *batch, bool *voided,
                             wr_error *error);

#endif
