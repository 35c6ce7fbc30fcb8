/* Each app's row of apm.settings, through the reference cache. */
#ifndef EXAMPLES_APM_SETTINGS_H
#define EXAMPLES_APM_SETTINGS_H

#include <windrow/windrow.h>

typedef struct app_settings {
    double slow_ms;
    size_t ignored_count;
    wr_text ignored_actions[]; /* sorted */
} app_settings;

wr_status create_settings_cache(wr_cache **out, const wr_config *config, wr_error *error);

/* For the `record` callback, which returns any failure. An app without a row gets the defaults. */
wr_status look_up_settings(wr_partition *out, wr_cache *cache, wr_text app, const app_settings **settings);

bool is_ignored(const app_settings *settings, wr_text action);

#endif
