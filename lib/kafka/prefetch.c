#include "kafka/prefetch.h"

#include "base/error.h"

#include <stdio.h>

enum { PREFETCH_PER_FETCHED_BYTE = 32, LEAST_FETCH_KIB = 16 };

static wr_status set_default(wr_config *config, const char *name, size_t number, wr_error *error) {
    if (wr_config_get(config, name, 0)) return WR_OK;
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    return wr_config_set(config, name, digits, error);
}

/* librdkafka asks for the greater of these two at a time. */
wr_status wr_kafka_limit_prefetch(wr_config *config, size_t bytes, wr_error *error) {
    if (bytes >= WR_PREFETCH_BYTES) return WR_OK;
    size_t fetch_kib = bytes / PREFETCH_PER_FETCHED_BYTE / 1024;
    if (fetch_kib < LEAST_FETCH_KIB) fetch_kib = LEAST_FETCH_KIB;
    WR_TRY(set_default(config, "kafka.queued.max.messages.kbytes", fetch_kib, error));
    return set_default(config, "kafka.message.max.bytes", fetch_kib * 1024, error);
}
