/* Judgements that the engine and the test driver share. */
#ifndef WR_ENGINE_CHECKS_H
#define WR_ENGINE_CHECKS_H

#include "base/config.h"

#include <windrow/processor.h>

wr_status wr_check_pipeline(const wr_config *config, const wr_processor *processor, wr_error *error);

/* For a new pipeline that has only rejected. Returns WR_FAILED. */
wr_status wr_fail_all_rejected(wr_error *error, uint64_t rejects, const char *first_reason);

#endif
