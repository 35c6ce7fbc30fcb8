#include "aggregate/cell.h"

#include "base/error.h"

static bool is_later(const wr_cell *cell, const wr_cell *than) {
    if (cell->last_time_ns != than->last_time_ns) return cell->last_time_ns > than->last_time_ns;
    if (cell->last_offset != than->last_offset) return cell->last_offset > than->last_offset;
    return cell->last > than->last;
}

wr_status wr_cell_merge(wr_cell *into, const wr_cell *from, wr_kind kind, size_t *heap_bytes) {
    if (from->count == 0) return WR_OK;
    if (wr_kind_has_sketch(kind))
        WR_TRY(wr_sketch_merge(&into->sketch, from->sketch, heap_bytes));
    else
        into->lost_fraction += from->lost_fraction;
    if (into->count == 0 || from->min < into->min) into->min = from->min;
    if (into->count == 0 || from->max > into->max) into->max = from->max;
    into->count += from->count;
    wr_cell_add_whole(into, from->whole);
    wr_cell_add_fraction(into, kind, from->fraction);
    if (is_later(from, into)) {
        into->last = from->last;
        into->last_time_ns = from->last_time_ns;
        into->last_offset = from->last_offset;
    }
    return WR_OK;
}
