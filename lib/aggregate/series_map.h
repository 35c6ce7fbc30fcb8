/* The counter map: cells by identity. Open addressing over entries that never move. */
#ifndef WR_AGGREGATE_SERIES_MAP_H
#define WR_AGGREGATE_SERIES_MAP_H

#include "aggregate/cell.h"
#include "aggregate/identity.h"

typedef struct wr_entry {
    wr_cell cell;
    uint32_t identity_size;
    char identity[];
} wr_entry;

static inline wr_text wr_entry_identity(const wr_entry *entry) {
    return wr_span(entry->identity, entry->identity_size);
}

static inline wr_kind wr_entry_kind(const wr_entry *entry) {
    return wr_identity_kind(wr_entry_identity(entry));
}

#endif
