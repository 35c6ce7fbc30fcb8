#include "support/rig.h"

#include <stdio.h>

wr_driver *driver;

int stop_driver(void **) {
    wr_driver_destroy(driver);
    driver = NULL;
    return 0;
}

void start(wr_processor processor, const char *settings) {
    char all_settings[1024];
    snprintf(all_settings, sizeof all_settings, "max_initial_rejects=0\n%s", settings);
    wr_config *config = config_of(all_settings);
    wr_error error;
    stop_driver(NULL);
    if (wr_driver_create(&driver, config, &processor, 2, START_MS + 1000, &error) != WR_OK)
        fail_msg("%s", error.message);
    wr_config_destroy(config);
    assert_ok(wr_driver_assign(driver, 0));
}

void start_with(record_fn *record, const char *settings) {
    start((wr_processor){.version = WR_PROCESSOR_VERSION, .record = record}, settings);
}

wr_status try_feed(int64_t time_ms, wr_text value) {
    return wr_driver_feed(driver, 0, &(wr_record){wr_str("app"), value, 0, time_ms});
}

void feed(int64_t time_ms, const char *format, ...) {
    char value[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    assert_ok(try_feed(time_ms, wr_str(value)));
}

void advance(int64_t by_ms) {
    assert_ok(wr_driver_advance(driver, by_ms));
}

void restart(void) {
    assert_ok(wr_driver_revoke(driver, 0));
    assert_ok(wr_driver_assign(driver, 0));
}

wr_stats stats(void) {
    wr_stats now;
    wr_driver_stats(driver, &now);
    return now;
}

const outcome *stored(void) {
    return outcome_of(driver);
}

const outcome *spilt(void) {
    assert_ok(wr_driver_spill(driver));
    return stored();
}

void add_to_totals(void *sums, const wr_row *row) {
    totals *all = sums;
    *all = (totals){all->rows + 1, all->count + row->count, all->sum + row->sum, *row};
}

typedef struct of_size {
    int64_t window_size_ms;
    totals sums;
} of_size;

static void add_if_of_size(void *user, const wr_row *row) {
    of_size *wanted = user;
    if (row->window_size_ms == wanted->window_size_ms) add_to_totals(&wanted->sums, row);
}

totals totals_of(int64_t window_size_ms) {
    of_size wanted = {.window_size_ms = window_size_ms};
    wr_driver_rows(driver, add_if_of_size, &wanted);
    return wanted.sums;
}

wr_row only_row(void) {
    totals all = {0};
    assert_ok(wr_driver_spill(driver));
    wr_driver_rows(driver, add_to_totals, &all);
    assert_int_equal(all.rows, 1);
    return all.last_row;
}
