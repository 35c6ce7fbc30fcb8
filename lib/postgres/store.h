#ifndef WR_POSTGRES_STORE_H
#define WR_POSTGRES_STORE_H

#include "flush/store.h"

/* Does not connect yet. `config` must outlive the store. Once `cancel_fd` is readable, every wait ends
 * at once with WR_RETRY; pass -1 for none. */
wr_status wr_postgres_store_create(wr_store **out, const wr_config *config, int cancel_fd, wr_error *error);

#endif
