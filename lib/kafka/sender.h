/* Sends records, and keeps count of their fates. One thread polls; any may call the rest. */
#ifndef WR_KAFKA_SENDER_H
#define WR_KAFKA_SENDER_H

#include <windrow/producer.h>

typedef struct wr_sender wr_sender;

/* Waits up to `start_timeout` to see each of the config's topics, or without any a broker (unless that time
 * is 0). If there is just one, it is the sender's own. `spreads` turns on the spreading of hot keys. `config`
 * must outlive the sender. */
wr_status wr_sender_create(wr_sender **out, const wr_config *config, bool spreads, wr_error *error);

/* Fails what is not yet delivered. Accepts NULL. */
void wr_sender_destroy(wr_sender *sender);

/* Queues a copy without waiting, even for a new topic. `envelope` may be NULL; its callback runs in a poll.
 * Fails with WR_RETRY while the queue is full, WR_BAD_RECORD for a record too large, WR_MISUSE, WR_NO_MEMORY
 * or WR_FAILED. */
wr_status wr_sender_send(wr_sender *sender, const wr_record *record, const wr_envelope *envelope,
                         wr_error *error);

/* For the own topic. Points count towards their key's share as they come, since batches leave in bursts.
 * A batch that fails with anything but WR_RETRY or WR_NO_MEMORY is counted as lost. */
void wr_sender_count_point(wr_sender *sender, wr_text key);
wr_status wr_sender_send_points(wr_sender *sender, const wr_record *record, size_t points);

/* Fails with WR_MISUSE unless there is an own topic. */
wr_status wr_sender_check_own_topic(const wr_sender *sender, wr_error *error);

/* Serves acknowledgements and errors, and does all the logging. wr_sender_wake ends it early. */
void wr_sender_poll(wr_sender *sender, int timeout_ms);
void wr_sender_wake(wr_sender *sender);

/* As wr_producer_check_ready. */
wr_status wr_sender_check_ready(wr_sender *sender, int timeout_ms, wr_error *why);

/* Records queued, and neither delivered nor lost yet. */
uint64_t wr_sender_pending(const wr_sender *sender);

/* Leaves what was refused or dropped, which only the caller knows, at 0. */
wr_producer_totals wr_sender_totals(wr_sender *sender);

/* Fails with WR_FAILED if any record was lost since the last call. */
wr_status wr_sender_report_losses(wr_sender *sender, wr_error *error);

#endif
