/* A job's arguments. They pass on as they were written, so that a number of any size keeps its digits. */
#ifndef SIDEKIQ_ARGUMENTS_H
#define SIDEKIQ_ARGUMENTS_H

#include "sidekiq/support.h"

/* Rejects the record unless `json` is an array that Ruby can parse. */
wr_status check_arguments(wr_partition *out, const char *json);

/* Appends checked arguments, with the mark that ActiveJob gives each hash of string keys. */
void append_active_job_arguments(bytes *to, const char *json);

#endif
