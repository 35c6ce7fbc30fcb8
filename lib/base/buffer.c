#include "base/buffer.h"

#include "base/release.h"

#include <stdlib.h>

bool wr_buffer_grow(wr_buffer *buffer, size_t more) {
    size_t needed = buffer->size + more;
    size_t capacity = buffer->capacity < 128 ? 256 : buffer->capacity + buffer->capacity / 2;
    if (capacity < needed) capacity = needed;
    char *data = needed < more ? NULL : realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void wr_buffer_free(wr_buffer *buffer) {
    wr_release(buffer->data);
    *buffer = (wr_buffer){0};
}
