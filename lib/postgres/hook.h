#ifndef WR_POSTGRES_HOOK_H
#define WR_POSTGRES_HOOK_H

#include "postgres/connection.h"

/* Runs the processor's `in_transaction`, and stores the messages that it emits. The caller ends the
 * transaction after a failure. */
wr_status wr_pg_run_hook(wr_pg *pg, const wr_batch *batch);

#endif
