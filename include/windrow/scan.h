/* Reads a whole Postgres table over several connections, as it was at one moment, in bounded memory.
 * The table needs no index, and writers go on meanwhile. See docs/scan.md. */
#ifndef WINDROW_SCAN_H
#define WINDROW_SCAN_H

#include <windrow/config.h>

typedef struct wr_scan wr_scan;

typedef struct wr_scan_progress {
    uint64_t rows;                      /* delivered so far */
    uint64_t blocks_done, blocks_total; /* equal at the end, and both 0 for a table never written to */
} wr_scan_progress;

#define WR_SCAN_VERSION 1
enum { WR_SCAN_MAX_CONNECTIONS = 64 };

/* Only `version`, `table`, the columns and `row` are required. Names are taken as they are, without
 * quotes or folding of case. The callbacks run on any of the scan's threads, but never two at once. */
typedef struct wr_scan_options {
    int version;
    const char *schema; /* NULL: by the search path */
    const char *table;  /* with its partitions or heirs */
    const char *const *columns;
    size_t column_count;
    int connections;         /* 0 means 4. A small table takes fewer */
    int64_t rows_per_second; /* of the whole scan; 0 is no limit */
    void *user;

    /* Each row once, in no order. `values` are the columns cast to text, lent for the call, and each is
     * followed by a NUL. A null has `data == NULL`. Any status but WR_OK ends the scan. */
    wr_status (*row)(void *user, const wr_text *values);
    /* As soon as the snapshot is taken, then at most ten times a second, and after the last row. */
    void (*progress)(void *user, const wr_scan_progress *progress);
} wr_scan_options;

/* Copies `options`, and from `config` the log callback, `postgres`, `start_timeout` and `store_timeout`.
 * Does not connect yet. The caller destroys the scan. Fails with WR_MISUSE or WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_scan_create(wr_scan **out, const wr_config *config,
                                           const wr_scan_options *options, wr_error *error);

/* Blocks until all rows are delivered; once for each scan. Fails with the status of the `row` callback,
 * with WR_RETRY when cancelled or when the server is away, slow or the table locked, with WR_FAILED when
 * the server refuses, or with WR_NO_MEMORY. A snapshot does not outlive a failure: start over. */
WR_API WR_CHECKED wr_status wr_scan_run(wr_scan *scan, wr_error *error);

/* Ends the run, even one yet to start. Returns at once. Safe from any thread and from a signal handler. */
WR_API void wr_scan_cancel(wr_scan *scan);

/* Not while it runs. Accepts NULL. */
WR_API void wr_scan_destroy(wr_scan *scan);

#endif
