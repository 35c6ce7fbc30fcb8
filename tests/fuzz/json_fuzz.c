/* Where events start and end, and what their fields become. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    wr_config *config =
        config_of("json.time=t\njson.key=k\njson.tag=a.b\njson.sum=n\njson.histogram=h\njson.distinct=d");
    wr_processor processor;
    assert_ok(wr_json_processor_create(&processor, config, NULL));
    check_record(processor, wr_span(data, size));
    wr_json_processor_destroy(&processor);
    wr_config_destroy(config);
    return 0;
}
