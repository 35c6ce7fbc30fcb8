/* Has judge.sql judge the alert rules, and turns those that fire into Sidekiq jobs. */
#ifndef EXAMPLES_APM_ALERTS_H
#define EXAMPLES_APM_ALERTS_H

#include <windrow/windrow.h>

typedef struct alert_target {
    const char *topic, *job_class, *queue;
} alert_target;

/* For the transaction hook. */
wr_status judge_alerts(wr_transaction *transaction, const alert_target *target);

#endif
