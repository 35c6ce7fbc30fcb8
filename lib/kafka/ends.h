/* Asks the brokers where logs end. A consumer learns that only by fetching, so not while it is paused. */
#ifndef WR_KAFKA_ENDS_H
#define WR_KAFKA_ENDS_H

#include "flush/source.h"
#include "kafka/probe.h"

/* Fills each range's `high` and, `with_low`, its `low`; with -1 where there was no answer in time. It uses
 * the source's connections, but may be called on any thread. */
void wr_kafka_source_ask_ends(wr_source *source, wr_log_range *ranges, size_t count, bool with_low,
                              int timeout_ms);

#endif
