#include "common/report.h"

#include "common/program.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

report report_begin(wr_pipeline *pipeline) {
    double now = steady_seconds();
    return (report){.pipeline = pipeline, .began_s = now, .waited_until_s = now};
}

void report_progress(report *run) {
    if (!isatty(STDERR_FILENO)) return;
    wr_stats stats;
    wr_pipeline_stats(run->pipeline, &stats);
    double now = steady_seconds();
    if (stats.records == 0) {
        run->waited_until_s = now;
        run->done_before = stats.bounded_done;
    }
    if (stats.bounded_total == 0) return;

    uint64_t done = MIN(stats.bounded_done, stats.bounded_total);
    char forecast[96] = "";
    if (done > run->done_before && now > run->waited_until_s) {
        double rate = (double)(done - run->done_before) / (now - run->waited_until_s);
        uint64_t left_s = (uint64_t)((double)(stats.bounded_total - done) / rate + 0.5);
        snprintf(forecast, sizeof forecast, ", %.0f a second, %" PRIu64 ":%02" PRIu64 " left", rate,
                 left_s / 60, left_s % 60);
    }
    fprintf(stderr, "\r\033[K%5.1f%%  %" PRIu64 " of %" PRIu64 " records%s",
            100.0 * (double)done / (double)stats.bounded_total, done, stats.bounded_total, forecast);
}

void report_end(const report *run, bool succeeded) {
    wr_stats stats;
    wr_pipeline_stats(run->pipeline, &stats);
    if (!succeeded && stats.records == 0) return;

    char totals[1024];
    int size = 0;
#define APPEND(name, help)                                                                                   \
    size += snprintf(totals + size, sizeof totals - size, " " #name "=%" PRIu64, stats.name);
    WR_STATS_TOTALS(APPEND)
    APPEND(longest_seal_us, "")
#undef APPEND
    say("seconds=%.1f%.*s", steady_seconds() - run->began_s, size, totals);
    if (succeeded && stats.rejects > 0) say("the reason for each reject is in windrow.dead_letters");
    if (stats.overflow_updates > 0)
        say("the latest key to pass max_series_per_key was '%s'", stats.overflow_key);
}
