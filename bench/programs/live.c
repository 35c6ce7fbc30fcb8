/* Runs the DogStatsD processor on live traffic until standard input ends. For each flush that stores a
 * window, it reports how long after the window's end and grace the commit was known. */
#include "base/config.h"
#include "support.h"

static const wr_config *settings;

static void report_delay(const wr_flush *flush, void *) {
    if (flush->windows == 0) return;
    int64_t size_ms = settings->windows.ms[0];
    int64_t newest_end_ms = flush->watermark_ms - flush->watermark_ms % size_ms;
    int64_t oldest_end_ms = newest_end_ms - (int64_t)(flush->windows - 1) * size_ms;
    report("flush", "delay ms", (double)(wall_ms() - oldest_end_ms - settings->grace_ms));
}

static void print_log(void *, wr_log_level level, const char *message) {
    if (level <= WR_LOG_INFO) fprintf(stderr, "%s\n", message);
}

int main(int argc, char **argv) {
    wr_config *config = config_from(argc - 1, argv + 1);
    wr_config_set_log(config, print_log, NULL);
    settings = config;
    wr_processor processor = wr_dogstatsd_processor();
    processor.flushed = report_delay;

    wr_engine *engine;
    wr_pipeline *pipeline;
    must(wr_engine_create(&engine, config, &failure));
    must(wr_pipeline_create(&pipeline, engine, config, &processor, &failure));
    must(wr_engine_start(engine, &failure));
    while (getchar() != EOF) continue;

    wr_stats stats;
    wr_pipeline_stats(pipeline, &stats);
    wr_engine_stop(engine, (int)config->stop_timeout_ms);
    must(wr_engine_wait(engine, -1, &failure));
    report("engine", "longest seal ms", (double)stats.longest_seal_us / 1000);
    wr_engine_destroy(engine);
    wr_config_destroy(config);
    return 0;
}
