/* A real partition whose batches go to the real store, with no Kafka and no thread between them. */
#ifndef TESTS_POSTGRES_SHARD_H
#define TESTS_POSTGRES_SHARD_H

#include "partition/order.h"
#include "postgres/fixture.h"

typedef struct shard {
    writer *writer;
    wr_processor processor;
    wr_outputs outputs;
    wr_context context;
    wr_partition partition;
    wr_sealed sealed;
    wr_stored_series stored_series;
} shard;

/* Of one record. */
typedef struct change {
    size_t table;
    bool is_delete;
    wr_datum values[8];
} change;

#define TEXT(string) wr_string(wr_str(string))
#define TABLE(table_name, list) {.name = (table_name), .columns = (list), .column_count = COUNT_OF(list)}
#define WITH_TABLES(list) .tables = (list), .table_count = COUNT_OF(list)
#define SHARD_TEST(test) cmocka_unit_test_teardown(test, close_shards)

/* Without a `record` callback of the processor's own, a record is some changes, which are tied. */
wr_status try_open_shard(shard **out, wr_processor processor, int32_t partition);
shard *open_shard(wr_processor processor, int32_t partition);
int close_shards(void **state);

wr_status try_apply(shard *to, int64_t time_ms, wr_text value);
void apply(shard *to, int64_t time_ms, const change *changes, size_t count);
#define upsert(to, time_ms, ...) apply(to, time_ms, &(change){.values = {__VA_ARGS__}}, 1)
#define erase(to, time_ms, ...) apply(to, time_ms, &(change){.is_delete = true, .values = {__VA_ARGS__}}, 1)

/* Spills into `sealed`, and returns the batch that is to be committed next. */
const wr_batch *seal(shard *of);
void flush(shard *of);

#endif
