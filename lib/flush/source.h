/* Where records and assignments come from. A source belongs to one worker thread.
 *
 * Owning a partition and reading it are apart: an assignment is taken at once, and reading starts
 * when the claim has told from where. Pausing is stopping and starting again. */
#ifndef WR_FLUSH_SOURCE_H
#define WR_FLUSH_SOURCE_H

#include "base/buffer.h"

#include <windrow/processor.h>

/* An assigned partition. The source owns it, from `assigned` until `release`. */
typedef struct wr_feed {
    const char *topic; /* the config's */
    int32_t partition;
    int32_t topic_partitions;
    void *reader; /* the listener's own; while it is NULL, the feed has no events */
} wr_feed;

/* Called only from within `poll`. They may call `start` and `stop`. */
typedef struct wr_source_listener {
    void *user;
    /* Ends with a NULL feed, even when a rebalance adds nothing. */
    void (*assigned)(void *user, wr_feed *feed);
    /* Likewise ends with NULL. The group then waits for `release`. */
    void (*revoking)(void *user, wr_feed *feed);
    /* In offset order from where reading started. False ends this poll early. */
    bool (*record)(void *user, wr_feed *feed, const wr_record *record);
    void (*end_of_log)(void *user, wr_feed *feed, int64_t next_offset);
    /* The wanted offset is outside the log, which spans `low` up to `high`. */
    void (*out_of_range)(void *user, wr_feed *feed, int64_t low, int64_t high);
    /* Reading must start again: the log may have changed, or an end of log may be stale. */
    void (*interrupted)(void *user, wr_feed *feed);
    /* Records cannot be read. With a NULL feed, the whole source is dead. */
    void (*broken)(void *user, wr_feed *feed, const char *reason);
} wr_source_listener;

typedef struct wr_source wr_source;

typedef struct wr_source_ops {
    /* Serves what is waiting, or waits for it. Without `with_records`, only the group's events.
     * False if the listener ended it early. */
    bool (*poll)(wr_source *source, int timeout_ms, bool with_records);
    /* -1 is the oldest record. */
    void (*start)(wr_source *source, wr_feed *feed, int64_t offset);
    /* The feed has no further events until it is started again. */
    void (*stop)(wr_source *source, wr_feed *feed);
    /* Gives up, and frees, the feeds that are being revoked. */
    void (*release)(wr_source *source);
    /* Asks for a fresh assignment: all feeds will be revoked first. */
    void (*rejoin)(wr_source *source);
    /* Tells the group the stored offset, only so that lag tools work. */
    void (*mirror)(wr_source *source, wr_feed *feed, int64_t next_offset);
    /* The log's end as last seen, or -1. */
    int64_t (*known_end)(wr_source *source, const wr_feed *feed);
} wr_source_ops;

struct wr_source {
    const wr_source_ops *ops;
    wr_source_listener listener;
    size_t spare_bytes; /* of the listener's share of memory, as of this poll */
    wr_text (*find_header)(void *source, const char *name); /* of the record in hand; may be NULL */
    void (*copy_headers)(wr_source *source, wr_buffer *to); /* as flush/headers.h does; may be NULL */
};

#endif
