/* Copies each record to another topic through the outbox, with tokens from a hook.
 *   faults_oauth SETTINGS_FILE TOKEN_FILE TOPIC */
#include <stdio.h>
#include <time.h>
#include <windrow/windrow.h>

static const char *copies_topic;

static wr_status copy_record(wr_partition *out, const wr_record *record, void *) {
    return wr_emit(out, &(wr_message){.topic = copies_topic, .value = record->value});
}

static wr_status fetch_token(void *path, wr_oauth_token *token, wr_error *error) {
    FILE *file = fopen(path, "r");
    bool has_token = file && fscanf(file, "%16000s", token->value) == 1;
    if (file) fclose(file);
    token->expires_ms = ((int64_t)time(NULL) + 2) * 1000;
    if (!has_token) *error = (wr_error){"the provider is away"};
    return has_token ? WR_OK : WR_RETRY;
}

static void print(void *user, wr_log_level level, const char *message) {
    if (level <= WR_LOG_INFO) fprintf(user, "%s\n", message);
}

int main(int argc, char **argv) {
    wr_config *config;
    if (argc != 4 || wr_config_create(&config) != WR_OK) return 2;
    copies_topic = argv[3];
    wr_config_set_log(config, print, stderr);
    wr_config_set_oauth(config, fetch_token, argv[2]);
    const wr_processor processor = {.version = WR_PROCESSOR_VERSION, .record = copy_record, .emits = true};
    wr_engine *engine = NULL;
    wr_error error;
    wr_status status = wr_config_load(config, argv[1], &error);
    if (status == WR_OK) status = wr_engine_create(&engine, config, &error);
    if (status == WR_OK) status = wr_pipeline_create(NULL, engine, config, &processor, &error);
    if (status == WR_OK) status = wr_engine_start(engine, &error);
    if (status == WR_OK) status = wr_engine_wait(engine, -1, &error);
    if (status != WR_OK) fprintf(stderr, "%s\n", error.message);
    wr_engine_destroy(engine);
    wr_config_destroy(config);
    return status != WR_OK;
}
