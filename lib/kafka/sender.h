/* Sends records to one topic, and keeps count of those that are not delivered. One thread polls; any
 * may call the rest. */
#ifndef WR_KAFKA_SENDER_H
#define WR_KAFKA_SENDER_H

#include <windrow/config.h>
#include <windrow/processor.h>

typedef struct wr_sender wr_sender;

/* Waits up to `start_timeout` to see the topic. `config` must outlive the sender. */
wr_status wr_sender_create(wr_sender **out, const wr_config *config, wr_error *error);

/* Drops what is not yet delivered. Accepts NULL. */
void wr_sender_destroy(wr_sender *sender);

/* Queues a copy without waiting. Fails with WR_RETRY while the queue is full, WR_BAD_RECORD for a
 * record too large, or WR_FAILED. */
wr_status wr_sender_send(wr_sender *sender, const wr_record *record, wr_error *error);

/* Serves acknowledgements and errors, and does all the logging. wr_sender_wake ends it early. */
void wr_sender_poll(wr_sender *sender, int timeout_ms);
void wr_sender_wake(wr_sender *sender);

/* Records queued, and neither delivered nor lost yet. */
uint64_t wr_sender_pending(const wr_sender *sender);

/* Counts a record as lost. */
void wr_sender_note_loss(wr_sender *sender, const char *cause);

/* Fails with WR_FAILED if any record was lost since the last call. */
wr_status wr_sender_report_losses(wr_sender *sender, wr_error *error);

/* Kafka's hash of a key, from 0 to `buckets` - 1. */
int32_t wr_sender_hash(wr_text key, int32_t buckets);

#endif
