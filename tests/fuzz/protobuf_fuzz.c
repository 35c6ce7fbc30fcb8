/* Schema Registry framing, and the metrics message. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_record(wr_protobuf_processor(), wr_span(data, size));
    return 0;
}
