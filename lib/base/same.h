/* Comparing short texts on the hot path, where a call to memcmp costs more than the work. */
#ifndef WR_BASE_SAME_H
#define WR_BASE_SAME_H

#include <windrow/base.h>

static inline uint64_t wr_load64(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline uint32_t wr_load32(const char *at) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

typedef uint64_t wr_word_pair __attribute__((vector_size(16)));

static inline wr_word_pair wr_load128(const char *at) {
    wr_word_pair words;
    memcpy(&words, at, sizeof words);
    return words;
}

/* Overlapping loads from both ends, so that most lengths take the same branches. */
static inline bool wr_same_bytes(const char *a, const char *b, size_t size) {
    if (size > 16) {
        wr_word_pair difference = wr_load128(a + size - 16) ^ wr_load128(b + size - 16);
        for (size_t at = 0; at < size - 16; at += 16) difference |= wr_load128(a + at) ^ wr_load128(b + at);
        return (difference[0] | difference[1]) == 0;
    }
    if (size >= 8)
        return ((wr_load64(a) ^ wr_load64(b)) | (wr_load64(a + size - 8) ^ wr_load64(b + size - 8))) == 0;
    if (size >= 4) return wr_load32(a) == wr_load32(b) && wr_load32(a + size - 4) == wr_load32(b + size - 4);
    return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
}

static inline bool wr_text_equal(wr_text a, wr_text b) {
    return a.size == b.size && wr_same_bytes(a.data, b.data, a.size);
}

#endif
