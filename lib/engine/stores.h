/* Which store an engine writes to. */
#ifndef WR_ENGINE_STORES_H
#define WR_ENGINE_STORES_H

#include "flush/store.h"

/* The config must outlive the store. Its waits end once `cancel_fd`, unless -1, is readable. */
wr_status wr_store_open(wr_store **out, const wr_config *config, int cancel_fd, wr_error *error);

#endif
