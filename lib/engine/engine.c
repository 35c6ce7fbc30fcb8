/* The public calls on a whole engine. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

wr_status wr_event_open(int *out, wr_error *error) {
    *out = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return *out >= 0 ? WR_OK : wr_fail(error, WR_FAILED, "cannot open an eventfd: %m");
}

void wr_event_close(int event) {
    if (event >= 0) close(event);
}

wr_status wr_engine_create(wr_engine **out, const wr_config *config, wr_error *error) {
    *out = NULL;
    wr_engine *engine = malloc(sizeof *engine);
    if (!engine) return wr_fail_no_memory(error);
    *engine = (wr_engine){.stop.fd = -1,
                          .ended_fd = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .members_changed = PTHREAD_COND_INITIALIZER};
    wr_status status = wr_config_copy(&engine->config, config) == WR_OK ? WR_OK : wr_fail_no_memory(error);
    if (status == WR_OK) status = wr_event_open(&engine->stop.fd, error);
    if (status == WR_OK) status = wr_event_open(&engine->ended_fd, error);
    if (status == WR_OK)
        *out = engine;
    else
        wr_engine_destroy(engine);
    return status;
}

void wr_engine_set_alarm(wr_engine *engine, wr_alarm_fn on_alarm, void *user) {
    engine->on_alarm = on_alarm;
    engine->alarm_user = user;
}

wr_status wr_engine_start(wr_engine *engine, wr_error *error) {
    wr_status status = WR_OK;
    pthread_mutex_lock(&engine->lock);
    if (engine->has_started) {
        status = wr_fail(error, WR_MISUSE, "an engine starts only once");
    } else {
        engine->runs_until_stopped = !engine->pipelines;
        engine->has_started = wr_thread_start(&engine->supervisor, wr_supervise, engine);
        if (!engine->has_started) status = wr_fail(error, WR_FAILED, "cannot start a thread");
    }
    pthread_mutex_unlock(&engine->lock);
    return status;
}

void wr_stop_ask(wr_stop *stop, int64_t deadline_ms) {
    int saved_errno = errno;
    int64_t earlier = 0;
    while (!atomic_compare_exchange_weak(&stop->deadline_ms, &earlier, deadline_ms) &&
           (earlier == 0 || earlier > deadline_ms))
        continue;
    eventfd_write(stop->fd, 1);
    errno = saved_errno;
}

void wr_engine_stop(wr_engine *engine, int timeout_ms) {
    wr_stop_ask(&engine->stop, wr_steady_ms() + (timeout_ms > 0 ? timeout_ms : 0));
}

bool wr_engine_await_members(wr_engine *engine, int64_t deadline_ms) {
    struct timespec until = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    if (wr_steady_ms() >= deadline_ms) return false;
    pthread_cond_clockwait(&engine->members_changed, &engine->lock, CLOCK_MONOTONIC, &until);
    return true;
}

int wr_engine_ended_fd(const wr_engine *engine) {
    return engine->ended_fd;
}

wr_status wr_engine_wait(wr_engine *engine, int timeout_ms, wr_error *error) {
    if (!engine->has_started) return wr_fail(error, WR_MISUSE, "the engine has not been started");
    int64_t until_ms = wr_steady_ms() + timeout_ms;
    for (int left_ms = timeout_ms;
         poll(&(struct pollfd){.fd = engine->ended_fd, .events = POLLIN}, 1, left_ms) <= 0;)
        if (timeout_ms >= 0 && (left_ms = (int)(until_ms - wr_steady_ms())) <= 0)
            return wr_fail(error, WR_TIMEOUT, "the engine is still running");
    pthread_mutex_lock(&engine->lock);
    wr_status status = engine->status;
    if (status != WR_OK && error) *error = engine->error;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

void wr_engine_destroy(wr_engine *engine) {
    if (!engine) return;
    if (engine->has_started) {
        wr_engine_stop(engine, (int)engine->config->stop_timeout_ms);
        pthread_join(engine->supervisor, NULL);
    }
    while (engine->pipelines) wr_pipeline_free(engine->pipelines);
    wr_writers_end(engine);
    wr_relay_destroy(engine->relay);
    wr_event_close(engine->stop.fd);
    wr_event_close(engine->ended_fd);
    wr_config_destroy(engine->config);
    free(engine);
}
