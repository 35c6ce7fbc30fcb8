/* A sketch that decodes can be read, merged, added to, and encoded again. */
#include "fuzz/fuzz.h"
#include "support/sketches.h"

static void check_kind(wr_kind kind, wr_text bytes) {
    wr_sketch *sketch, *again;
    size_t heap_bytes = 0;
    if (wr_sketch_decode(&sketch, kind, bytes, &heap_bytes) != WR_OK || !sketch) return;
    if (kind == WR_HISTOGRAM) {
        assert_true(wr_sketch_quantile(sketch, 0) <= wr_sketch_quantile(sketch, 1));
        assert_ok(wr_histogram_add(&sketch, (double)bytes.size, 1, &heap_bytes));
        absorb(&sketch, histogram_of((weighted[]){{-1e100, 2.5}, {0, 1}}, 2));
    } else {
        assert_true(wr_sketch_distinct_count(sketch) >= 0);
        absorb(&sketch, distinct_of(0, bytes.size % 64));
    }
    wr_buffer stored_form = encoded(sketch);
    assert_ok(wr_sketch_decode(&again, kind, wr_buffer_text(&stored_form), &heap_bytes));
    assert_same_sketch(sketch, again);
    absorb(&sketch, again);
    wr_buffer_free(&stored_form);
    wr_sketch_free(sketch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_kind(WR_HISTOGRAM, wr_span(data, size));
    check_kind(WR_DISTINCT, wr_span(data, size));
    return 0;
}
