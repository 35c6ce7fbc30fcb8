/* The engine's store interface, on top of a user's wr_store_driver. */
#ifndef WR_ENGINE_OWN_STORE_H
#define WR_ENGINE_OWN_STORE_H

#include "flush/store.h"

#include <windrow/store.h>

wr_status wr_own_store_create(wr_store **out, const wr_store_driver *driver, int cancel_fd, wr_error *error);

#endif
