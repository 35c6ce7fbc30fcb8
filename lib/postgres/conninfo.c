#include "base/config.h"
#include "postgres/connection.h"

wr_status wr_config_check_postgres(const wr_config *config, wr_error *error) {
    return wr_pg_check_conninfo(config->postgres, error);
}
