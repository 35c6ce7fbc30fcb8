#include "engine/checks.h"

#include "base/error.h"
#include "partition/outputs.h"

#include <inttypes.h>

wr_status wr_check_pipeline(const wr_config *config, const wr_processor *processor, wr_error *error) {
    if (processor->version != WR_PROCESSOR_VERSION)
        return wr_fail(error, WR_MISUSE, "the processor's version must be WR_PROCESSOR_VERSION");
    if (!processor->record) return wr_fail(error, WR_MISUSE, "the processor has no `record` callback");
    if (!processor->save != !processor->restore)
        return wr_fail(error, WR_MISUSE, "the processor needs both `save` and `restore`, or neither");
    if (config->store_driver && (processor->table_count || processor->setup_sql || processor->in_transaction))
        return wr_fail(error, WR_MISUSE,
                       "tables, `setup_sql` and `in_transaction` need Postgres as the store");
    WR_TRY(wr_outputs_check(processor, error));
    return wr_config_check_windows(config, error);
}

wr_status wr_fail_all_rejected(wr_error *error, uint64_t rejects, const char *first_reason) {
    return wr_fail(error, WR_FAILED,
                   "this new pipeline has rejected all that it read (%" PRIu64
                   " rejects), so it stored nothing. The likely cause is a wrong --format. "
                   "To store them as dead letters instead, set max_initial_rejects=0. The first reason: %s",
                   rejects, first_reason);
}
