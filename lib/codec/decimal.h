/* Decimal numbers, read alike in every locale. */
#ifndef WR_CODEC_DECIMAL_H
#define WR_CODEC_DECIMAL_H

#include <endian.h>
#include <windrow/processor.h>

/* Any number of up to this many digits fits an int64_t. */
enum { WR_SAFE_DIGITS = 18 };

/* Reads the one to seven digits that `text` starts with, and returns how many. Returns 0 for none or
 * more, and for a text shorter than eight bytes. A loop would guess wrong at each change of length. */
static inline size_t wr_decimal_peek_digits(wr_text text, int64_t *out) {
    const uint64_t each_byte = 0x0101010101010101;
    uint64_t word;
    if (text.size < sizeof word) return 0;
    memcpy(&word, text.data, sizeof word);
    word = le64toh(word) ^ '0' * each_byte;
    uint64_t above_nine = (word | (word + (0x80 - 10) * each_byte)) & 0x80 * each_byte;
    size_t count = above_nine ? (size_t)__builtin_ctzll(above_nine) / 8 : 0;
    if (count == 0) return 0;
    /* Pad with leading zeros, then join neighbours: digits into pairs, pairs into fours, fours into one. */
    word <<= 64 - 8 * count;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *out = (int64_t)((word * 10000 + (word >> 32)) & 0xFFFFFFFF);
    return count;
}

/* Digits alone. */
static inline bool wr_decimal_read_digits(wr_text text, int64_t *out) {
    if (text.size == 0 || text.size > WR_SAFE_DIGITS) return false;
    int64_t number = 0;
    for (size_t at = 0; at < text.size; at++) {
        unsigned digit = (unsigned)(unsigned char)text.data[at] - '0';
        if (digit > 9) return false;
        number = number * 10 + digit;
    }
    *out = number;
    return true;
}

/* Sets `integer` for an integer that fits, and else `real`. Fails with WR_BAD_RECORD for anything but
 * a finite decimal number, or with WR_NO_MEMORY. */
wr_status wr_decimal_read(wr_text text, wr_value *out);

#endif
