/* Decimal numbers, read alike in every locale. */
#ifndef WR_CODEC_DECIMAL_H
#define WR_CODEC_DECIMAL_H

#include <windrow/processor.h>

/* Any number of up to this many digits fits an int64_t. */
enum { WR_SAFE_DIGITS = 18 };

/* The usual case: digits alone. */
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
