/* Sends metrics, or any records, to one topic: idempotently, and to the partition that Kafka's Java
 * client would choose. Threads may share a producer. docs/producer.md has the details. */
#ifndef WINDROW_PRODUCER_H
#define WINDROW_PRODUCER_H

#include <windrow/config.h>
#include <windrow/processor.h>

typedef struct wr_producer wr_producer;

/* One update, for wr_protobuf_processor to read. Zero what does not apply. */
typedef struct wr_point {
    wr_text key; /* empty: any partition */
    wr_kind kind;
    wr_text name;
    const wr_tag *tags;
    size_t tag_count;
    wr_value value;  /* levels cannot be sent */
    int64_t time_ms; /* since the Unix epoch; 0 means now */
} wr_point;

/* Takes `brokers`, one `topic`, `kafka.*` and the log callback from `config`, and waits up to
 * `start_timeout` to see the topic. The caller destroys the producer. Fails with WR_MISUSE,
 * WR_NO_MEMORY, or WR_FAILED when no broker answers or the topic does not exist. */
WR_API WR_CHECKED wr_status wr_producer_create(wr_producer **out, const wr_config *config, wr_error *error);

/* Drops whatever is not yet delivered: flush first. Accepts NULL. */
WR_API void wr_producer_destroy(wr_producer *producer);

/* The next two copy their input. While the queue to Kafka is full they wait, and after `store_timeout`
 * fail with WR_TIMEOUT. They also fail with WR_BAD_RECORD (a limit passed, a value that is not finite,
 * NUL in a name or tag), WR_NO_MEMORY and WR_FAILED. After any failure the input was not taken. */

/* Adds the point to its key's batch, which leaves when it is full or after a tenth of a second. */
WR_API WR_CHECKED wr_status wr_producer_add(wr_producer *producer, const wr_point *point, wr_error *error);

/* Sends a record as it is. `key.data == NULL` makes it keyless, and `value.data == NULL` a tombstone.
 * A `timestamp_ms` of 0 or less means now; `offset` is ignored. */
WR_API WR_CHECKED wr_status wr_producer_send(wr_producer *producer, const wr_record *record, wr_error *error);

/* Sends every batch and waits until Kafka has acknowledged everything. Fails with WR_FAILED if a
 * record could not be delivered since the last such report, or else with WR_TIMEOUT, after which
 * delivery goes on. */
WR_API WR_CHECKED wr_status wr_producer_flush(wr_producer *producer, int timeout_ms, wr_error *error);

#endif
