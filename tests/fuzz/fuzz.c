#include "fuzz/fuzz.h"

#include "aggregate/text.h"

#include <math.h>

static void check_row(void *, const wr_row *row) {
    assert_true(row->name.size > 0 && wr_text_is_storable(row->name) && wr_text_is_storable(row->key));
    for (size_t i = 0; i < row->tag_count; i++)
        assert_true(wr_text_is_storable(row->tags[i].name) && wr_text_is_storable(row->tags[i].value));
    assert_true(isfinite(row->sum) && row->min <= row->last && row->last <= row->max);
}

static void check_letter(void *, int32_t partition, const wr_dead_letter *letter) {
    (void)partition;
    assert_true(letter->reason.size > 0 && wr_text_is_storable(letter->reason));
}

void check_record(wr_processor processor, wr_text value) {
    wr_record record = {wr_span("app", value.size % 2 ? 3 : 0), value, 0, START_MS};
    start(processor, "");
    assert_ok(wr_driver_feed(driver, 0, &record));
    wr_stats once = stats();
    restart();
    assert_ok(wr_driver_feed(driver, 0, &record));
    assert_ok(wr_driver_spill(driver));
    wr_stats twice = stats();
    assert_true(twice.updates == 2 * once.updates && twice.rejects == 2 * once.rejects);
    wr_driver_rows(driver, check_row, NULL);
    wr_driver_dead_letters(driver, check_letter, NULL);
    stop_driver(NULL);
}
