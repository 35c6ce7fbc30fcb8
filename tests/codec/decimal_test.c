#include "codec/decimal.h"
#include "support/test.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void fractions_round_as_strtod_does(void **) {
    uint64_t seed = 1;
    for (int round = 0; round < 200000; round++) {
        char text[32] = "-";
        size_t size = 3 + next_random(&seed) % 20;
        for (size_t at = 1; at < size; at++) text[at] = (char)('0' + next_random(&seed) % 10);
        text[1 + next_random(&seed) % (size - 1)] = '.';
        const char *number = text + round % 2;
        wr_value value = {0};
        assert_ok(wr_decimal_read(wr_str(number), &value));
        if (value.integer != 0 || value.real != strtod(number, NULL))
            fail_msg("%s: %.17g", number, value.real);
    }
}

static void integers_keep_all_their_bits(void **) {
    uint64_t seed = 2;
    for (int round = 0; round < 10000; round++) {
        int64_t integer = (int64_t)next_random(&seed) / (INT64_C(1) << round % 63);
        char text[32];
        snprintf(text, sizeof text, "%+" PRId64, integer);
        wr_value value = {0};
        assert_ok(wr_decimal_read(wr_str(text), &value));
        assert_true(value.integer == integer && value.real == 0);
    }
    wr_value beyond = {0};
    assert_ok(wr_decimal_read(wr_str("9223372036854775808"), &beyond));
    assert_true(beyond.integer == 0 && beyond.real == 0x1p63);
}

static void peeking_agrees_with_strtoll(void **) {
    uint64_t seed = 3;
    for (int round = 0; round < 100000; round++) {
        char text[9] = "";
        for (size_t at = 0; at < 8; at++)
            text[at] = (char)(next_random(&seed) % 5 ? '0' + next_random(&seed) % 10 : next_random(&seed));
        size_t digits = strspn(text, "0123456789") % 8;
        int64_t integer = 0;
        assert_int_equal(wr_decimal_peek_digits(wr_span(text, 8), &integer), digits);
        if (digits) assert_int_equal(integer, strtoll(text, NULL, 10));
    }
}

static void all_else_is_refused(void **) {
    static const char *const texts[] = {"",   "-",   ".",   "-.",  "1.2.3", "--1",   "1-", "e5",
                                        "1e", "nan", "inf", "0x1", " 1",    "1e999", "1,5"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (wr_decimal_read(wr_str(texts[i]), &(wr_value){0}) != WR_BAD_RECORD) fail_msg("%s", texts[i]);
    assert_int_equal(wr_decimal_read(wr_span("1\0", 2), &(wr_value){0}), WR_BAD_RECORD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fractions_round_as_strtod_does),
        cmocka_unit_test(integers_keep_all_their_bits),
        cmocka_unit_test(peeking_agrees_with_strtoll),
        cmocka_unit_test(all_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
