/* Callers fill batches and seal them. A thread packs and sends the sealed ones, outside the lock. */
#include "base/clock.h"
#include "base/config.h"
#include "base/error.h"
#include "base/thread.h"
#include "codec/batches.h"
#include "kafka/sender.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LINGER_MS = 100 };

struct wr_producer {
    wr_config *config;
    wr_sender *sender;
    pthread_t thread;
    bool thread_runs;
    atomic_bool stopping;
    atomic_uint_fast64_t records_refused, points_dropped;

    /* The thread's. */
    wr_point_batch *leaving;
    wr_buffer packed;

    pthread_mutex_t lock; /* guards the batches */
    wr_batches batches;
};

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

static wr_status add_once(wr_producer *producer, const wr_point *point, wr_error *error) {
    WR_TRY(wr_sender_check_own_topic(producer->sender, error));
    WR_TRY(wr_metrics_check(point, error));
    /* The coarse clock is a few milliseconds behind, and several times cheaper. */
    int64_t time_ms = point->time_ms ? point->time_ms : wr_clock_us(CLOCK_REALTIME_COARSE) / 1000;
    pthread_mutex_lock(&producer->lock);
    bool had_sealed = producer->batches.sealed.first;
    wr_status status = wr_batches_add(&producer->batches, point, time_ms);
    bool must_wake = !had_sealed && producer->batches.sealed.first;
    pthread_mutex_unlock(&producer->lock);
    if (must_wake) wr_sender_wake(producer->sender);

    if (status == WR_RETRY) return wr_fail(error, status, "the queue to Kafka is full");
    if (status != WR_OK) return wr_fail_no_memory(error);
    wr_sender_count_point(producer->sender, point->key.size ? point->key : wr_span(NULL, 0));
    return WR_OK;
}

wr_status wr_producer_try_add(wr_producer *producer, const wr_point *point, wr_error *error) {
    wr_status status = add_once(producer, point, error);
    if (status == WR_RETRY) producer->points_dropped++;
    return status;
}

wr_status wr_producer_add(wr_producer *producer, const wr_point *point, wr_error *error) {
    int64_t deadline_ms = 0;
    do {
        wr_status status = add_once(producer, point, error);
        if (status != WR_RETRY) return status;
    } while (keep_waiting(&deadline_ms, producer->config->store_timeout_ms));
    producer->points_dropped++;
    return fail_full(producer, error);
}

wr_status wr_producer_try_send(wr_producer *producer, const wr_record *record, const wr_envelope *envelope,
                               wr_error *error) {
    wr_status status = wr_sender_send(producer->sender, record, envelope, error);
    if (status == WR_RETRY) producer->records_refused++;
    return status;
}

wr_status wr_producer_send(wr_producer *producer, const wr_record *record, wr_error *error) {
    int64_t deadline_ms = 0;
    do {
        wr_status status = wr_sender_send(producer->sender, record, NULL, error);
        if (status != WR_RETRY) return status;
    } while (keep_waiting(&deadline_ms, producer->config->store_timeout_ms));
    producer->records_refused++;
    return fail_full(producer, error);
}

static void seal_all(wr_producer *producer) {
    pthread_mutex_lock(&producer->lock);
    wr_batches_seal_all(&producer->batches);
    pthread_mutex_unlock(&producer->lock);
}

/* A batch is counted by the sender before it is freed, so in this order none is missed. */
static uint64_t count_pending(wr_producer *producer) {
    uint64_t sealed = producer->batches.sealed_count;
    return sealed + wr_sender_pending(producer->sender);
}

wr_status wr_producer_flush(wr_producer *producer, int timeout_ms, wr_error *error) {
    seal_all(producer);
    wr_sender_wake(producer->sender);
    int64_t deadline_ms = 0;
    uint64_t pending;
    while ((pending = count_pending(producer)) && keep_waiting(&deadline_ms, timeout_ms)) continue;

    WR_TRY(wr_sender_report_losses(producer->sender, error));
    if (pending == 0) return WR_OK;
    return wr_fail(error, WR_TIMEOUT, "after %d ms, Kafka at %s has yet to acknowledge %" PRIu64 " record(s)",
                   timeout_ms, producer->config->brokers, pending);
}

wr_status wr_producer_check_ready(wr_producer *producer, int timeout_ms, wr_error *why) {
    return wr_sender_check_ready(producer->sender, timeout_ms, why);
}

void wr_producer_stats(wr_producer *producer, wr_producer_totals *out) {
    *out = wr_sender_totals(producer->sender);
    out->records_refused = producer->records_refused;
    out->points_dropped = producer->points_dropped;
    out->records_pending = count_pending(producer);
}

/* Returns whether all have gone. The rest stay for the next round. */
static bool send_leaving(wr_producer *producer) {
    while (producer->leaving) {
        wr_point_batch *batch = producer->leaving;
        if (!wr_metrics_writer_pack(&batch->writer, &producer->packed)) return false;
        wr_record record = {.key = wr_span(batch->key_size ? batch->key : NULL, batch->key_size),
                            .value = wr_buffer_text(&producer->packed)};
        wr_status status = wr_sender_send_points(producer->sender, &record, batch->writer.count);
        if (status == WR_RETRY || status == WR_NO_MEMORY) return false;
        producer->leaving = wr_batches_release(&producer->batches, batch);
    }
    return true;
}

/* Open batches are sealed only once the earlier ones have gone: behind a backlog, more small batches
 * would only lengthen it. */
static void *send_regularly(void *argument) {
    wr_producer *producer = argument;
    int64_t due_ms = wr_steady_ms() + LINGER_MS;
    while (!producer->stopping) {
        if (!send_leaving(producer)) {
            wr_sender_poll(producer->sender, LINGER_MS);
            continue;
        }
        int64_t now_ms = wr_steady_ms();
        if (now_ms >= due_ms) {
            seal_all(producer);
            due_ms = now_ms + LINGER_MS;
        }
        pthread_mutex_lock(&producer->lock);
        producer->leaving = wr_batches_take_sealed(&producer->batches);
        pthread_mutex_unlock(&producer->lock);
        wr_sender_poll(producer->sender, producer->leaving ? 0 : (int)(due_ms - now_ms));
    }
    return NULL;
}

static wr_status start(wr_producer *producer, const wr_config *config, wr_error *error) {
    if (wr_config_copy(&producer->config, config) != WR_OK) return wr_fail_no_memory(error);
    WR_TRY(wr_sender_create(&producer->sender, producer->config, config->spread_hot_keys, error));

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
    wr_batches_seal_all(&producer->batches);
    wr_point_batch *lists[] = {producer->leaving, wr_batches_take_sealed(&producer->batches)};
    for (size_t i = 0; i < 2; i++)
        while (lists[i]) lists[i] = wr_batches_release(&producer->batches, lists[i]);
    wr_buffer_free(&producer->packed);
    wr_sender_destroy(producer->sender);
    wr_config_destroy(producer->config);
    pthread_mutex_destroy(&producer->lock);
    free(producer);
}
