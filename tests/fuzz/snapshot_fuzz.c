/* With the checksum repaired, so that damage reaches the reader. */
#include "fuzz/fuzz.h"
#include "support/bare_partition.h"

#include <stdlib.h>

static void read_sketch(void *, const wr_row *row) {
    wr_sketch_quantile(row->sketch, 0.5);
    wr_sketch_distinct_count(row->sketch);
}

/* What was accepted takes more records, and can be stored and restored again. */
static void carry_on(bare_partition *first) {
    bare_partition second;
    first->processor = wr_statsd_processor();
    bare_feed(first, START_MS, "depth:+1|g\nms:5|ms\nwho:z|s");
    bare_open(&second, "window=5m");
    assert_ok(bare_restore(&second, bare_seal(first, false)));
    bare_seal(&second, true);
    for (const wr_window *window = second.sealed.windows; window; window = window->next)
        wr_window_visit_rows(window, read_sketch, NULL);
    bare_close(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    char *snapshot = memcpy(malloc(size), data, size);
    repair_checksum(snapshot, size);
    bare_partition bare;
    bare_open(&bare, "window=1m\nwindow=1h\nmax_series_per_key=3");
    wr_status status = bare_restore(&bare, wr_span(snapshot, size));
    if (status == WR_OK)
        carry_on(&bare);
    else
        assert_int_equal(status, WR_FAILED);
    bare_close(&bare);
    free(snapshot);
    return 0;
}
