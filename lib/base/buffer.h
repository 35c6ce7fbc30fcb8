/* Growable bytes. A failed allocation is remembered, so a writer checks `failed` once at its end. */
#ifndef WR_BASE_BUFFER_H
#define WR_BASE_BUFFER_H

#include <windrow/base.h>

typedef struct wr_buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} wr_buffer;

bool wr_buffer_grow(wr_buffer *buffer, size_t more);
void wr_buffer_free(wr_buffer *buffer);

static inline bool wr_buffer_reserve(wr_buffer *buffer, size_t more) {
    return more <= buffer->capacity - buffer->size || wr_buffer_grow(buffer, more);
}

static inline void wr_buffer_append(wr_buffer *buffer, const void *bytes, size_t size) {
    if (size == 0 || !wr_buffer_reserve(buffer, size)) return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a buffer with room has data */
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
}

/* Cuts the buffer back to `size` bytes that were written whole, and forgets any failure. */
static inline void wr_buffer_truncate(wr_buffer *buffer, size_t size) {
    buffer->size = size;
    buffer->failed = false;
}

static inline wr_text wr_buffer_text(const wr_buffer *buffer) {
    return wr_span(buffer->data, buffer->size);
}

#endif
