#include "kafka/probe.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "kafka/client.h"

#include <poll.h>

static bool is_cancelled(int cancel_fd) {
    return poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, 0) > 0;
}

static wr_status ask_offsets(wr_kafka_client *client, wr_log_range *range, wr_error *error) {
    int timeout_ms = (int)client->config->start_timeout_ms;
    int64_t deadline = wr_steady_ms() + timeout_ms;
    rd_kafka_resp_err_t code;
    while ((code = rd_kafka_query_watermark_offsets(client->handle, range->topic, range->partition,
                                                    &range->low, &range->high, timeout_ms))) {
        if (wr_steady_ms() >= deadline)
            return wr_fail(error, WR_FAILED, "cannot read the offsets of %s[%d]: %s", range->topic,
                           range->partition, rd_kafka_err2str(code));
        rd_kafka_poll(client->handle, 100);
    }
    return WR_OK;
}

static wr_status list_ranges(wr_kafka_client *client, bool with_offsets, int cancel_fd, wr_buffer *ranges,
                             wr_error *error) {
    const wr_config *config = client->config;
    for (size_t i = 0; i < config->topics.count; i++) {
        wr_log_range range = {.topic = config->topics.items[i]};
        int32_t count;
        WR_TRY(wr_kafka_count_partitions(client, range.topic, (int)config->start_timeout_ms, &count, error));
        for (; range.partition < count; range.partition++) {
            if (is_cancelled(cancel_fd)) return wr_fail(error, WR_RETRY, "stopped");
            if (with_offsets) WR_TRY(ask_offsets(client, &range, error));
            wr_buffer_append(ranges, &range, sizeof range);
        }
    }
    return ranges->failed ? wr_fail_no_memory(error) : WR_OK;
}

wr_status wr_kafka_probe(const wr_config *config, bool with_offsets, int cancel_fd, wr_log_range **ranges,
                         size_t *count, wr_error *error) {
    static const wr_kafka_property defaults[] = {{0}};
    wr_kafka_client client = {.quiet = true};
    WR_TRY(wr_kafka_client_open(&client, RD_KAFKA_CONSUMER, rd_kafka_conf_new(), config, defaults, error));
    wr_buffer list = {0};
    wr_status status = list_ranges(&client, with_offsets, cancel_fd, &list, error);
    rd_kafka_destroy_flags(client.handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    if (status != WR_OK) wr_buffer_free(&list);
    *ranges = (wr_log_range *)list.data;
    *count = list.size / sizeof **ranges;
    return status;
}
