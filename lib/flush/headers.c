/* Each header is its name, NUL, the size of its value, and the value. */
#include "flush/headers.h"

void wr_headers_append(wr_buffer *packed, const char *name, wr_text value) {
    wr_buffer_append(packed, name, strlen(name) + 1);
    wr_buffer_append(packed, &value.size, sizeof value.size);
    wr_buffer_append(packed, value.data, value.size);
}

wr_text wr_headers_find(void *packed, const char *name) {
    const wr_text *headers = packed;
    wr_text found = {0};
    for (size_t at = 0; at < headers->size;) {
        const char *own_name = headers->data + at;
        wr_text value;
        at += strlen(own_name) + 1;
        memcpy(&value.size, headers->data + at, sizeof value.size);
        value.data = headers->data + at + sizeof value.size;
        at += sizeof value.size + value.size;
        if (strcmp(own_name, name) == 0) found = value;
    }
    return found;
}
