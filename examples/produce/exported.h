/* A line of `windrow-admin dead-letters export`: {"windrow_record": {"key": ..., "value": ..., "time_ms":
 * ...}}. */
#ifndef EXAMPLES_PRODUCE_EXPORTED_H
#define EXAMPLES_PRODUCE_EXPORTED_H

#include <windrow/windrow.h>

bool is_exported(wr_text line);

/* Sends the record that the line describes. Fails as wr_producer_send does, and with WR_BAD_RECORD. */
wr_status send_exported(wr_producer *producer, wr_text line, wr_error *error);

#endif
