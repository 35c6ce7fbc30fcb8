#include "engine/stores.h"

#include "engine/own_store.h"
#include "postgres/store.h"

wr_status wr_store_open(wr_store **out, const wr_config *config, int cancel_fd, wr_error *error) {
    return config->store_driver ? wr_own_store_create(out, config->store_driver, cancel_fd, error)
                                : wr_postgres_store_create(out, config, cancel_fd, error);
}
