/* The outbox: messages that commit with a flush, and then go to Kafka at least once. */
#ifndef WINDROW_OUTBOX_H
#define WINDROW_OUTBOX_H

#include <windrow/base.h>

typedef struct wr_partition wr_partition;

/* Holds a message's id, which is the same each time that the message is sent. */
#define WR_ID_HEADER "windrow-id"
#define WR_SPREAD_HEADER "windrow-spread"       /* other partitions hold records of this key too */
#define WR_FIXED_KEY_HEADER "windrow-fixed-key" /* the key says who sent the record */

enum { WR_MAX_ID_BYTES = 256 };

typedef struct wr_message {
    const char *topic;
    wr_text key, value; /* any bytes; absent when `data` is NULL */
    wr_text id;         /* text; when empty, the outbox makes one of 32 hex digits */
    int64_t offset;     /* set by windrow: of the record that emitted it */
} wr_message;

/* For the `record` callback of a processor with `emits`; WR_MISUSE in any other. Copies the message,
 * which counts or is undone with the record's updates. Fails as they do: for a name that no topic can
 * have, or a key and value over WR_MAX_RECORD_BYTES. */
WR_API wr_status wr_emit(wr_partition *out, const wr_message *message);

/* For the `record` callback: the value of the record's last header of this name, lent until the callback
 * returns. `data` is NULL if there is none. */
WR_API wr_text wr_header(wr_partition *out, const char *name);

#endif
