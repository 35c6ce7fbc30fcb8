/* Equal series have equal bytes, and different series never do. */
#include "aggregate/identity.h"
#include "aggregate/series_id.h"
#include "aggregate/text.h"
#include "support/outcome.h"

#include <stdio.h>

#define TAG(name, value) ((wr_tag){BYTES(name), BYTES(value)})

static wr_buffer bytes;

static wr_status build(wr_kind kind, const char *key, wr_text name, const wr_tag *tags, size_t tag_count) {
    wr_buffer_truncate(&bytes, 0);
    return wr_identity_append(&bytes, kind, wr_str(key), name, tags, tag_count, NULL);
}

static void assert_id(const char *expected) {
    wr_series_id id = wr_series_id_of("web", wr_buffer_text(&bytes));
    char hex[2 * sizeof id + 1];
    for (size_t i = 0; i < sizeof id; i++) sprintf(hex + 2 * i, "%02x", id.bytes[i]);
    assert_string_equal(hex, expected);
}

/* The first is from: printf 'web\0\0app\0hits\0' | sha256sum */
static void stored_ids_never_change(void **) {
    assert_ok(build(WR_COUNTER, "app", wr_str("hits"), NULL, 0));
    assert_id("d4d26d55c97c4b679b3f713a98064b7e");
    assert_ok(build(WR_HISTOGRAM, "", wr_str("ms"), (wr_tag[]){TAG("b", ""), TAG("a", "1")}, 2));
    assert_id("7891b8270270183045e8fab9ebc433e0");
}

static void tags_in_any_order_and_repeated_are_one_series(void **) {
    const wr_tag sorted[] = {TAG("a", ""),  TAG("a", "1"), TAG("a", "10"),
                             TAG("ab", ""), TAG("z", "x"), TAG("\xC3\xA9", "x")};
    uint64_t random = 1;
    for (int round = 0; round < 200; round++) {
        wr_tag tags[2 * COUNT_OF(sorted)];
        size_t count = COUNT_OF(sorted) + (size_t)round % COUNT_OF(sorted);
        for (size_t i = 0; i < count; i++) {
            size_t place = next_random(&random) % (i + 1);
            if (place < i) tags[i] = tags[place];
            tags[place] = sorted[i % COUNT_OF(sorted)];
        }
        assert_ok(build(WR_GAUGE, "k", wr_str("m"), tags, count));
        wr_identity_parts parts;
        assert_true(wr_identity_split(wr_buffer_text(&bytes), &parts));
        assert_int_equal(parts.tag_count, COUNT_OF(sorted));
        for (size_t i = 0; i < COUNT_OF(sorted); i++) {
            assert_string_equal(parts.tags[i].name.data, sorted[i].name.data);
            assert_string_equal(parts.tags[i].value.data, sorted[i].value.data);
        }
    }
}

static void an_odd_byte_anywhere_is_refused(void **) {
    char text[40];
    for (size_t size = 1; size <= sizeof text; size++) {
        for (size_t at = 0; at < 3 * size; at++) {
            memset(text, 1, sizeof text);
            wr_text odd = wr_span(text, size), plain = wr_str("m");
            assert_ok(build(WR_COUNTER, "", odd, NULL, 0));
            text[at / 3] = "\0\x80\xFF"[at % 3];
            assert_int_equal(build(WR_COUNTER, "", odd, NULL, 0), WR_BAD_RECORD);
            assert_int_equal(build(WR_COUNTER, "", plain, &(wr_tag){odd, plain}, 1), WR_BAD_RECORD);
            assert_int_equal(build(WR_COUNTER, "", plain, &(wr_tag){plain, odd}, 1), WR_BAD_RECORD);
            assert_int_equal(bytes.size, 0);
        }
    }
}

static void only_the_utf8_that_postgres_takes_is_text(void **) {
    const char *good[] = {"\x7F",         "\xC2\x80",         "\xE0\xA0\x80",    "\xED\x9F\xBF",
                          "\xEF\xBF\xBF", "\xF0\x90\x80\x80", "\xF4\x8F\xBF\xBF"};
    const char *bad[] = {
        "\xC0\x80",         "\xC1\xBF",         "\xE0\x9F\xBF",         "\xED\xA0\x80", "\xED\xBF\xBF",
        "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xF8\x88\x80\x80\x80", "\xE2\x82",     "\xC3("};
    for (size_t i = 0; i < COUNT_OF(good); i++) assert_true(wr_text_is_storable(wr_str(good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(wr_text_storable_size(wr_str(bad[i])), 0);
}

static void texts_that_differ_in_any_byte_are_unequal(void **) {
    char a[40] = {0}, b[40] = {0};
    for (size_t size = 0; size < sizeof a; size++) {
        for (size_t at = 0; at <= size; at++) {
            b[at] = 1;
            assert_int_equal(wr_text_equal(wr_span(a, size), wr_span(b, size)), at == size);
            b[at] = 0;
        }
    }
}

static void bytes_of_another_shape_do_not_split(void **) {
    const wr_text shapes[] = {BYTES(""), BYTES("\0k\0"), BYTES("\4k\0m\0"), BYTES("\0k\0m"),
                              BYTES("\0k\0m\0tag\0")};
    wr_identity_parts parts;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) assert_false(wr_identity_split(shapes[i], &parts));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_ids_never_change),
        cmocka_unit_test(tags_in_any_order_and_repeated_are_one_series),
        cmocka_unit_test(an_odd_byte_anywhere_is_refused),
        cmocka_unit_test(only_the_utf8_that_postgres_takes_is_text),
        cmocka_unit_test(texts_that_differ_in_any_byte_are_unequal),
        cmocka_unit_test(bytes_of_another_shape_do_not_split),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    wr_buffer_free(&bytes);
    return failures;
}
