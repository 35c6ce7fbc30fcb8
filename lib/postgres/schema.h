/* The schema's version is the number of the last file of sql/ that was applied. A released file never
 * changes: a change is a new file with a higher number. */
#ifndef WR_POSTGRES_SCHEMA_H
#define WR_POSTGRES_SCHEMA_H

#include "postgres/connection.h"

/* 0 if there is no schema. One that is newer than this build fails with WR_FAILED. */
wr_status wr_pg_schema_version(wr_pg *pg, int64_t *version);

/* Applies the files that are missing, all or none. With none missing, it only reads. */
wr_status wr_pg_migrate(wr_pg *pg);

/* The columns of windrow.checkpoints that wr_pg_position reads, from column `first` on. */
#define WR_PG_POSITION "next_offset, last_offset, last_fingerprint, coalesce(windrow.to_ms(watermark), 0)"

static inline wr_position wr_pg_position(const PGresult *rows, int row, int first) {
    return (wr_position){.next_offset = wr_pg_integer(rows, row, first),
                         .last_offset = wr_pg_integer(rows, row, first + 1),
                         .last_fingerprint = (uint64_t)wr_pg_integer(rows, row, first + 2),
                         .watermark_ms = wr_pg_integer(rows, row, first + 3)};
}

#endif
