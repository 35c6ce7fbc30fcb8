/* What the files of the parallel scan share. */
#ifndef WR_POSTGRES_SCAN_H
#define WR_POSTGRES_SCAN_H

#include "postgres/connection.h"

#include <windrow/scan.h>

/* A message and a callback for each row would cost more than reading it. So the server packs each slice
 * of blocks into one string: its rows' values, parted by NULs. Text never holds the two marks, each of
 * which stands in the place of a value. */
enum {
    WR_SCAN_SLICE_BLOCKS = 4, /* few enough for the server's copies of the string to stay in its cache */
    WR_SCAN_NULL_MARK = 0xff,
    WR_SCAN_LONG_MARK = 0xfe, /* a whole row, left out since values kept out of line have no bound */
};

/* The table's and the columns' names, quoted, as parts of statements. Each ends with a NUL. */
typedef struct wr_scan_names {
    wr_buffer table, packed_row, is_long;
    wr_buffer last_column; /* not quoted */
} wr_scan_names;

bool wr_scan_names_make(wr_scan_names *names, const wr_scan_options *options);
void wr_scan_names_free(wr_scan_names *names);

/* The tables that hold the rows, and the snapshot in which to read them. */
typedef struct wr_scan_snapshot {
    PGresult *id, *parts;
    wr_buffer lock_parts; /* a statement */
} wr_scan_snapshot;

/* Starts at a multiple of the slice, and ends at one or with its part. */
typedef struct wr_scan_range {
    const char *part;
    int64_t first_block, end_block;
} wr_scan_range;

/* Opens a transaction, in which no one can empty, rewrite or drop the table. Free the snapshot even after
 * a failure. */
wr_status wr_scan_snapshot_take(wr_scan_snapshot *snapshot, wr_pg *pg, const wr_scan_names *names);
/* In that transaction, before any row is read. */
wr_status wr_scan_names_tune(wr_scan_names *names, wr_pg *pg);
void wr_scan_snapshot_free(wr_scan_snapshot *snapshot);

/* Opens a transaction that sees the same. Not `joined` if someone is waiting to lock the table. */
wr_status wr_scan_snapshot_join(const wr_scan_snapshot *snapshot, wr_pg *pg, bool *joined);

/* All of one part. */
wr_scan_range wr_scan_part(const wr_scan_snapshot *snapshot, int index);

/* Each of these gives rows of one packed string, null where it would be empty. The caller clears them. */
wr_status wr_scan_read_slices(wr_pg *pg, const wr_scan_names *names, const wr_scan_range *range,
                              PGresult **packed);
/* A few of the rows that were left out for their length; none once all are read. */
wr_status wr_scan_read_long_rows(wr_pg *pg, const wr_scan_names *names, const wr_scan_range *range,
                                 bool first, PGresult **packed);

#endif
