/* A secret setting NAME can also be given as NAME_file or NAME_env. */
#ifndef WR_BASE_SECRET_H
#define WR_BASE_SECRET_H

#include <windrow/config.h>

bool wr_names_secret_source(const char *name);

/* `name` is such a name, and `source` the file or the variable. Fails as wr_config_set does. */
wr_status wr_config_set_from_source(wr_config *config, const char *name, const char *source, wr_error *error);

#endif
