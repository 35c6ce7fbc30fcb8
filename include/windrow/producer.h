/* Sends metrics, or any records, to Kafka: idempotently, and to the partition that Kafka's Java client
 * would choose. Threads may share a producer. docs/producer.md has the details. */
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

/* A record's fate: WR_OK once Kafka has acknowledged it, WR_BAD_RECORD if the topic finds it too large,
 * WR_TIMEOUT after `kafka.message.timeout.ms`, or WR_FAILED. After the last two, Kafka may yet hold it.
 * Runs on the producer's thread or within wr_producer_destroy, so it must not wait. `cause` is lent. */
typedef void (*wr_delivery_fn)(void *user, wr_status status, const char *cause);

/* What goes with a record. Zero what does not apply. */
typedef struct wr_envelope {
    const char *topic; /* any topic; NULL is the producer's own */
    const wr_tag *headers;
    size_t header_count;
    wr_delivery_fn delivered; /* called once if the record is taken, maybe before the send returns */
    void *user;
} wr_envelope;

/* Totals since the start. A batch of points is one record. */
#define WR_PRODUCER_TOTALS(X)                                                                                \
    X(records_sent, "Records that Kafka acknowledged.")                                                      \
    X(records_failed, "Records taken, and then given up.")                                                   \
    X(records_refused, "Records not taken, because the queue was full.")                                     \
    X(records_spread, "Records taken while their key was spread over several partitions.")                   \
    X(points_sent, "Points that Kafka acknowledged.")                                                        \
    X(points_failed, "Points taken, and then given up.")                                                     \
    X(points_dropped, "Points not taken, because the queue was full.")

#define WR_PRODUCER_LEVELS(X) X(records_pending, "Records taken, and neither sent nor failed.")

typedef struct wr_producer_totals {
    WR_PRODUCER_TOTALS(WR_STATS_FIELD)
    WR_PRODUCER_LEVELS(WR_STATS_FIELD)
    bool is_broken; /* Kafka will take nothing more from this producer */
} wr_producer_totals;

/* Takes `brokers`, `topic`, `spread_*`, `kafka.*` and the log callback from `config`, and waits up to
 * `start_timeout` to see each topic, or without any a broker. Just one is the producer's own; otherwise
 * each record's envelope must name its topic. The caller destroys the producer. Fails with WR_MISUSE,
 * WR_NO_MEMORY, or WR_FAILED when no broker answers or the topic does not exist. */
WR_API WR_CHECKED wr_status wr_producer_create(wr_producer **out, const wr_config *config, wr_error *error);

/* Fails whatever is not yet delivered: flush first. Any thread but the producer's. Accepts NULL. */
WR_API void wr_producer_destroy(wr_producer *producer);

/* The next two copy their input. While the queue to Kafka is full they wait, and after `store_timeout`
 * fail with WR_TIMEOUT. They also fail with WR_BAD_RECORD (a limit passed, a value that is not finite,
 * NUL in a name or tag), WR_NO_MEMORY and WR_FAILED. After any failure the input was not taken. */

/* Adds the point to its key's batch, which leaves when it is full or after a tenth of a second. */
WR_API WR_CHECKED wr_status wr_producer_add(wr_producer *producer, const wr_point *point, wr_error *error);

/* Sends a record's key, value and time. `key.data == NULL` makes it keyless, and `value.data == NULL` a
 * tombstone. A `timestamp_ms` of 0 or less means now. */
WR_API WR_CHECKED wr_status wr_producer_send(wr_producer *producer, const wr_record *record, wr_error *error);

/* The same two without waiting: while the queue is full they fail with WR_RETRY. `envelope` may be NULL. */
WR_API WR_CHECKED wr_status wr_producer_try_add(wr_producer *producer, const wr_point *point,
                                                wr_error *error);
WR_API WR_CHECKED wr_status wr_producer_try_send(wr_producer *producer, const wr_record *record,
                                                 const wr_envelope *envelope, wr_error *error);

/* Sends every batch and waits until Kafka has acknowledged everything. Fails with WR_FAILED if a
 * record could not be delivered since the last such report, or else with WR_TIMEOUT, after which
 * delivery goes on. */
WR_API WR_CHECKED wr_status wr_producer_flush(wr_producer *producer, int timeout_ms, wr_error *error);

/* Asks a broker for a sign of life, and waits for it. Fails with WR_RETRY if none comes in time, and with
 * WR_FAILED if the producer is broken. Any thread but the producer's. */
WR_API WR_CHECKED wr_status wr_producer_check_ready(wr_producer *producer, int timeout_ms, wr_error *why);

WR_API void wr_producer_stats(wr_producer *producer, wr_producer_totals *out);

#endif
