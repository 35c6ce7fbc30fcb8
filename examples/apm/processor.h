/* Turns payloads into each app's metrics and incidents. */
#ifndef EXAMPLES_APM_PROCESSOR_H
#define EXAMPLES_APM_PROCESSOR_H

#include "apm/alerts.h"

typedef struct apm {
    wr_text pipeline;
    wr_cache *settings;
    alert_target alerts;
} apm;

/* Borrows `shared`, which no callback changes. */
wr_processor apm_processor(apm *shared);

#endif
