/* Processors turn records into metric updates.
 *
 * All callbacks of one partition run on one worker thread, so its state needs no lock; callbacks of
 * different partitions may run at once. Functions that take a `wr_partition` are for the `record`
 * callback that was given it, and they copy what they keep. */
#ifndef WINDROW_PROCESSOR_H
#define WINDROW_PROCESSOR_H

#include <windrow/outbox.h>
#include <windrow/row.h>
#include <windrow/table.h>

typedef struct wr_transaction wr_transaction;
typedef struct wr_saver wr_saver;
struct ProtobufCMessageDescriptor;

/* Lent for the call. A missing key and a tombstone's value have `data == NULL`. */
typedef struct wr_record {
    wr_text key;
    wr_text value;
    int64_t offset;
    int64_t timestamp_ms; /* -1 when the record has none */
} wr_record;

typedef struct wr_assignment {
    const char *pipeline;
    const char *topic;
    int32_t partition;
} wr_assignment;

/* What one committed transaction stored. */
typedef struct wr_flush {
    wr_assignment assignment;
    int64_t next_offset;
    int64_t watermark_ms;
    uint64_t records, windows, rows, dead_letters;
    uint64_t keyed_rows, refused_rows; /* counted in `rows` and in `dead_letters` too */
    uint64_t messages;
} wr_flush;

#define WR_PROCESSOR_VERSION 1

/* Only `version` and `record` are required. From any callback that returns a status, WR_RETRY and
 * WR_NO_MEMORY mean "call me again later", and any other failure stops the partition, except that
 * WR_BAD_RECORD from `record` makes a dead letter. */
typedef struct wr_processor {
    int version;
    void *user; /* each partition's state, unless `assigned` makes another */

    /* A record counts whole or not at all: its updates apply only if this returns WR_OK and none of
     * them failed. Change `state` only once nothing can fail. */
    wr_status (*record)(wr_partition *out, const wr_record *record, void *state);

    /* Each success is followed by exactly one `revoked` or `lost`. */
    wr_status (*assigned)(void **state, const wr_assignment *assignment, void *user);
    void (*revoked)(void *state); /* after the last commit */
    void (*lost)(void *state);    /* nothing more was stored; the next owner reads those records again */

    /* `save` passes the state to wr_save at each flush, which commits it with the offset. `restore`
     * follows `assigned` when there are saved bytes. */
    wr_status (*save)(wr_saver *saver, void *state);
    wr_status (*restore)(wr_text saved, void *state);

    /* Each row as it is sealed, before its commit: after a crash it may be seen again. */
    wr_row_fn window_closed; /* its first argument is the state */
    void (*flushed)(const wr_flush *flush, void *state);

    /* At each start, `setup_sql` runs in one transaction, one process at a time. Then `tables` (table.h)
     * are created or checked. The engine copies both. */
    const char *setup_sql;
    const wr_table *tables;
    size_t table_count;

    bool emits; /* it uses the outbox (outbox.h) */

    /* In each flush's transaction, and unlike the others on a writer thread: see transaction.h. */
    wr_status (*in_transaction)(wr_transaction *transaction, void *user);
} wr_processor;

/* Appends to the saved state. For the `save` callback. Fails with WR_NO_MEMORY. */
WR_API wr_status wr_save(wr_saver *saver, const void *bytes, size_t size);

/* Updates. Each fails with WR_BAD_RECORD (text that is not UTF-8 or holds NUL, a limit passed, a
 * value that is not finite, an impossible time) or WR_NO_MEMORY. The failure is remembered and
 * decides the record's fate, so a processor need not check each call. */
WR_API wr_status wr_count(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count,
                          int64_t amount);
WR_API wr_status wr_gauge(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count,
                          double value);
WR_API wr_status wr_observe(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count,
                            double value);
WR_API wr_status wr_distinct(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count,
                             wr_text member);

/* A level is a gauge whose last value the partition remembers, across windows and restarts, until it
 * has been silent for a day of event time. A change to an unknown level starts from 0. Where no one
 * partition can know the level (a keyless or spread record, several partitions, and no WR_LEVEL_SET
 * earlier in the record), a change fails with WR_BAD_RECORD. */
typedef enum wr_level { WR_LEVEL_NONE, WR_LEVEL_SET, WR_LEVEL_CHANGE } wr_level;

/* The general form of an update; zero what does not apply. The value is `integer + real`, of which
 * at most one is set. */
typedef struct wr_value {
    int64_t integer;
    double real;      /* summed exactly when it is a whole number below 2^63 */
    double weight;    /* 1 / sample rate; 0 means 1. Scales a counter's sum, a histogram's sum and count */
    wr_text member;   /* of a distinct count */
    wr_level level;   /* of a gauge */
    bool is_unsigned; /* `integer` holds the bits of a uint64_t */
} wr_value;

WR_API wr_status wr_update(wr_partition *out, wr_kind kind, wr_text name, const wr_tag *tags,
                           size_t tag_count, const wr_value *value);

/* For parsers: the partition remembers a series by the bytes that spelt it (under the current key),
 * so that they are split, checked and sorted only once. A spelling has two pieces, since formats
 * often put the value in the middle. It may be forgotten between any two records. */
typedef struct wr_spelling {
    wr_text head, tail;
} wr_spelling;

/* Lent until the `record` callback returns. */
typedef struct wr_series {
    wr_kind kind;
    int note;      /* the parser's own: what else the spelling said. Starts as 0 */
    double weight; /* likewise */
} wr_series;

/* NULL when the spelling is not known: parse it and call wr_series_define. */
WR_API wr_series *wr_series_find(wr_partition *out, const wr_spelling *spelling);
/* The same for up to WR_FIND_AT_ONCE spellings, and quicker, since their waits for memory overlap. */
enum { WR_FIND_AT_ONCE = 32 };
WR_API void wr_series_find_all(wr_partition *out, const wr_spelling *spellings, size_t count,
                               wr_series **found);
/* With a NULL spelling the series is only resolved, not remembered. Fails as updates do. */
WR_API wr_status wr_series_define(wr_partition *out, wr_series **series, const wr_spelling *spelling,
                                  wr_kind kind, wr_text name, const wr_tag *tags, size_t tag_count);
WR_API wr_status wr_series_update(wr_partition *out, wr_series *series, const wr_value *value);

typedef enum wr_time_unit { WR_SECONDS, WR_MILLISECONDS, WR_MICROSECONDS, WR_NANOSECONDS } wr_time_unit;

/* Sets the event time, since the Unix epoch, of the updates that follow. Without it they take the
 * record's timestamp, else its arrival. Before 1973 or after 2200 it fails as updates do. */
WR_API wr_status wr_set_time(wr_partition *out, int64_t time, wr_time_unit unit);

/* Sets the key of the updates that follow, in place of the record's. A key that is not text, or that
 * starts with `\x`, is stored as `\x` and its bytes in hex. A record with WR_FIXED_KEY_HEADER takes no
 * other key but the empty one. Fails as updates do. */
WR_API wr_status wr_set_key(wr_partition *out, wr_text key);

/* Gives the reason for a dead letter and returns WR_BAD_RECORD. The first reason stands. */
WR_API wr_status wr_reject(wr_partition *out, const char *format, ...) WR_PRINTF(2, 3);

/* Parts (lines, events) fail alone. Call this after each part, with its bytes. If an update failed
 * or wr_reject was called since the last part ended, those bytes become a dead letter and the part's
 * updates are undone. Time and key go back to the record's. Return its failure: WR_NO_MEMORY, or
 * WR_BAD_RECORD once the record's dead letters pass 32 MiB, which makes it one dead letter, whole. */
WR_API wr_status wr_end_part(wr_partition *out, wr_text part);

/* Counts, in the statistics, input that is valid but holds no metric. */
WR_API void wr_ignore(wr_partition *out);

/* Decodes the record's value, bare or in Schema Registry framing, into `*message` (a pointer to the
 * generated struct's pointer). It lasts until the callback returns; free nothing. Fails as updates
 * do; a tombstone is malformed. */
WR_API WR_CHECKED wr_status wr_unpack(wr_partition *out, const wr_record *record,
                                      const struct ProtobufCMessageDescriptor *descriptor, void *message);

/* Logs through the engine's log callback, naming the partition. */
WR_API void wr_warn(wr_partition *out, const char *format, ...) WR_PRINTF(2, 3);

#endif
