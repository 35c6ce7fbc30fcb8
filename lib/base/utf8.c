#include "base/utf8.h"

#include <openssl/asn1.h>

size_t wr_text_storable_size(wr_text text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t at = 0;
    while (at < text.size) {
        unsigned long code = bytes[at];
        size_t left = text.size - at;
        int size = code < 0x80 ? 1 : UTF8_getc(bytes + at, left < 4 ? (int)left : 4, &code);
        if (size <= 0 || code == 0 || code > 0x10FFFF) break;
        at += (size_t)size;
    }
    return at;
}
