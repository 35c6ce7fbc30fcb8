#include "aggregate/series_map.h"
#include "support/test.h"

#include <stdio.h>

enum { SERIES = 20000 };

/* Now and then as long as a series can be. Lasts until the next call. */
static wr_text identity_of(size_t number) {
    static char bytes[WR_MAX_SERIES_BYTES + 2 * WR_MAX_TAGS + 3];
    snprintf(bytes + 1, 9, "%08zu", number % SERIES);
    return wr_span(bytes, number % 1000 == 0 ? sizeof bytes : 10 + number % 50);
}

static void entries_stay_in_place_as_the_map_grows(void **) {
    static wr_entry *entries[SERIES];
    wr_series_map map = {0};
    size_t least_bytes = 0;
    for (size_t i = 0; i < SERIES; i++) {
        entries[i] = wr_map_find_or_add(&map, identity_of(i), 7);
        assert_true(entries[i]->cell.count == 0);
        entries[i]->cell.count = (double)(i % 3);
        least_bytes += sizeof(wr_cell) + identity_of(i).size;
    }
    for (size_t i = 0; i < SERIES; i++)
        assert_ptr_equal(wr_map_find_or_add(&map, identity_of(i), 7), entries[i]);
    assert_int_equal(map.count, SERIES);
    assert_in_range(map.bytes, least_bytes, least_bytes * 3 / 2);

    wr_map_drop_index(&map);
    wr_map_cursor cursor = {0};
    for (size_t i = 0; i < SERIES; i++)
        if (i % 3) assert_ptr_equal(wr_map_next(&map, &cursor), entries[i]);
    assert_null(wr_map_next(&map, &cursor));
    wr_map_free(&map);
}

/* This hash also starts each search at the last slot. */
static void series_with_the_same_hash_stay_apart(void **) {
    wr_series_map map = {0};
    for (size_t i = 1; i <= 200; i++) {
        assert_null(wr_map_find(&map, identity_of(i), UINT32_MAX));
        wr_map_add(&map, identity_of(i), UINT32_MAX)->cell.whole = i;
    }
    for (size_t i = 1; i <= 200; i++)
        assert_true(wr_map_find(&map, identity_of(i), UINT32_MAX)->cell.whole == i);
    wr_map_free(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_stay_in_place_as_the_map_grows),
        cmocka_unit_test(series_with_the_same_hash_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
