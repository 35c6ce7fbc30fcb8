/* windrow-sidekiq: turns the jobs of a Kafka topic into Sidekiq's, in Redis. */
#include "common/run.h"
#include "sidekiq/bridge.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static const char *from_oldest;

static const program_option options[] = {
    PROGRAM_PIPELINE_OPTIONS,
    {"redis", "URL", "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] (default: $REDIS_URL)",
     .setting = "sidekiq.redis", .required = true},
    {"password-file", "FILE", "holds Redis's password (default: the URL's, or $REDIS_PASSWORD)",
     .setting = "sidekiq.password_file"},
    {"max-memory", "SIZE", "pause while Redis uses this much (default: 80% of its maxmemory, or 1GiB)",
     .setting = "sidekiq.max_memory"},
    {"max-queue-length", "N", "pause at a job whose queue is this long",
     .setting = "sidekiq.max_queue_length"},
    {"from-oldest", NULL, "go on although Kafka has deleted jobs that were still needed",
     .value = &from_oldest},
    {"until-end", NULL, "exit once all that the topics hold now is pushed", .setting = "until_end"},
    MONITOR_OPTION,
    {0},
};

static const program about = {
    .usage = "--brokers HOSTS --topic TOPIC --postgres CONNINFO --pipeline NAME --redis URL [OPTION]...",
    .summary = "Pushes each job of a Kafka topic to Sidekiq once, and only while Redis has room.\n"
               "Postgres keeps what it takes to fill an emptied Redis again.",
    .options = options,
};

static void set_defaults(wr_config *config) {
    static const char *const defaults[][2] = {
        {"checkpoint_interval", "10ms"}, /* the delay of a job */
        {"maintenance_interval", "2s"},  /* between notes */
        {"window", "1s"}, /* an idle partition tests its claim this often, and so sees a loss */
        {"max_initial_rejects", "0"},
        {"store_timeout", "5s"},
        {"writers", "1"},
        {"memory", "64MiB"},
    };
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++)
        check(wr_config_set(config, defaults[i][0], defaults[i][1], NULL), NULL);
    const char *url = getenv("REDIS_URL");
    if (url && *url) check(wr_config_set(config, "sidekiq.redis", url, NULL), NULL);
}

static void connect_servers(bridge *self, const wr_config *config) {
    wr_error error;
    check(wr_config_check_postgres(config, &error), &error);
    check(redis_set_address(&self->redis, wr_config_get(config, "sidekiq.redis", 0), &error), &error);
    const char *password = wr_config_get(config, "sidekiq.password", 0);
    if (!password && !self->redis.password) password = getenv("REDIS_PASSWORD");
    if (password && *password) {
        free(self->redis.password);
        self->redis.password = need_memory(strdup(password));
    }
    self->redis.timeout_ms = (int)wr_config_get_number(config, "store_timeout");
    signal(SIGPIPE, SIG_IGN); /* hiredis writes to sockets that Redis may have closed */
    check(redis_call(&self->redis, &error, "INFO", "memory", NULL), &error);
    if (strstr(self->redis.reply->str, "maxmemory_policy:allkeys"))
        say("warning: Redis may evict jobs and checkpoints; set its maxmemory-policy to noeviction");
    check(notebook_prepare(&self->notebook, &error), &error);
    check(notebook_read_ids(&self->notebook, &self->ids, &error), &error);
}

/* The library's own advice, `windrow-admin resume`, is for checkpoints in Postgres. */
static void advise_once_stopped(void *pipeline) {
    static bool has_advised;
    wr_stats stats;
    wr_pipeline_stats(pipeline, &stats);
    if (has_advised || !stats.stopped_partitions) return;
    has_advised = true;
    say("windrow-admin does not apply to the bridge: run it with --from-oldest to go on without deleted "
        "jobs, or with a new --pipeline for a topic that was made again");
}

int main(int argc, char **argv) {
    wr_config *config = create_config();
    set_defaults(config);
    if (parse_options(config, &about, argc, argv) < argc)
        die(EXIT_USAGE, "an argument belongs to no option; put a value that has spaces in quotes");
    require_settings(config, &about);

    bridge self = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .notebook = {.database = {.config = config}, .pipeline = wr_config_get(config, "pipeline", 0)},
        .max_memory = wr_config_get_number(config, "sidekiq.max_memory"),
        .max_queue_length = wr_config_get_number(config, "sidekiq.max_queue_length"),
        .from_oldest = from_oldest != NULL,
    };
    connect_servers(&self, config);
    wr_store_driver driver = bridge_driver(&self);
    wr_processor processor = job_processor();
    wr_engine *engine;
    wr_pipeline *pipeline;
    wr_error error, note_error;
    check(wr_config_set_store(config, &driver, &error), &error);
    check(wr_engine_create(&engine, config, &error), &error);
    check(wr_pipeline_create(&pipeline, engine, config, &processor, &error), &error);

    wr_status status = run_engine(engine, config, advise_once_stopped, pipeline, &error);
    if (bridge_take_notes(&self, &note_error) != WR_OK)
        say("warning: no last note was taken: %s", note_error.message);
    wr_stats stats;
    wr_pipeline_stats(pipeline, &stats);
    if (stats.rejects)
        say("%" PRIu64 " records were no valid jobs; see windrow_sidekiq.dead_letters", stats.rejects);
    end_engine(engine, status, &error);
    bridge_free(&self);
    wr_config_destroy(config);
    return EXIT_SUCCESS;
}
