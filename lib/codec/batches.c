#include "codec/batches.h"

#include "aggregate/text.h"

#include <stdlib.h>

enum {
    FULL_BATCH_BYTES = 64 * 1024,
    BATCH_OVERHEAD_BYTES = 384, /* the struct, and the least that its rows allocate */
    MAX_OPEN_BYTES = 16 * 1024 * 1024,
    MAX_BYTES = 32 * 1024 * 1024,
};

static size_t bytes_of(const wr_point_batch *batch) {
    return BATCH_OVERHEAD_BYTES + batch->key_size + batch->writer.rows.size;
}

static void append(wr_batch_list *list, wr_point_batch *first, wr_point_batch *last) {
    *(list->first ? &list->last->next : &list->first) = first;
    list->last = last;
}

static wr_point_batch *create_batch(const wr_point *point, int64_t time_ms) {
    wr_point_batch *batch = malloc(sizeof *batch + point->key.size);
    if (!batch) return NULL;
    *batch = (wr_point_batch){.key_size = point->key.size};
    if (point->key.size) memcpy(batch->key, point->key.data, point->key.size);
    if (wr_metrics_writer_add(&batch->writer, point, time_ms)) return batch;
    free(batch);
    return NULL;
}

/* The open batch keeps its place in the lists, and the two trade their points. */
static void seal_in_place_of(wr_batches *batches, wr_point_batch *full, wr_point_batch *fresh) {
    wr_metrics_writer points = full->writer;
    full->writer = fresh->writer;
    fresh->writer = points;
    batches->open_bytes -= bytes_of(fresh);
    batches->sealed_bytes += bytes_of(fresh);
    batches->sealed_count++;
    append(&batches->sealed, fresh, fresh);
}

static bool has_key(const wr_point_batch *batch, wr_text key) {
    return batch->key_size == key.size && (key.size == 0 || memcmp(batch->key, key.data, key.size) == 0);
}

wr_status wr_batches_add(wr_batches *batches, const wr_point *point, int64_t time_ms) {
    if (batches->open_bytes > MAX_OPEN_BYTES) wr_batches_seal_all(batches);
    if (batches->open_bytes + batches->sealed_bytes > MAX_BYTES) return WR_RETRY;

    wr_point_batch **link = &batches->buckets[wr_text_hash(point->key, 0) % WR_BATCH_BUCKETS];
    while (*link && !has_key(*link, point->key)) link = &(*link)->next_in_bucket;
    wr_point_batch *open = *link;
    if (open && open->writer.rows.size < FULL_BATCH_BYTES) {
        size_t before = open->writer.rows.size;
        if (!wr_metrics_writer_add(&open->writer, point, time_ms)) return WR_NO_MEMORY;
        batches->open_bytes += open->writer.rows.size - before;
        return WR_OK;
    }

    wr_point_batch *fresh = create_batch(point, time_ms);
    if (!fresh) return WR_NO_MEMORY;
    batches->open_bytes += bytes_of(fresh);
    if (open) {
        seal_in_place_of(batches, open, fresh);
    } else {
        *link = fresh;
        append(&batches->open, fresh, fresh);
        batches->open_count++;
    }
    return WR_OK;
}

void wr_batches_seal_all(wr_batches *batches) {
    if (!batches->open.first) return;
    append(&batches->sealed, batches->open.first, batches->open.last);
    batches->sealed_count += batches->open_count;
    batches->sealed_bytes += batches->open_bytes;
    batches->open = (wr_batch_list){0};
    batches->open_count = batches->open_bytes = 0;
    memset(batches->buckets, 0, sizeof batches->buckets);
}

wr_point_batch *wr_batches_take_sealed(wr_batches *batches) {
    wr_point_batch *first = batches->sealed.first;
    batches->sealed = (wr_batch_list){0};
    return first;
}

wr_point_batch *wr_batches_release(wr_batches *batches, wr_point_batch *batch) {
    wr_point_batch *rest = batch->next;
    batches->sealed_bytes -= bytes_of(batch);
    batches->sealed_count--;
    wr_metrics_writer_free(&batch->writer);
    free(batch);
    return rest;
}
