#include "aggregate/sketch_forms.h"

#include <stdlib.h>

static size_t size_of(const wr_sketch *sketch) {
    return sketch ? sizeof *sketch + (size_t)sketch->item_bytes * sketch->capacity : 0;
}

wr_sketch *wr_sketch_create(wr_sketch_form form, uint32_t item_bytes, uint32_t capacity) {
    wr_sketch head = {.form = form, .item_bytes = item_bytes, .capacity = capacity};
    wr_sketch *sketch = calloc(1, size_of(&head));
    if (sketch) *sketch = head;
    return sketch;
}

void wr_sketch_free(wr_sketch *sketch) {
    free(sketch);
}

void wr_sketch_replace(wr_sketch **place, wr_sketch *sketch, size_t *heap_bytes) {
    *heap_bytes += size_of(sketch) - size_of(*place);
    wr_sketch_free(*place);
    *place = sketch;
}

wr_status wr_sketch_merge(wr_sketch **into, const wr_sketch *from, size_t *heap_bytes) {
    if (!from) return WR_OK;
    if (!*into) {
        wr_sketch *copy = wr_sketch_create(from->form, from->item_bytes, from->capacity);
        if (!copy) return WR_NO_MEMORY;
        wr_sketch_replace(into, memcpy(copy, from, size_of(from)), heap_bytes);
        return WR_OK;
    }
    bool is_histogram = from->form == WR_FORM_HISTOGRAM;
    if (is_histogram != ((*into)->form == WR_FORM_HISTOGRAM)) return WR_MISUSE;
    return is_histogram ? wr_histogram_merge(into, from, heap_bytes)
                        : wr_distinct_merge(into, from, heap_bytes);
}

uint8_t *wr_sketch_append_zeros(wr_buffer *out, size_t size) {
    if (!wr_buffer_reserve(out, size)) return NULL;
    out->size += size;
    return memset(out->data + out->size - size, 0, size);
}

void wr_sketch_encode(const wr_sketch *sketch, wr_buffer *out) {
    if (!sketch) return;
    uint8_t head[] = {WR_SKETCH_VERSION, (uint8_t)sketch->form};
    wr_buffer_append(out, head, sizeof head);
    if (sketch->form == WR_FORM_HISTOGRAM)
        wr_histogram_encode(sketch, out);
    else
        wr_distinct_encode(sketch, out);
}

static wr_status decode_form(wr_sketch **out, wr_kind kind, const uint8_t *bytes, size_t size,
                             size_t *heap_bytes) {
    if (size <= 2 || bytes[0] != WR_SKETCH_VERSION) return WR_FAILED;
    if (kind == WR_HISTOGRAM && bytes[1] == WR_FORM_HISTOGRAM)
        return wr_histogram_decode(out, bytes + 2, size - 2, heap_bytes);
    if (kind == WR_DISTINCT && bytes[1] == WR_FORM_MEMBERS)
        return wr_members_decode(out, bytes + 2, size - 2, heap_bytes);
    if (kind == WR_DISTINCT && bytes[1] == WR_FORM_BITMAP)
        return wr_bitmap_decode(out, bytes + 2, size - 2, heap_bytes);
    return WR_FAILED;
}

wr_status wr_sketch_decode(wr_sketch **out, wr_kind kind, wr_text bytes, size_t *heap_bytes) {
    *out = NULL;
    if (bytes.size == 0) return WR_OK;
    wr_status status = decode_form(out, kind, (const uint8_t *)bytes.data, bytes.size, heap_bytes);
    if (status != WR_OK) wr_sketch_replace(out, NULL, heap_bytes);
    return status;
}
