#ifndef EXAMPLES_TARGETING_LOAD_H
#define EXAMPLES_TARGETING_LOAD_H

#include <windrow/config.h>

/* Stores all of the files, or exits and stores nothing. */
int load(wr_config *config, char **paths);

#endif
