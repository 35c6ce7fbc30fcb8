#include "postgres/shard.h"

static shard shards[32];
static size_t shard_count;

static wr_status write_changes(wr_partition *out, const wr_record *record, void *) {
    const change *changes = (const change *)record->value.data;
    for (const change *each = changes; each < changes + record->value.size / sizeof *each; each++) {
        const wr_known_table *table = &out->context->outputs->tables[each->table];
        if (each->is_delete)
            wr_delete(out, each->table, each->values, table->key_count);
        else
            wr_upsert(out, each->table, each->values, table->column_count);
    }
    wr_tie(out);
    return WR_OK;
}

wr_status try_open_shard(shard **out, wr_processor processor, int32_t partition) {
    assert_true(shard_count < COUNT_OF(shards));
    shard *made = *out = &shards[shard_count++];
    if (!processor.record) processor.record = write_changes;
    *made = (shard){.writer = writer_for(config_with(NULL), partition), .processor = processor};
    assert_ok(wr_outputs_check(&processor, NULL));
    assert_ok(wr_outputs_init(&made->outputs, &processor));
    made->context = (wr_context){.config = made->writer->config,
                                 .processor = &made->processor,
                                 .outputs = &made->outputs,
                                 .now_ms = NOON};
    wr_partition_init(&made->partition, &made->context, &made->writer->claim.assignment, 2);
    made->partition.position.next_offset = 0;
    wr_store *store = made->writer->store;
    return store->ops->prepare_outputs(store, &made->outputs, &made->writer->error);
}

shard *open_shard(wr_processor processor, int32_t partition) {
    shard *made;
    if (try_open_shard(&made, processor, partition) != WR_OK) fail_msg("%s", made->writer->error.message);
    return made;
}

int close_shards(void **state) {
    for (shard *each = shards; shard_count > 0; each++, shard_count--) {
        wr_sealed_free(&each->sealed);
        wr_partition_free(&each->partition);
        assert_int_equal(each->context.open_bytes, 0);
        wr_arena_free(&each->context.arena);
        wr_outputs_free(&each->outputs);
    }
    clean_up(state);
    execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    return 0;
}

wr_status try_apply(shard *to, int64_t time_ms, wr_text value) {
    wr_record record = {wr_str("k"), value, to->partition.position.next_offset, time_ms};
    return wr_partition_apply(&to->partition, &record);
}

void apply(shard *to, int64_t time_ms, const change *changes, size_t count) {
    assert_ok(try_apply(to, time_ms, wr_span(changes, count * sizeof *changes)));
}

const wr_batch *seal(shard *of) {
    wr_sealed_free(&of->sealed);
    assert_ok(wr_partition_seal(&of->partition, true, &of->sealed));
    assert_ok(wr_sealed_order(&of->sealed, &of->stored_series));
    of->sealed.batch.sequence = of->writer->sequence + 1;
    return &of->sealed.batch;
}

void flush(shard *of) {
    commit(of->writer, seal(of));
}
