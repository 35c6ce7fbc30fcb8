/* A partition with no lane around it, for tests that handle snapshots themselves. */
#ifndef TESTS_SUPPORT_BARE_PARTITION_H
#define TESTS_SUPPORT_BARE_PARTITION_H

#include "partition/seal.h"
#include "partition/snapshot.h"
#include "support/rig.h"

typedef struct bare_partition {
    wr_config *config;
    wr_processor processor;
    wr_context context;
    wr_partition partition;
    wr_sealed sealed;
    wr_text saved_state;
    wr_error error;
} bare_partition;

/* It reads DogStatsD, and its clock stands at START_MS. */
void bare_open(bare_partition *bare, const char *settings);
void bare_close(bare_partition *bare);

void bare_feed(bare_partition *bare, int64_t time_ms, const char *lines);
wr_status bare_restore(bare_partition *bare, wr_text snapshot);

/* Fills `sealed`, and returns its snapshot. */
wr_text bare_seal(bare_partition *bare, bool spill);

/* Makes the last eight bytes the checksum of the others. */
void repair_checksum(char *snapshot, size_t size);

#endif
