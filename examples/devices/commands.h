/* The commands, and the values of those options that are not settings. */
#ifndef EXAMPLES_DEVICES_COMMANDS_H
#define EXAMPLES_DEVICES_COMMANDS_H

#include <windrow/windrow.h>

extern const char *topic_option, *connections_option, *rate_option, *progress_option;

int run_registry(wr_config *config, char **operands);

int add_app(wr_config *config, char **operands);
int set_budget(wr_config *config, char **operands);
int remove_app(wr_config *config, char **operands);
int list_apps(wr_config *config, char **operands);

int look_up_token(wr_config *config, char **operands);
int export_tokens(wr_config *config, char **operands);

#endif
