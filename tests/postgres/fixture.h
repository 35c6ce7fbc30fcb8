/* A database of the suite's own on the server that WINDROW_POSTGRES names, and batches built by hand. */
#ifndef TESTS_POSTGRES_FIXTURE_H
#define TESTS_POSTGRES_FIXTURE_H

#include "base/clock.h"
#include "postgres/store.h"
#include "support/test.h"

#include <libpq-fe.h>

#define SECOND 1000LL
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NOON 1700049600000LL /* 2023-11-15 12:00 UTC */

/* For cmocka_run_group_tests. */
int create_database(void **state);
int drop_database(void **state);

/* Each test starts without a schema, and all that it got from this file is freed after it. */
int clean_up(void **state);
#define STORE_TEST(test) cmocka_unit_test_teardown(test, clean_up)

const char *format(const char *pattern, ...) WR_PRINTF(1, 2);
const char *conninfo(void);

/* The rows as text: columns parted by |, rows by newlines. A failure gives "ERROR: " and the message. */
const char *ask_on(PGconn *link, const char *sql);
const char *ask(const char *sql);
PGconn *another_connection(void);
#define assert_sql(sql, expected) assert_string_equal(ask(sql), expected)
#define execute(sql) assert_sql(sql, "")

/* Pipeline "p" on topic "t", then names and values up to a NULL. Its log goes to `logged`. */
wr_config *config_with(const char *name, ...);
const char *logged(void);

wr_store *store_on(const wr_config *config, int cancel_fd);

/* A claimed partition, on a store of its own. */
typedef struct writer {
    const wr_config *config;
    wr_store *store;
    wr_claim claim;
    wr_checkpoint found;
    int64_t sequence;
    bool voided;
    wr_error error;
} writer;

/* Prepares the pipeline and claims one of two partitions. */
writer *writer_for(const wr_config *config, int32_t partition);

/* A series with key "k" and no update yet. Its tags are names and values up to a NULL. */
wr_entry *series(wr_kind kind, const char *name, ...);
wr_entry *with_value(wr_entry *entry, double value, int64_t time_ns, int64_t offset);
wr_entry *counter(const char *name, double value);

/* One window of the pipeline's smallest size, with every series marked as new. */
wr_batch *batch_of(const writer *to, int64_t start_ms, wr_entry *const *entries, size_t count);

/* `count` counters, named from s0 on, that each hold 1. */
wr_batch *batch_of_many(const writer *to, int64_t start_ms, size_t count);

wr_status try_commit(writer *to, const wr_batch *batch);
void commit(writer *to, const wr_batch *batch);
void commit_one(writer *to, int64_t start_ms, wr_entry *entry);

#endif
