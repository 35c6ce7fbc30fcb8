#include "kafka/ends.h"

#include "kafka/consumer.h"

/* One request to each leader. In it, the two logical offsets are times that mean the same. */
static void ask(rd_kafka_t *handle, wr_log_range *ranges, size_t count, int64_t which, int timeout_ms) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, ranges[i].topic, ranges[i].partition)->offset = which;
    rd_kafka_offsets_for_times(handle, list, timeout_ms); /* each element tells how it fared */
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_topic_partition_t *answer = &list->elems[i];
        *(which == RD_KAFKA_OFFSET_END ? &ranges[i].high : &ranges[i].low) =
            answer->err || answer->offset < 0 ? -1 : answer->offset;
    }
    rd_kafka_topic_partition_list_destroy(list);
}

void wr_kafka_source_ask_ends(wr_source *source, wr_log_range *ranges, size_t count, bool with_low,
                              int timeout_ms) {
    rd_kafka_t *handle = wr_consumer_of(source)->client.handle;
    if (with_low) ask(handle, ranges, count, RD_KAFKA_OFFSET_BEGINNING, timeout_ms);
    ask(handle, ranges, count, RD_KAFKA_OFFSET_END, timeout_ms);
}
