/* Mergeable summaries: a histogram or a distinct count. NULL is the empty sketch of either kind.
 * A call that fails with WR_NO_MEMORY changes nothing. */
#ifndef WR_AGGREGATE_SKETCH_H
#define WR_AGGREGATE_SKETCH_H

#include "base/buffer.h"

#include <windrow/row.h>

/* Those that may grow a sketch add the heap bytes it gained to `*heap_bytes` (modulo, if it shrank). */
wr_status wr_histogram_add(wr_sketch **sketch, double value, double weight, size_t *heap_bytes);
wr_status wr_distinct_add(wr_sketch **sketch, uint64_t member_hash, size_t *heap_bytes);
wr_status wr_sketch_merge(wr_sketch **into, const wr_sketch *from, size_t *heap_bytes);

/* Starts loading what adding this value will touch. */
void wr_histogram_prefetch(const wr_sketch *sketch, double value);
void wr_distinct_prefetch(const wr_sketch *sketch, uint64_t member_hash);

/* The same in every process and release, since stored sketches hold it. */
uint64_t wr_distinct_hash(wr_text member);

/* One form serves snapshots and the `sketch` column. Damaged bytes, or a sketch of another kind, fail
 * with WR_FAILED. */
void wr_sketch_encode(const wr_sketch *sketch, wr_buffer *out);
wr_status wr_sketch_decode(wr_sketch **out, wr_kind kind, wr_text bytes, size_t *heap_bytes);

void wr_sketch_free(wr_sketch *sketch);

#endif
