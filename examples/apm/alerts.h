/* Has judge.sql judge the alert rules, and turns those that fire into Sidekiq jobs. */
#ifndef EXAMPLES_APM_ALERTS_H
#define EXAMPLES_APM_ALERTS_H

#include <stdatomic.h>
#include <windrow/windrow.h>

typedef struct alert_target {
    const char *topic, *job_class, *queue;
    bool judges_all; /* or else what takes too long is left to the next flush */
    _Atomic double rules_check_due_s;
} alert_target;

/* For the transaction hook. */
wr_status judge_alerts(wr_transaction *transaction, alert_target *target);

#endif
