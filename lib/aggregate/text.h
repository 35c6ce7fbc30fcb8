/* Short texts on the hot path, where a call to memcpy or memcmp costs more than the work. */
#ifndef WR_AGGREGATE_TEXT_H
#define WR_AGGREGATE_TEXT_H

#include "base/utf8.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

__attribute__((flatten, always_inline)) static inline uint64_t wr_text_hash(wr_text text, uint64_t seed) {
    return XXH3_64bits_withSeed(text.data, text.size, seed);
}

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

static inline bool wr_same_bytes(const char *a, const char *b, size_t size) {
    if (size >= 8) {
        uint64_t difference = wr_load64(a + size - 8) ^ wr_load64(b + size - 8);
        for (size_t at = 0; at + 8 < size; at += 8) difference |= wr_load64(a + at) ^ wr_load64(b + at);
        return difference == 0;
    }
    if (size >= 4) return wr_load32(a) == wr_load32(b) && wr_load32(a + size - 4) == wr_load32(b + size - 4);
    return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
}

static inline bool wr_text_equal(wr_text a, wr_text b) {
    return a.size == b.size && wr_same_bytes(a.data, b.data, a.size);
}

/* Copies the text, and returns whether it is all ASCII without NUL: a byte outside 1..127 has its top
 * bit set either as it is or once 1 is taken from it. */
static inline bool wr_copy_plain(char *to, wr_text text) {
    const uint64_t ones = 0x0101010101010101;
    const char *from = text.data;
    size_t size = text.size;
    uint64_t word = ones, odd = 0;
    if (size >= 8) {
        for (size_t at = 0; at + 8 < size; at += 8) {
            word = wr_load64(from + at);
            memcpy(to + at, &word, 8);
            odd |= word | (word - ones);
        }
        word = wr_load64(from + size - 8);
        memcpy(to + size - 8, &word, 8);
    } else if (size >= 4) {
        uint32_t head = wr_load32(from), tail = wr_load32(from + size - 4);
        memcpy(to, &head, 4);
        memcpy(to + size - 4, &tail, 4);
        word = (uint64_t)head << 32 | tail;
    } else if (size > 0) {
        char first = from[0], middle = from[size / 2], last = from[size - 1];
        to[0] = first, to[size / 2] = middle, to[size - 1] = last;
        word = ones << 24 | (uint64_t)(uint8_t)first << 16 | (uint64_t)(uint8_t)middle << 8 | (uint8_t)last;
    }
    return ((odd | word | (word - ones)) & ones << 7) == 0;
}

#endif
