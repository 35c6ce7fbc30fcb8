#include "codec/decimal.h"

#include "codec/split.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

enum {
    EXACT_DIGITS = 15,   /* a double holds any number of this many digits */
    LONGEST_NUMBER = 400 /* room for any double printed in full */
};

/* Both sides of the division are exact, so it rounds as strtod would, at a tenth of the cost. */
static bool read_short_fraction(wr_text text, double *out) {
    if (text.size < 2 || text.size > EXACT_DIGITS + 1) return false;
    int64_t digits = 0, scale = 0; /* the scale is 0 until the point */
    for (size_t at = 0; at < text.size; at++) {
        char character = text.data[at];
        if (character >= '0' && character <= '9') {
            digits = digits * 10 + (character - '0');
            scale *= 10;
        } else if (character == '.' && scale == 0) {
            scale = 1;
        } else {
            return false;
        }
    }
    if (scale == 0) return false;
    *out = (double)digits / (double)scale;
    return true;
}

static wr_status read_any(wr_text text, wr_value *out) {
    char string[LONGEST_NUMBER + 1], *end;
    if (text.size > LONGEST_NUMBER) return WR_BAD_RECORD;
    memcpy(string, text.data, text.size);
    string[text.size] = '\0';
    /* strtod would also take spaces, hexadecimal, "nan" and "inf". */
    if (strspn(string, "0123456789+-.eE") != text.size) return WR_BAD_RECORD;

    errno = 0;
    int64_t integer = strtoll(string, &end, 10);
    if (*end == '\0' && errno == 0) {
        out->integer = integer;
        return WR_OK;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return WR_NO_MEMORY;
    out->real = strtod_l(string, &end, plain);
    freelocale(plain);
    return *end == '\0' && isfinite(out->real) ? WR_OK : WR_BAD_RECORD;
}

wr_status wr_decimal_read(wr_text text, wr_value *out) {
    if (text.size == 0) return WR_BAD_RECORD;
    bool negative = text.data[0] == '-';
    wr_text magnitude = wr_after(text, negative || text.data[0] == '+');
    if (read_short_fraction(magnitude, &out->real)) {
        if (negative) out->real = -out->real;
        return WR_OK;
    }
    if (wr_decimal_read_digits(magnitude, &out->integer)) {
        if (negative) out->integer = -out->integer;
        return WR_OK;
    }
    return read_any(text, out);
}
