/* Records what a pipeline writes outside windrow's schema, for those who drop or replay it. */
#ifndef WR_POSTGRES_OUTPUTS_H
#define WR_POSTGRES_OUTPUTS_H

#include "postgres/connection.h"

/* The store's `note_outputs`. */
wr_status wr_postgres_note_outputs(wr_store *store, const char *pipeline, const wr_outputs *outputs,
                                   wr_error *error);

#endif
