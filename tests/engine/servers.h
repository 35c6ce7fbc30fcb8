/* Engines on the Postgres and Kafka of tests/servers. Each test has a topic of its own. */
#ifndef TESTS_ENGINE_SERVERS_H
#define TESTS_ENGINE_SERVERS_H

#include "support/rig.h"

enum { PARTITIONS = 4, PATIENCE_MS = 30000 };

/* Runs the tests in a new database. */
int run_on_servers(const struct CMUnitTest *tests, size_t count);

/* Each test's first step. Skips it if there is no broker. */
void make_topic(void);

/* Names the servers, the topic, and a pipeline that no other test has. Logs for `was_logged`. */
wr_config *server_config(const char *pipeline, const char *settings);

/* An engine that has no pipeline and has not been started. */
wr_engine *create_engine(const char *settings);
wr_pipeline *add_pipeline(wr_engine *engine, const char *name, wr_processor processor, const char *settings);

/* Starts an engine of one pipeline. */
wr_engine *start_engine(wr_pipeline **out, const char *pipeline, wr_processor processor,
                        const char *settings);

/* Expects the run to end well, and destroys the engine. */
void finish(wr_engine *engine);

/* Sends the value `count` times over `keys` keys. A time of 0 is now. */
void produce(int count, int keys, int64_t time_ms, const char *value);

/* The single number that a query gives, where $1 is the pipeline; 0 for NULL. */
int64_t query_number(const char *sql, const char *pipeline);
int64_t stored_sum(const char *pipeline);

/* On the tests' own connection, where a transaction may stay open. */
void run_sql(const char *sql);

wr_stats stats_of(wr_pipeline *pipeline);

bool was_logged(const char *part);

/* Sleeps a moment; fails the test once it has waited too long. */
void be_patient(int *waited_ms, const char *awaited);
#define AWAIT(condition)                                                                                     \
    for (int waited_ms = 0; !(condition);) be_patient(&waited_ms, #condition)

#endif
