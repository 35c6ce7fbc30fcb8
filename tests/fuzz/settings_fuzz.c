/* A settings file. Whatever it sets must be fit for a driver, or be refused as misuse. */
#include "fuzz/fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("settings", 0);
    assert_int_equal(write(file, data, size), size);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", file);
    wr_config *config = config_of("");
    wr_error error;
    wr_status status = wr_config_load(config, path, &error);
    assert_true(status == WR_OK || status == WR_MISUSE);
    close(file);

    wr_processor processor = wr_statsd_processor();
    status = wr_driver_create(&driver, config, &processor, 1, START_MS, &error);
    if (status == WR_OK) {
        assert_ok(wr_driver_assign(driver, 0));
        feed(START_MS, "m:1|c");
        assert_ok(wr_driver_spill(driver));
        assert_true(stats().rows > 0);
    } else {
        assert_int_equal(status, WR_MISUSE);
    }
    stop_driver(NULL);
    wr_config_destroy(config);
    return 0;
}
