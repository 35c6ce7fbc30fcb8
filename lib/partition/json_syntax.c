/* Only a test of syntax, by Postgres's stricter rules: no \u0000, no lone surrogate, and no number that
 * `numeric` cannot hold. */
#include "partition/effects.h"

enum { DEEPEST = 256, MOST_DIGITS = 4096, MOST_EXPONENT_DIGITS = 4 };

static bool take(wr_text *rest, const char *word) {
    size_t size = strlen(word);
    if (rest->size < size || memcmp(rest->data, word, size) != 0) return false;
    *rest = wr_span(rest->data + size, rest->size - size);
    return true;
}

static bool take_one_of(wr_text *rest, const char *choices) {
    if (rest->size == 0 || !strchr(choices, rest->data[0])) return false;
    rest->data++, rest->size--;
    return true;
}

static void skip_spaces(wr_text *rest) {
    while (take_one_of(rest, " \t\r\n")) continue;
}

static bool take_digits(wr_text *rest, size_t most) {
    size_t count = 0;
    while (take_one_of(rest, "0123456789")) count++;
    return count > 0 && count <= most;
}

static bool take_number(wr_text *rest) {
    take(rest, "-");
    if (!take(rest, "0") && !take_digits(rest, MOST_DIGITS)) return false;
    if (take(rest, ".") && !take_digits(rest, MOST_DIGITS)) return false;
    if (!take_one_of(rest, "eE")) return true;
    take_one_of(rest, "+-");
    return take_digits(rest, MOST_EXPONENT_DIGITS);
}

/* 0 unless "u" and four hex digits follow. */
static unsigned take_code(wr_text *rest) {
    unsigned code = 0;
    if (!take(rest, "u")) return 0;
    for (int i = 0; i < 4; i++) {
        if (!take_one_of(rest, "0123456789abcdefABCDEF")) return 0;
        unsigned digit = (unsigned char)rest->data[-1];
        code = code << 4 | (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return code;
}

static bool take_escape(wr_text *rest) {
    if (take_one_of(rest, "\"\\/bfnrt")) return true;
    unsigned code = take_code(rest);
    if (code >> 10 == 0xD800 >> 10) return take(rest, "\\") && take_code(rest) >> 10 == 0xDC00 >> 10;
    return code != 0 && code >> 10 != 0xDC00 >> 10;
}

/* After its opening quote. */
static bool take_string(wr_text *rest) {
    while (rest->size > 0) {
        unsigned char c = (unsigned char)rest->data[0];
        rest->data++, rest->size--;
        if (c == '"') return true;
        if (c < ' ' || (c == '\\' && !take_escape(rest))) return false;
    }
    return false;
}

static bool take_name(wr_text *rest) {
    skip_spaces(rest);
    if (!take(rest, "\"") || !take_string(rest)) return false;
    skip_spaces(rest);
    return take(rest, ":");
}

static bool take_value(wr_text *rest, int depth) { // NOLINT(misc-no-recursion): to DEEPEST
    skip_spaces(rest);
    if (take(rest, "\"")) return take_string(rest);
    if (!take_one_of(rest, "{["))
        return take(rest, "true") || take(rest, "false") || take(rest, "null") || take_number(rest);
    bool is_object = rest->data[-1] == '{';
    const char *closer = is_object ? "}" : "]";
    skip_spaces(rest);
    if (take(rest, closer)) return true;
    do {
        if (depth == DEEPEST || (is_object && !take_name(rest)) || !take_value(rest, depth + 1)) return false;
        skip_spaces(rest);
    } while (take(rest, ","));
    return take(rest, closer);
}

bool wr_is_json(wr_text text) {
    if (!take_value(&text, 0)) return false;
    skip_spaces(&text);
    return text.size == 0;
}
