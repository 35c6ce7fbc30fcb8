#include "targeting/tally.h"

#include "common/program.h"

#include <inttypes.h>
#include <sys/param.h>

void tally_open(tally *out, const char *name, const wr_config *config) {
    *out = (tally){.name = name};
    wr_error error;
    check(wr_producer_create(&out->producer, config, &error), &error);
}

void tally_add(tally *events, wr_text page, wr_text content, int64_t now_ms) {
    wr_tag tag = {wr_str("content"), content};
    wr_point point = {page, WR_COUNTER, wr_str(events->name), &tag, 1, {.integer = 1}, now_ms};
    atomic_fetch_add_explicit(&events->counted, 1, memory_order_relaxed);
    if (wr_producer_try_add(events->producer, &point, NULL) != WR_OK) events->refused++;
}

tally_totals tally_read(tally *events) {
    wr_producer_totals totals;
    wr_producer_stats(events->producer, &totals);
    uint64_t lost = events->refused + totals.points_failed;
    return (tally_totals){events->counted, totals.points_sent, lost};
}

bool tally_report_losses(tally *events) {
    uint64_t lost = tally_read(events).lost;
    if (lost > events->reported)
        say("warning: Kafka could not take %" PRIu64 " %s, %" PRIu64 " since the start",
            lost - events->reported, events->name, lost);
    events->reported = lost;
    wr_producer_totals totals;
    wr_producer_stats(events->producer, &totals);
    return !totals.is_broken;
}

bool tally_close(tally *events, double deadline) {
    uint64_t lost_before = tally_read(events).lost;
    wr_error error;
    if (wr_producer_flush(events->producer, (int)MAX(0, (deadline - steady_seconds()) * 1000), &error) !=
        WR_OK)
        say("warning: %s", error.message);
    tally_totals totals = tally_read(events);
    wr_producer_destroy(events->producer);
    say("%s: %" PRIu64 " counted, %" PRIu64 " sent to Kafka, %" PRIu64 " lost", events->name, totals.counted,
        totals.sent, totals.counted - totals.sent);
    return totals.counted - totals.sent == lost_before;
}
