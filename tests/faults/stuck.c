/* Runs a processor that never returns, and stops the engine once it has said so. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <windrow/windrow.h>

enum { STOP_TIMEOUT_MS = 500 };

static wr_engine *engine;

static wr_status hang(wr_partition *, const wr_record *, void *) {
    pause(); /* the library's threads block every signal */
    return WR_OK;
}

static void on_log(void *, wr_log_level level, const char *message) {
    fprintf(stderr, "%s\n", message);
    if (level == WR_LOG_ERROR && strstr(message, "stuck")) wr_engine_stop(engine, STOP_TIMEOUT_MS);
}

int main(int argc, char **argv) {
    wr_error error = {"usage: faults_stuck BROKERS CONNINFO NAME"};
    wr_config *config;
    if (argc != 4 || wr_config_create(&config) != WR_OK) return fputs(error.message, stderr), 2;
    wr_config_set_log(config, on_log, NULL);
    const char *settings[][2] = {{"brokers", argv[1]},
                                 {"postgres", argv[2]},
                                 {"pipeline", argv[3]},
                                 {"topic", argv[3]},
                                 {"stuck_after", "3s"}};
    wr_status status = WR_OK;
    for (size_t i = 0; status == WR_OK && i < sizeof settings / sizeof *settings; i++)
        status = wr_config_set(config, settings[i][0], settings[i][1], &error);

    const wr_processor processor = {.version = WR_PROCESSOR_VERSION, .record = hang};
    if (status == WR_OK) status = wr_engine_create(&engine, config, &error);
    if (status == WR_OK) status = wr_pipeline_create(NULL, engine, config, &processor, &error);
    if (status == WR_OK) status = wr_engine_start(engine, &error);
    if (status == WR_OK) status = wr_engine_wait(engine, -1, &error);
    if (status != WR_OK) fprintf(stderr, "%s\n", error.message);
    _Exit(status != WR_OK); /* destroying the engine would wait for the callback */
}
