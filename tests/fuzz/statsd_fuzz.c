#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_record(wr_statsd_processor(), wr_span(data, size));
    check_record(wr_dogstatsd_processor(), wr_span(data, size));
    return 0;
}
