#include "support/bare_partition.h"

#include <endian.h>

void bare_open(bare_partition *bare, const char *settings) {
    *bare = (bare_partition){.config = config_of(settings), .processor = wr_dogstatsd_processor()};
    bare->context = (wr_context){.config = bare->config, .processor = &bare->processor, .now_ms = START_MS};
    wr_partition_init(&bare->partition, &bare->context, &(wr_assignment){"test", "test", 0}, 1);
    bare->partition.position.next_offset = 0;
}

void bare_close(bare_partition *bare) {
    wr_sealed_free(&bare->sealed);
    wr_partition_free(&bare->partition);
    assert_int_equal(bare->context.open_bytes, 0);
    wr_arena_free(&bare->context.arena);
    wr_config_destroy(bare->config);
}

void bare_feed(bare_partition *bare, int64_t time_ms, const char *lines) {
    wr_record record = {wr_str("app"), wr_str(lines), bare->partition.position.next_offset, time_ms};
    assert_ok(wr_partition_apply(&bare->partition, &record));
}

wr_status bare_restore(bare_partition *bare, wr_text snapshot) {
    return wr_partition_restore(&bare->partition, snapshot, &bare->saved_state, &bare->error);
}

wr_text bare_seal(bare_partition *bare, bool spill) {
    wr_sealed_free(&bare->sealed);
    assert_ok(wr_partition_seal(&bare->partition, spill, &bare->sealed));
    return bare->sealed.batch.snapshot;
}

void repair_checksum(char *snapshot, size_t size) {
    uint64_t checksum;
    if (size < sizeof checksum) return;
    checksum = htole64(wr_text_hash(wr_span(snapshot, size - sizeof checksum), 0));
    memcpy(snapshot + size - sizeof checksum, &checksum, sizeof checksum);
}
