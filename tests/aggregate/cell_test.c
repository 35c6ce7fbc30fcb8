#include "partition/partition.h"
#include "support/test.h"

#include <math.h>

enum { UPDATES = 60, PIECES = 4 };

/* Quarters add up without rounding, and few times make many ties. */
static void check_one_split(wr_kind kind, uint64_t random) {
    wr_cell pieces[PIECES] = {0}, merged = {0};
    double sum = 0, min = INFINITY, max = -INFINITY, last = 0;
    int64_t newest_ns = 0;
    size_t heap_bytes = 0;
    for (int64_t offset = 0; offset < UPDATES; offset++) {
        wr_sample sample = {
            .weight = 1, .time_ns = 1 + (int64_t)(next_random(&random) % 5), .offset = offset};
        double value = (double)(next_random(&random) % 4000) / 4 - 500;
        wr_sample_set_real(&sample, value, 1);
        assert_ok(wr_cell_add(&pieces[next_random(&random) % (PIECES - 1)], kind, &sample, &heap_bytes));
        sum += value, min = fmin(min, value), max = fmax(max, value);
        if (sample.time_ns >= newest_ns) newest_ns = sample.time_ns, last = value;
    }
    size_t first = next_random(&random) % PIECES; /* the last piece is empty */
    for (size_t i = first; i < first + PIECES; i++) {
        assert_ok(wr_cell_merge(&merged, &pieces[i % PIECES], kind, &heap_bytes));
        if (wr_kind_has_sketch(kind)) wr_sketch_free(pieces[i % PIECES].sketch);
    }
    assert_true(merged.count == UPDATES && merged.min == min && merged.max == max && merged.last == last);
    assert_true((double)merged.whole + wr_cell_fraction(&merged, kind) == sum);
    if (wr_kind_has_sketch(kind)) wr_sketch_free(merged.sketch);
}

static void updates_split_any_way_merge_to_the_same_cell(void **) {
    for (uint64_t seed = 0; seed < 300; seed++) check_one_split((wr_kind)(seed % 3), seed);
}

/* Two partitions can hold the same time at the same offset. */
static void a_full_tie_has_one_winner_in_either_order(void **) {
    for (size_t first = 0; first < 2; first++) {
        wr_cell cells[] = {{.count = 1, .last = 1, .last_time_ns = 5},
                           {.count = 1, .last = 2, .last_time_ns = 5}};
        assert_ok(wr_cell_merge(&cells[first], &cells[1 - first], WR_GAUGE, NULL));
        assert_true(cells[first].last == 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(updates_split_any_way_merge_to_the_same_cell),
        cmocka_unit_test(a_full_tie_has_one_winner_in_either_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
