/* Runs a processor with no server and no thread: the engine's own logic over a log, a store and a
 * clock in memory. A driver belongs to one thread at a time. */
#ifndef WINDROW_DRIVER_H
#define WINDROW_DRIVER_H

#include <windrow/engine.h>

typedef struct wr_driver wr_driver;

/* Lent for the call. */
typedef struct wr_dead_letter {
    int64_t offset;
    int64_t timestamp_ms; /* the record's, or -1 */
    wr_text key;          /* the record's: any bytes */
    wr_text payload;      /* the rejected record or part: any bytes */
    wr_text reason;
} wr_dead_letter;

typedef void (*wr_dead_letter_fn)(void *user, int32_t partition, const wr_dead_letter *letter);
typedef void (*wr_message_fn)(void *user, const wr_message *message);

/* A topic of `partitions` partitions, none assigned, with the clock at `now_ms`. Settings that name
 * servers are not needed. The caller destroys it. Fails with WR_MISUSE or WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_driver_create(wr_driver **out, const wr_config *config,
                                             const wr_processor *processor, int32_t partitions,
                                             int64_t now_ms, wr_error *error);
/* Partitions still assigned are lost. Accepts NULL. */
WR_API void wr_driver_destroy(wr_driver *driver);

/* The next six fail with WR_MISUSE for a partition in the wrong state, and with WR_FAILED once a
 * partition or the pipeline has stopped; wr_driver_error says why. */

/* Claims the partition and restores its snapshot. */
WR_API WR_CHECKED wr_status wr_driver_assign(wr_driver *driver, int32_t partition);
/* Stores the partition's snapshot and gives it up, as a rebalance or a clean stop does. WR_TIMEOUT
 * means that passing failures outlasted `revoke_timeout`, and the partition was lost. */
WR_API WR_CHECKED wr_status wr_driver_revoke(wr_driver *driver, int32_t partition);
/* Hands a record to an assigned partition, at its next offset (`record->offset` is ignored). The
 * driver keeps no log: on WR_RETRY, advance the clock and feed the record again. */
WR_API WR_CHECKED wr_status wr_driver_feed(wr_driver *driver, int32_t partition, const wr_record *record);
/* The same, for a record with headers. */
WR_API WR_CHECKED wr_status wr_driver_feed_with_headers(wr_driver *driver, int32_t partition,
                                                        const wr_record *record, const wr_tag *headers,
                                                        size_t header_count);
/* Moves the clock, with every partition at the end of its log, and stores what is then due. */
WR_API WR_CHECKED wr_status wr_driver_advance(wr_driver *driver, int64_t by_ms);
/* Stores every open window as rows, as the end of a bounded run does. On WR_RETRY, advance the clock
 * and call it again. */
WR_API WR_CHECKED wr_status wr_driver_spill(wr_driver *driver);

/* Lent until the next call. */
WR_API const char *wr_driver_error(const wr_driver *driver);

/* Visits what is stored, merged as `windrow.metrics` merges it, by window size and start. */
WR_API void wr_driver_rows(const wr_driver *driver, wr_row_fn visit, void *user);
WR_API void wr_driver_dead_letters(const wr_driver *driver, wr_dead_letter_fn visit, void *user);
/* Visits the stored keyed rows by table and key, and the stored messages in order. The driver runs no SQL:
 * no `setup_sql`, no `in_transaction`, and none of a table's own rules. Fails with WR_NO_MEMORY. */
WR_API wr_status wr_driver_keyed_rows(wr_driver *driver, wr_keyed_row_fn visit, void *user);
WR_API wr_status wr_driver_messages(const wr_driver *driver, wr_message_fn visit, void *user);
WR_API void wr_driver_stats(wr_driver *driver, wr_stats *out);

#endif
