#ifndef WR_POSTGRES_BUDGET_H
#define WR_POSTGRES_BUDGET_H

#include "flush/ledger.h"
#include "flush/store.h"

wr_status wr_postgres_pace(wr_store *store, const char *pipeline, wr_pace *pace, wr_error *error);

#endif
