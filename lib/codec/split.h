/* Taking text apart. */
#ifndef WR_CODEC_SPLIT_H
#define WR_CODEC_SPLIT_H

#include <windrow/base.h>

static inline wr_text wr_between(const char *start, const char *end) {
    return wr_span(start, (size_t)(end - start));
}

static inline const char *wr_end_of(wr_text text) {
    return text.data + text.size;
}

static inline wr_text wr_after(wr_text text, size_t skipped) {
    return wr_span(text.data + skipped, text.size - skipped);
}

static inline bool wr_starts_with(wr_text text, const char *prefix) {
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* Takes the piece before the first separator off `rest`. After the last piece, `rest->data` is NULL. */
static inline wr_text wr_cut(wr_text *rest, char separator) {
    wr_text whole = *rest;
    const char *found = memchr(whole.data, separator, whole.size);
    *rest = found ? wr_between(found + 1, wr_end_of(whole)) : wr_span(NULL, 0);
    return found ? wr_between(whole.data, found) : whole;
}

#endif
