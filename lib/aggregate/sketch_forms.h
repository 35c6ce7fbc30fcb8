/* What the two kinds of sketch share. docs/sketches.md describes the stored bytes, which
 * lib/postgres/sql/20_sketches.sql also reads and writes. */
#ifndef WR_AGGREGATE_SKETCH_FORMS_H
#define WR_AGGREGATE_SKETCH_FORMS_H

#include "aggregate/sketch.h"

/* The first two stored bytes. */
enum { WR_SKETCH_VERSION = 1 };
typedef enum wr_sketch_form { WR_FORM_HISTOGRAM = 1, WR_FORM_MEMBERS, WR_FORM_BITMAP } wr_sketch_form;

/* The head of one allocation; the form's items follow it. */
struct wr_sketch {
    wr_sketch_form form;
    uint32_t item_bytes;
    uint32_t used, capacity;
};

static inline void *wr_sketch_items(const wr_sketch *sketch) {
    return (void *)(sketch + 1);
}

/* With zeroed items; NULL when out of memory. */
wr_sketch *wr_sketch_create(wr_sketch_form form, uint32_t item_bytes, uint32_t capacity);

/* Frees what `*place` held, and accounts for the difference. */
void wr_sketch_replace(wr_sketch **place, wr_sketch *sketch, size_t *heap_bytes);

/* Appends `size` zero bytes and returns them, or NULL when out of memory. */
uint8_t *wr_sketch_append_zeros(wr_buffer *out, size_t size);

/* These read and write the body: what follows the version and the form. A failed decode may leave a
 * part in `*out`. */
wr_status wr_histogram_merge(wr_sketch **into, const wr_sketch *from, size_t *heap_bytes);
void wr_histogram_encode(const wr_sketch *sketch, wr_buffer *out);
wr_status wr_histogram_decode(wr_sketch **out, const uint8_t *body, size_t size, size_t *heap_bytes);

wr_status wr_distinct_merge(wr_sketch **into, const wr_sketch *from, size_t *heap_bytes);
void wr_distinct_encode(const wr_sketch *sketch, wr_buffer *out);
wr_status wr_members_decode(wr_sketch **out, const uint8_t *body, size_t size, size_t *heap_bytes);
wr_status wr_bitmap_decode(wr_sketch **out, const uint8_t *body, size_t size, size_t *heap_bytes);

#endif
