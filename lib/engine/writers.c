/* The threads that hold the connections. A seat's connection opens when a job first needs it. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "engine/stores.h"

#include <stdlib.h>
#include <sys/eventfd.h>

/* How long a flush may wait for a lock while other pipelines may need its connection. */
enum { QUICK_LOCK_PATIENCE_MS = 100, SLOW_LOCK_PATIENCE_MS = 500 };

static wr_writer *writer_at(wr_engine *engine, const wr_seat *seat) {
    return &engine->writers[seat - engine->turns.seats];
}

static void fill_seats(wr_engine *engine) {
    for (wr_seat *seat; (seat = wr_turns_seat_next(&engine->turns, wr_steady_ms()));)
        pthread_cond_signal(&writer_at(engine, seat)->has_job);
    if (engine->turns.waiting && engine->supervisor_sleeps) {
        engine->supervisor_sleeps = false;
        eventfd_write(engine->stop.fd, 1);
    }
}

static void send_home(wr_pipeline *pipeline, wr_job *job) {
    wr_member *home = job->home;
    if (home) {
        wr_job_queue_push(&home->returned, job);
        wr_member_wake(home);
    } else {
        ((wr_chore *)job)->is_away = false;
        eventfd_write(pipeline->wake_fd, 1);
    }
}

void wr_writers_submit(wr_client *client, wr_job *job) {
    wr_engine *engine = client->pipeline->engine;
    pthread_mutex_lock(&engine->lock);
    if (job->kind == WR_JOB_PACE && !engine->writers->store->ops->pace) {
        wr_ledger_visit(&client->pipeline->ledger, wr_steady_ms(), &job->pace);
        job->status = WR_OK;
        send_home(client->pipeline, job);
    } else {
        wr_turns_add(&engine->turns, client, job);
        fill_seats(engine);
    }
    pthread_mutex_unlock(&engine->lock);
}

/* With the lock held, which it lets go meanwhile. */
static void run(wr_writer *writer, wr_seat *seat) {
    wr_engine *engine = writer->engine;
    wr_store *store = writer->store;
    wr_job *job = seat->job;
    int patience_ms = seat->came_as == WR_QUICK ? QUICK_LOCK_PATIENCE_MS : SLOW_LOCK_PATIENCE_MS;
    store->lock_patience_ms = engine->turns.is_shared && job->home ? patience_ms : 0;
    pthread_mutex_unlock(&engine->lock);
    uint64_t lost_before = store->connections_lost;
    wr_job_run(job, store);
    engine->store_connections_lost += store->connections_lost - lost_before;
    pthread_mutex_lock(&engine->lock);
}

static void finish(wr_writer *writer, wr_seat *seat) {
    wr_engine *engine = writer->engine;
    wr_client *client = seat->client;
    wr_job *job = seat->job;
    int64_t now_ms = wr_steady_ms();
    bool is_stopping = client->pipeline->stop.deadline_ms;
    /* Workers try again by themselves, but a start would fail for what was no fault of its own. */
    bool goes_again = seat->is_evicted && job->status != WR_OK && !job->home && !is_stopping;
    job->elapsed_ms = now_ms - seat->since_ms;
    eventfd_read(writer->cancel_fd, &(eventfd_t){0});
    wr_turns_leave(seat, now_ms);
    if (goes_again)
        wr_turns_add(&engine->turns, client, job);
    else
        send_home(client->pipeline, job);
    if (is_stopping) pthread_cond_broadcast(&engine->members_changed);
    fill_seats(engine);
}

static void *write_jobs(void *argument) {
    wr_writer *writer = argument;
    wr_engine *engine = writer->engine;
    wr_seat *seat = &engine->turns.seats[writer - engine->writers];
    pthread_setname_np(pthread_self(), "wr-writer");
    pthread_mutex_lock(&engine->lock);
    while (!engine->writers_must_end) {
        if (!seat->client) {
            pthread_cond_wait(&writer->has_job, &engine->lock);
            continue;
        }
        run(writer, seat);
        finish(writer, seat);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

void wr_writers_recall(wr_client *client) {
    wr_engine *engine = client->pipeline->engine;
    pthread_mutex_lock(&engine->lock);
    wr_job_queue unrun = wr_turns_withdraw(&engine->turns, client);
    for (wr_job *job; (job = wr_job_queue_pop(&unrun));) {
        job->status = wr_fail(&job->error, WR_RETRY, "stopped");
        send_home(client->pipeline, job);
    }
    for (size_t i = 0; i < engine->writer_count; i++)
        if (engine->turns.seats[i].client == client) eventfd_write(engine->writers[i].cancel_fd, 1);
    while (client->seated > 0) pthread_cond_wait(&engine->members_changed, &engine->lock);
    pthread_mutex_unlock(&engine->lock);
}

void wr_writers_watch(wr_engine *engine) {
    if (!engine->turns.waiting) return;
    fill_seats(engine);
    for (const wr_seat *seat; (seat = wr_turns_evict(&engine->turns, wr_steady_ms()));)
        eventfd_write(writer_at(engine, seat)->cancel_fd, 1);
}

static wr_status start_writer(wr_writer *writer, wr_error *error) {
    WR_TRY(wr_event_open(&writer->cancel_fd, error));
    wr_status status = wr_store_open(&writer->store, writer->engine->config, writer->cancel_fd, error);
    if (status == WR_OK && pthread_create(&writer->thread, NULL, write_jobs, writer) != 0) {
        writer->store->ops->destroy(writer->store);
        status = wr_fail(error, WR_FAILED, "cannot start a writer thread");
    }
    if (status != WR_OK) wr_event_close(writer->cancel_fd);
    return status == WR_OK || status == WR_MISUSE || status == WR_NO_MEMORY ? status : WR_FAILED;
}

wr_status wr_writers_start(wr_engine *engine, wr_error *error) {
    engine->turns.writers = (size_t)engine->config->writers;
    size_t count = wr_turns_seat_count(&engine->turns);
    engine->turns.seats = calloc(count, sizeof *engine->turns.seats);
    engine->writers = calloc(count, sizeof *engine->writers);
    if (!engine->turns.seats || !engine->writers) return wr_fail_no_memory(error);
    for (; engine->writer_count < count; engine->writer_count++) {
        wr_writer *writer = &engine->writers[engine->writer_count];
        *writer = (wr_writer){.engine = engine, .has_job = PTHREAD_COND_INITIALIZER};
        WR_TRY(start_writer(writer, error));
    }
    return WR_OK;
}

void wr_writers_end(wr_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->writers_must_end = true;
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < engine->writer_count; i++) {
        wr_writer *writer = &engine->writers[i];
        pthread_cond_signal(&writer->has_job);
        pthread_join(writer->thread, NULL);
        writer->store->ops->destroy(writer->store);
        wr_event_close(writer->cancel_fd);
    }
    free(engine->writers);
    free(engine->turns.seats);
}
