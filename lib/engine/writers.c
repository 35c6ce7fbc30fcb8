#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "engine/stores.h"

#include <stdlib.h>
#include <sys/eventfd.h>

void wr_job_queue_push(wr_job_queue *queue, wr_job *job) {
    job->next = NULL;
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
}

wr_job *wr_job_queue_pop(wr_job_queue *queue) {
    wr_job *job = queue->first;
    if (job) queue->first = job->next;
    return job;
}

static void run(wr_writer *writer, wr_job *job) {
    uint64_t lost_before = writer->store->connections_lost;
    int64_t started_ms = wr_steady_ms();
    wr_job_run(job, writer->store);
    job->elapsed_ms = wr_steady_ms() - started_ms;
    writer->engine->store_connections_lost += writer->store->connections_lost - lost_before;
}

static void *write_jobs(void *argument) {
    wr_writer *writer = argument;
    wr_engine *engine = writer->engine;
    pthread_setname_np(pthread_self(), "wr-writer");
    pthread_mutex_lock(&engine->lock);
    while (!engine->writers_must_end) {
        wr_job *job = wr_job_queue_pop(&engine->jobs);
        if (!job) {
            pthread_cond_wait(&engine->jobs_changed, &engine->lock);
            continue;
        }
        pthread_mutex_unlock(&engine->lock);
        run(writer, job);
        pthread_mutex_lock(&engine->lock);
        wr_member *home = job->home;
        wr_job_queue_push(&home->returned, job);
        wr_member_wake(home);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

wr_status wr_writers_start(wr_engine *engine, wr_error *error) {
    size_t count = (size_t)engine->config->writers;
    if (!(engine->writers = calloc(count, sizeof *engine->writers))) return wr_fail_no_memory(error);
    for (; engine->writer_count < count; engine->writer_count++) {
        wr_writer *writer = &engine->writers[engine->writer_count];
        writer->engine = engine;
        WR_TRY(wr_store_open(&writer->store, engine->config, engine->abort_fd, error));
        if (pthread_create(&writer->thread, NULL, write_jobs, writer) == 0) continue;
        writer->store->ops->destroy(writer->store);
        return wr_fail(error, WR_FAILED, "cannot start a writer thread");
    }
    return WR_OK;
}

void wr_writers_end(wr_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->writers_must_end = true;
    pthread_cond_broadcast(&engine->jobs_changed);
    pthread_mutex_unlock(&engine->lock);
    eventfd_write(engine->abort_fd, 1);
    for (wr_writer *writer = engine->writers; engine->writer_count > 0; writer++, engine->writer_count--) {
        pthread_join(writer->thread, NULL);
        writer->store->ops->destroy(writer->store);
    }
    free(engine->writers);
}
