/* The parallel scan. Each reader, a thread with a connection, takes the next range of blocks, fetches it,
 * and waits its turn to deliver the rows. */
#include "postgres/scan.h"

#include "base/clock.h"
#include "base/config.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

enum { DEFAULT_CONNECTIONS = 4, PROGRESS_INTERVAL_MS = 100, MOST_CATCHING_UP_US = 50000 };

/* A range is one statement. Long ones cost less planning, and short ones share out a small table. */
enum { SHORTEST_RANGE_BLOCKS = 128, LONGEST_RANGE_BLOCKS = 512, RANGES_A_CONNECTION = 8 };

typedef struct reader {
    wr_scan *scan;
    wr_pg pg;
    wr_error error;
    pthread_t thread;
} reader;

struct wr_scan {
    wr_config *config;
    wr_scan_options options; /* without its names */
    wr_scan_names names;
    wr_scan_snapshot snapshot;
    reader *readers;
    bool has_run;
    int cancel_fd;
    atomic_bool cancelled;

    pthread_mutex_t next_lock;
    int next_part;
    int64_t next_block, range_blocks;

    pthread_mutex_t lock; /* of all below, and held during callbacks */
    wr_text *values;
    wr_scan_progress progress;
    int64_t reported_ms;
    double next_row_due_us;
    wr_status status; /* the first failure */
    wr_error error;
};

static wr_status check_options(const wr_scan_options *options, wr_error *error) {
    if (options->version != WR_SCAN_VERSION)
        return wr_fail(error, WR_MISUSE, "set the scan's version to WR_SCAN_VERSION");
    bool complete = options->table && options->columns && options->column_count > 0 && options->row;
    for (size_t i = 0; complete && i < options->column_count; i++) complete = options->columns[i] != NULL;
    if (!complete) return wr_fail(error, WR_MISUSE, "a scan needs a table, columns and a row callback");
    if (options->connections < 0 || options->connections > WR_SCAN_MAX_CONNECTIONS)
        return wr_fail(error, WR_MISUSE, "a scan takes 1 to %d connections", WR_SCAN_MAX_CONNECTIONS);
    if (options->rows_per_second < 0) return wr_fail(error, WR_MISUSE, "a scan's rate cannot be negative");
    return WR_OK;
}

wr_status wr_scan_create(wr_scan **out, const wr_config *config, const wr_scan_options *options,
                         wr_error *error) {
    *out = NULL;
    WR_TRY(check_options(options, error));
    WR_TRY(wr_pg_check_conninfo(config->postgres, error));
    wr_scan *scan = malloc(sizeof *scan);
    if (!scan) return wr_fail_no_memory(error);
    *scan = (wr_scan){
        .options = *options, .next_lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (options->connections == 0) scan->options.connections = DEFAULT_CONNECTIONS;
    scan->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    scan->readers = calloc((size_t)scan->options.connections, sizeof *scan->readers);
    scan->values = calloc(options->column_count, sizeof *scan->values);
    if (scan->cancel_fd < 0 || !scan->readers || !scan->values ||
        !wr_scan_names_make(&scan->names, options) || wr_config_copy(&scan->config, config) != WR_OK) {
        wr_scan_destroy(scan);
        return wr_fail(error, WR_NO_MEMORY, "out of memory or of file descriptors");
    }
    *out = scan;
    return WR_OK;
}

void wr_scan_destroy(wr_scan *scan) {
    if (!scan) return;
    if (scan->cancel_fd >= 0) close(scan->cancel_fd);
    wr_scan_snapshot_free(&scan->snapshot);
    wr_scan_names_free(&scan->names);
    wr_config_destroy(scan->config);
    pthread_mutex_destroy(&scan->next_lock);
    pthread_mutex_destroy(&scan->lock);
    free(scan->values);
    free(scan->readers);
    free(scan);
}

void wr_scan_cancel(wr_scan *scan) {
    int callers_errno = errno;
    scan->cancelled = true;
    eventfd_write(scan->cancel_fd, 1);
    errno = callers_errno;
}

/* With the lock held. Ends the other readers too, whose failures are then only echoes. */
static wr_status note_failure(wr_scan *scan, wr_status status, const char *message) {
    if (scan->status == WR_OK)
        scan->status = scan->cancelled ? wr_fail(&scan->error, WR_RETRY, "the scan was cancelled")
                                       : wr_fail(&scan->error, status, "%s", message);
    wr_scan_cancel(scan);
    return scan->status;
}

static void report(wr_scan *scan, bool even_if_soon) {
    int64_t now_ms = wr_steady_ms();
    if (!scan->options.progress || (!even_if_soon && now_ms < scan->reported_ms + PROGRESS_INTERVAL_MS))
        return;
    scan->reported_ms = now_ms;
    scan->options.progress(scan->options.user, &scan->progress);
}

/* Time lost to a slow callback or server is not made up for with a burst. */
static void keep_to_rate(wr_scan *scan) {
    double now_us = (double)wr_clock_us(CLOCK_MONOTONIC);
    if (scan->progress.rows == 0) scan->next_row_due_us = now_us;
    double due_us = MAX(scan->next_row_due_us, now_us - MOST_CATCHING_UP_US);
    scan->next_row_due_us = due_us + 1e6 / (double)scan->options.rows_per_second;
    if (due_us <= now_us) return;
    report(scan, false);
    while (!scan->cancelled && (now_us = (double)wr_clock_us(CLOCK_MONOTONIC)) < due_us)
        poll(&(struct pollfd){.fd = scan->cancel_fd, .events = POLLIN}, 1,
             (int)((due_us - now_us) / 1000) + 1);
}

/* libpq ends `packed` with a NUL, like each value before the last. */
static wr_status deliver_string(wr_scan *scan, wr_text packed, bool *has_long_rows) {
    for (const char *at = packed.data; at <= packed.data + packed.size;) {
        if ((uint8_t)*at == WR_SCAN_LONG_MARK) {
            *has_long_rows = true;
            at += 2;
            continue;
        }
        for (size_t i = 0; i < scan->options.column_count; i++) {
            wr_text value = wr_str(at);
            scan->values[i] = (uint8_t)*at == WR_SCAN_NULL_MARK ? wr_span(NULL, 0) : value;
            at += value.size + 1;
        }
        if (scan->options.rows_per_second) keep_to_rate(scan);
        wr_status status = scan->cancelled ? WR_RETRY : scan->options.row(scan->options.user, scan->values);
        if (status != WR_OK) return note_failure(scan, status, "the row callback ended the scan");
        scan->progress.rows++;
    }
    return WR_OK;
}

static wr_status deliver(wr_scan *scan, const PGresult *packed, int64_t blocks, bool *has_long_rows) {
    pthread_mutex_lock(&scan->lock);
    wr_status status = scan->status;
    for (int i = 0; status == WR_OK && i < PQntuples(packed); i++) {
        if (PQgetisnull(packed, i, 0)) continue;
        wr_text string = wr_span(PQgetvalue(packed, i, 0), (size_t)PQgetlength(packed, i, 0));
        status = deliver_string(scan, string, has_long_rows);
    }
    scan->progress.blocks_done += (uint64_t)blocks;
    if (status == WR_OK) report(scan, false);
    pthread_mutex_unlock(&scan->lock);
    return status;
}

static wr_status read_range(reader *self, const wr_scan_range *range) {
    wr_scan *scan = self->scan;
    WR_PG_RESULT packed = NULL;
    bool has_long_rows = false;
    WR_TRY(wr_scan_read_slices(&self->pg, &scan->names, range, &packed));
    WR_TRY(deliver(scan, packed, range->end_block - range->first_block, &has_long_rows));
    for (bool first = true; has_long_rows && PQntuples(packed) > 0; first = false) {
        WR_TRY(wr_scan_read_long_rows(&self->pg, &scan->names, range, first, &packed));
        WR_TRY(deliver(scan, packed, 0, &has_long_rows));
    }
    return WR_OK;
}

static bool take_next_range(wr_scan *scan, wr_scan_range *range) {
    pthread_mutex_lock(&scan->next_lock);
    bool found = false;
    while (!found && scan->next_part < PQntuples(scan->snapshot.parts)) {
        *range = wr_scan_part(&scan->snapshot, scan->next_part);
        range->first_block = scan->next_block;
        range->end_block = MIN(range->end_block, range->first_block + scan->range_blocks);
        found = range->first_block < range->end_block;
        scan->next_block = found ? range->end_block : 0;
        scan->next_part += !found;
    }
    pthread_mutex_unlock(&scan->next_lock);
    return found;
}

static wr_status read_ranges(reader *self) {
    for (wr_scan_range range; take_next_range(self->scan, &range);) WR_TRY(read_range(self, &range));
    return WR_OK;
}

static void finish(reader *self, wr_status status) {
    if (status == WR_OK) return;
    pthread_mutex_lock(&self->scan->lock);
    note_failure(self->scan, status, self->error.message);
    pthread_mutex_unlock(&self->scan->lock);
}

/* A pooler would drop a server connection that is left in a transaction. */
static void hang_up(reader *self) {
    if (self->pg.link && !self->scan->cancelled && wr_pg_enter(&self->pg, NULL) == WR_OK)
        wr_pg_abandon(&self->pg, WR_RETRY);
    PQfinish(self->pg.link);
}

static void *run_further_reader(void *argument) {
    reader *self = argument;
    bool joined;
    wr_status status = wr_scan_snapshot_join(&self->scan->snapshot, &self->pg, &joined);
    if (status == WR_OK && !joined)
        wr_log(&self->scan->config->logger, WR_LOG_WARNING,
               "someone waits to lock %s, so its scan does with one connection less",
               self->scan->names.table.data);
    finish(self, joined ? read_ranges(self) : status);
    hang_up(self);
    return NULL;
}

static reader *reader_at(wr_scan *scan, int index) {
    reader *self = &scan->readers[index];
    self->scan = scan;
    self->pg = (wr_pg){.config = scan->config, .cancel_fd = scan->cancel_fd, .error = &self->error};
    return self;
}

/* The first connection stays to the end, since the others can join its snapshot only while it lasts. */
static void read_in_parallel(wr_scan *scan, reader *first) {
    for (int i = 0; i < PQntuples(scan->snapshot.parts); i++)
        scan->progress.blocks_total += (uint64_t)wr_scan_part(&scan->snapshot, i).end_block;
    report(scan, true);

    uint64_t useful = howmany(scan->progress.blocks_total, SHORTEST_RANGE_BLOCKS);
    bool is_large = scan->progress.blocks_total / LONGEST_RANGE_BLOCKS >=
                    (uint64_t)scan->options.connections * RANGES_A_CONNECTION;
    scan->range_blocks = is_large ? LONGEST_RANGE_BLOCKS : SHORTEST_RANGE_BLOCKS;
    int started = 1;
    wr_status status = WR_OK;
    while (status == WR_OK && started < scan->options.connections && (uint64_t)started < useful) {
        reader *further = reader_at(scan, started);
        if (wr_thread_start(&further->thread, run_further_reader, further))
            started++;
        else
            status = wr_fail(&first->error, WR_NO_MEMORY, "cannot start a thread");
    }
    finish(first, status == WR_OK ? read_ranges(first) : status);
    while (--started > 0) pthread_join(scan->readers[started].thread, NULL);
    if (scan->status == WR_OK) report(scan, true);
}

wr_status wr_scan_run(wr_scan *scan, wr_error *error) {
    if (scan->has_run) return wr_fail(error, WR_MISUSE, "a scan runs only once");
    scan->has_run = true;
    reader *first = reader_at(scan, 0);
    finish(first, wr_scan_snapshot_take(&scan->snapshot, &first->pg, &scan->names));
    if (scan->status == WR_OK) finish(first, wr_scan_names_tune(&scan->names, &first->pg));
    if (scan->status == WR_OK) read_in_parallel(scan, first);
    hang_up(first);
    return scan->status == WR_OK ? WR_OK : wr_fail(error, scan->status, "%s", scan->error.message);
}
