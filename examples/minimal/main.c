/* A whole custom processor: counts and times requests by route. Usage: windrow-minimal SETTINGS_FILE */
#include "request.pb-c.h"

#include <signal.h>
#include <stdio.h>
#include <windrow/windrow.h>

static wr_engine *engine;

static wr_status count_request(wr_partition *out, const wr_record *record, void *state) {
    (void)state;
    const Request *request;
    wr_status status = wr_unpack(out, record, &request__descriptor, &request); /* nothing to free */
    if (status != WR_OK) return status;                                        /* a dead letter */

    wr_tag tags[] = {{wr_str("route"), wr_bytes(request->route)}};
    if (request->time_ms) wr_set_time(out, request->time_ms, WR_MILLISECONDS);
    wr_count(out, wr_str("requests"), tags, 1, 1);
    return wr_observe(out, wr_str("duration_ms"), tags, 1, request->duration_ms);
}

static void print(void *user, wr_log_level level, const char *message) {
    if (level <= WR_LOG_INFO) fprintf(user, "%s\n", message);
}

static void stop(int signal_number) {
    (void)signal_number;
    wr_engine_stop(engine, 20000); /* stores what is open, within 20 s */
}

int main(int argc, char **argv) {
    const wr_processor processor = {.version = WR_PROCESSOR_VERSION, .record = count_request};
    wr_error error = {"usage: windrow-minimal SETTINGS_FILE"};
    wr_config *config = NULL;
    wr_status status = argc == 2 ? wr_config_create(&config) : WR_MISUSE;
    if (status == WR_OK) wr_config_set_log(config, print, stderr);
    if (status == WR_OK) status = wr_config_load(config, argv[1], &error);
    if (status == WR_OK) status = wr_engine_create(&engine, config, &error);
    if (status == WR_OK) status = wr_pipeline_create(NULL, engine, config, &processor, &error);
    if (status == WR_OK) status = wr_engine_start(engine, &error);
    wr_config_destroy(config);
    if (status == WR_OK) {
        sigaction(SIGINT, &(struct sigaction){.sa_handler = stop}, NULL);
        sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop}, NULL);
        status = wr_engine_wait(engine, -1, &error);
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
    }
    if (status != WR_OK) fprintf(stderr, "%s\n", error.message);
    wr_engine_destroy(engine);
    return status != WR_OK;
}
