/* wr_producer_add on one thread, up to the broker's last acknowledgement. */
#include "support.h"

enum { ROUTES = 250, FLUSH_TIMEOUT_MS = 60000 };

int main(int argc, char **argv) {
    if (argc < 3) errx(2, "usage: POINTS KEYS [SETTING=VALUE]...");
    int64_t points = whole_number(argv[1]);
    uint32_t key_count = (uint32_t)whole_number(argv[2]);
    wr_config *config = config_from(argc - 3, argv + 3);
    wr_text *keys = allocate(key_count, sizeof *keys), routes[ROUTES];
    for (uint32_t i = 0; i < key_count; i++) keys[i] = format_text("app%u", i);
    for (int i = 0; i < ROUTES; i++) routes[i] = format_text("/api/items/%d", i);
    wr_tag tags[] = {{wr_str("route"), routes[0]}, {wr_str("status"), wr_str("200")}};
    wr_point point = {.key = keys[0], .name = wr_str("http.requests"), .tags = tags, .tag_count = 2};
    point.value.integer = 1;

    wr_producer *producer;
    must(wr_producer_create(&producer, config, &failure));
    /* The first point waits for the producer's id, which is no part of the rate. */
    must(wr_producer_add(producer, &point, &failure));
    must(wr_producer_flush(producer, FLUSH_TIMEOUT_MS, &failure));

    uint64_t random = 1;
    double start = monotonic_seconds();
    for (int64_t i = 1; i < points; i++) {
        point.key = keys[random_below(&random, key_count)];
        tags[0].value = routes[random_below(&random, ROUTES)];
        must(wr_producer_add(producer, &point, &failure));
    }
    must(wr_producer_flush(producer, FLUSH_TIMEOUT_MS, &failure));
    report(format_text("wr_producer_add, %u keys", key_count).data, "M points/s",
           (double)(points - 1) / (monotonic_seconds() - start) / 1e6);
    wr_producer_destroy(producer);
    wr_config_destroy(config);
    free(keys);
    return 0;
}
