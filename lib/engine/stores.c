#include "engine/stores.h"

#include "postgres/store.h"

wr_status wr_store_open(wr_store **out, const wr_config *config, int cancel_fd, wr_error *error) {
    return wr_postgres_store_create(out, config, cancel_fd, error);
}
