/* Hashing and copying short texts on the hot path, where a call costs more than the work. */
#ifndef WR_AGGREGATE_TEXT_H
#define WR_AGGREGATE_TEXT_H

#include "base/same.h"
#include "base/utf8.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

__attribute__((flatten, always_inline)) static inline uint64_t wr_text_hash(wr_text text, uint64_t seed) {
    return XXH3_64bits_withSeed(text.data, text.size, seed);
}

/* Copies the text, and returns whether it is all ASCII without NUL: a byte outside 1..127 has its top
 * bit set either as it is or once 1 is taken from it. */
static inline bool wr_copy_plain(char *to, wr_text text) {
    const uint64_t ones = 0x0101010101010101;
    const char *from = text.data;
    size_t size = text.size;
    uint64_t word = ones, odd = 0;
    if (size > 16) {
        wr_word_pair last = wr_load128(from + size - 16), odds = last | (last - ones);
        for (size_t at = 0; at < size - 16; at += 16) {
            wr_word_pair words = wr_load128(from + at);
            memcpy(to + at, &words, 16);
            odds |= words | (words - ones);
        }
        memcpy(to + size - 16, &last, 16);
        odd = odds[0] | odds[1];
    } else if (size >= 8) {
        uint64_t head = wr_load64(from);
        word = wr_load64(from + size - 8);
        memcpy(to, &head, 8);
        memcpy(to + size - 8, &word, 8);
        odd = head | (head - ones);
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
