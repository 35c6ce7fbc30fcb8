/* One open batch for each key, and a thread that sends them all ten times a second. */
#include "base/clock.h"
#include "base/config.h"
#include "base/error.h"
#include "base/thread.h"
#include "codec/metrics_writer.h"
#include "kafka/sender.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    LINGER_MS = 100,
    BUCKETS = 16384,
    FULL_BATCH_BYTES = 64 * 1024,
    BATCH_OVERHEAD_BYTES = 1024, /* the struct, and the least that its usual columns allocate */
    MAX_OPEN_BYTES = 32 * 1024 * 1024,
};

typedef struct batch {
    struct batch *next_in_bucket, *next_opened;
    int32_t bucket;
    wr_metrics_writer writer;
    size_t key_size;
    char key[];
} batch;

struct wr_producer {
    wr_config *config;
    wr_sender *sender;
    pthread_t thread;
    bool thread_runs;
    atomic_bool stopping;

    pthread_mutex_t lock; /* guards the rest */
    batch *oldest, *newest;
    size_t open_bytes;
    wr_buffer packed;
    batch *buckets[BUCKETS];
};

static batch *batch_for(wr_producer *producer, wr_text key) {
    int32_t bucket = wr_sender_hash(key, BUCKETS);
    for (batch *open = producer->buckets[bucket]; open; open = open->next_in_bucket)
        if (open->key_size == key.size && (key.size == 0 || memcmp(open->key, key.data, key.size) == 0))
            return open;

    batch *fresh = malloc(sizeof *fresh + key.size);
    if (!fresh) return NULL;
    *fresh = (batch){.next_in_bucket = producer->buckets[bucket], .bucket = bucket, .key_size = key.size};
    if (key.size) memcpy(fresh->key, key.data, key.size);
    producer->buckets[bucket] = fresh;
    *(producer->oldest ? &producer->newest->next_opened : &producer->oldest) = fresh;
    producer->newest = fresh;
    producer->open_bytes += BATCH_OVERHEAD_BYTES + key.size;
    return fresh;
}

static void empty_batch(wr_producer *producer, batch *open) {
    producer->open_bytes -= open->writer.bytes;
    wr_metrics_writer_free(&open->writer);
}

static void drop_oldest(wr_producer *producer) {
    batch *oldest = producer->oldest;
    batch **link = &producer->buckets[oldest->bucket];
    while (*link != oldest) link = &(*link)->next_in_bucket;
    *link = oldest->next_in_bucket;
    producer->oldest = oldest->next_opened;
    producer->open_bytes -= BATCH_OVERHEAD_BYTES + oldest->key_size;
    empty_batch(producer, oldest);
    free(oldest);
}

/* After WR_RETRY or WR_NO_MEMORY the batch is as it was. */
static wr_status send_batch(wr_producer *producer, batch *open) {
    if (open->writer.count == 0) return WR_OK;
    if (!wr_metrics_writer_pack(&open->writer, &producer->packed)) return WR_NO_MEMORY;
    wr_record record = {.key = wr_span(open->key_size ? open->key : NULL, open->key_size),
                        .value = wr_buffer_text(&producer->packed)};
    wr_error refusal;
    wr_status status = wr_sender_send(producer->sender, &record, &refusal);
    if (status == WR_RETRY) return status;
    /* The calls that added these points have returned, so a flush must tell. */
    if (status != WR_OK) wr_sender_note_loss(producer->sender, refusal.message);
    empty_batch(producer, open);
    return WR_OK;
}

static wr_status send_down_to(wr_producer *producer, size_t open_bytes) {
    while (producer->oldest && producer->open_bytes > open_bytes) {
        WR_TRY(send_batch(producer, producer->oldest));
        drop_oldest(producer);
    }
    return WR_OK;
}

static wr_status send_all(wr_producer *producer) {
    pthread_mutex_lock(&producer->lock);
    wr_status status = send_down_to(producer, 0);
    pthread_mutex_unlock(&producer->lock);
    return status;
}

static wr_status try_to_add(wr_producer *producer, const wr_point *point, int64_t time_ms) {
    WR_TRY(send_down_to(producer, MAX_OPEN_BYTES));
    batch *open = batch_for(producer, point->key);
    if (!open) return WR_NO_MEMORY;
    if (open->writer.bytes >= FULL_BATCH_BYTES) WR_TRY(send_batch(producer, open));
    size_t before = open->writer.bytes;
    if (!wr_metrics_writer_add(&open->writer, point, time_ms)) return WR_NO_MEMORY;
    producer->open_bytes += open->writer.bytes - before;
    return WR_OK;
}

/* Pauses for a moment, or returns false once the time is up. `*deadline_ms` starts as 0, so that a
 * call which never waits reads no clock. */
static bool keep_waiting(int64_t *deadline_ms, int64_t timeout_ms) {
    int64_t now_ms = wr_steady_ms();
    if (*deadline_ms == 0) *deadline_ms = now_ms + timeout_ms;
    if (now_ms >= *deadline_ms) return false;
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return true;
}

static wr_status fail_full(const wr_producer *producer, wr_error *error) {
    return wr_fail(error, WR_TIMEOUT,
                   "the queue to Kafka at %s stayed full for %" PRId64 " ms (store_timeout)",
                   producer->config->brokers, producer->config->store_timeout_ms);
}

wr_status wr_producer_add(wr_producer *producer, const wr_point *point, wr_error *error) {
    WR_TRY(wr_metrics_check(point, error));
    /* The coarse clock is a few milliseconds behind, and several times cheaper. */
    int64_t time_ms = point->time_ms ? point->time_ms : wr_clock_us(CLOCK_REALTIME_COARSE) / 1000;
    int64_t deadline_ms = 0;
    do {
        pthread_mutex_lock(&producer->lock);
        wr_status status = try_to_add(producer, point, time_ms);
        pthread_mutex_unlock(&producer->lock);
        if (status != WR_RETRY) return status == WR_OK ? WR_OK : wr_fail_no_memory(error);
    } while (keep_waiting(&deadline_ms, producer->config->store_timeout_ms));
    return fail_full(producer, error);
}

wr_status wr_producer_send(wr_producer *producer, const wr_record *record, wr_error *error) {
    int64_t deadline_ms = 0;
    do {
        wr_status status = wr_sender_send(producer->sender, record, error);
        if (status != WR_RETRY) return status;
    } while (keep_waiting(&deadline_ms, producer->config->store_timeout_ms));
    return fail_full(producer, error);
}

wr_status wr_producer_flush(wr_producer *producer, int timeout_ms, wr_error *error) {
    int64_t deadline_ms = 0;
    wr_status status = WR_RETRY;
    bool done;
    do {
        if (status != WR_OK) status = send_all(producer);
        done = status == WR_OK && wr_sender_pending(producer->sender) == 0;
    } while (!done && keep_waiting(&deadline_ms, timeout_ms));

    WR_TRY(wr_sender_report_losses(producer->sender, error));
    if (done) return WR_OK;
    if (status == WR_NO_MEMORY) return wr_fail_no_memory(error);
    return wr_fail(error, WR_TIMEOUT, "after %d ms, Kafka at %s has yet to acknowledge %" PRIu64 " record(s)",
                   timeout_ms, producer->config->brokers, wr_sender_pending(producer->sender));
}

static void *send_regularly(void *argument) {
    wr_producer *producer = argument;
    int64_t due_ms = wr_steady_ms() + LINGER_MS;
    while (!producer->stopping) {
        int64_t now_ms = wr_steady_ms();
        if (now_ms >= due_ms) {
            (void)send_all(producer); /* what cannot go now stays for the next round */
            due_ms = now_ms + LINGER_MS;
        }
        wr_sender_poll(producer->sender, (int)(due_ms - now_ms));
    }
    return NULL;
}

static wr_status start(wr_producer *producer, const wr_config *config, wr_error *error) {
    if (wr_config_copy(&producer->config, config) != WR_OK) return wr_fail_no_memory(error);
    WR_TRY(wr_sender_create(&producer->sender, producer->config, error));

    producer->thread_runs = wr_thread_start(&producer->thread, send_regularly, producer);
    return producer->thread_runs ? WR_OK : wr_fail(error, WR_FAILED, "cannot start the producer's thread");
}

wr_status wr_producer_create(wr_producer **out, const wr_config *config, wr_error *error) {
    *out = NULL;
    wr_producer *producer = calloc(1, sizeof *producer);
    if (!producer) return wr_fail_no_memory(error);
    pthread_mutex_init(&producer->lock, NULL);
    wr_status status = start(producer, config, error);
    if (status == WR_OK)
        *out = producer;
    else
        wr_producer_destroy(producer);
    return status;
}

void wr_producer_destroy(wr_producer *producer) {
    if (!producer) return;
    if (producer->thread_runs) {
        producer->stopping = true;
        wr_sender_wake(producer->sender);
        pthread_join(producer->thread, NULL);
    }
    while (producer->oldest) drop_oldest(producer);
    wr_buffer_free(&producer->packed);
    wr_sender_destroy(producer->sender);
    wr_config_destroy(producer->config);
    pthread_mutex_destroy(&producer->lock);
    free(producer);
}
