/* windrow inside a daemon that has its own event loop, logger and signal handling. It aggregates DogStatsD.
 *
 *   windrow-daemon SETTINGS_FILE
 *
 * SIGHUP reads the pipeline's settings again, SIGUSR1 prints the statistics, and SIGTERM or SIGINT stops.
 */
#include "log.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <windrow/windrow.h>

enum { TICK_MS = 100 };

typedef struct service {
    const char *settings_path;
    log_queue log;
    wr_engine *engine;
    wr_pipeline *pipeline;
    wr_config *next_config; /* during a reload, while the old pipeline stops */
    int stop_timeout_ms;
    bool is_ready, is_stopping;
} service;

static wr_status read_settings(service *self, wr_config **out, wr_error *error) {
    *error = (wr_error){"out of memory"};
    wr_status status = wr_config_create(out);
    if (status != WR_OK) return status;
    wr_config_set_log(*out, log_post, &self->log);
    return wr_config_load(*out, self->settings_path, error);
}

static wr_status add_pipeline(service *self, const wr_config *config, wr_error *error) {
    wr_processor processor = wr_dogstatsd_processor();
    return wr_pipeline_create(&self->pipeline, self->engine, config, &processor, error);
}

static wr_status start(service *self, wr_error *error) {
    wr_config *config;
    wr_status status = read_settings(self, &config, error);
    if (status == WR_OK) self->stop_timeout_ms = (int)wr_config_get_number(config, "stop_timeout");
    if (status == WR_OK) status = wr_engine_create(&self->engine, config, error);
    /* Started empty, the engine outlives its pipelines. */
    if (status == WR_OK) status = wr_engine_start(self->engine, error);
    if (status == WR_OK) status = add_pipeline(self, config, error);
    wr_config_destroy(config);
    return status;
}

static void stop(service *self) {
    self->is_stopping = true;
    wr_engine_stop(self->engine, self->stop_timeout_ms);
}

/* A file that cannot be read leaves the pipeline as it is. */
static void begin_reload(service *self) {
    wr_config *config;
    wr_error error;
    if (read_settings(self, &config, &error) != WR_OK) {
        log_post(&self->log, WR_LOG_ERROR, error.message);
        wr_config_destroy(config);
        return;
    }
    wr_config_destroy(self->next_config);
    self->next_config = config;
    wr_pipeline_stop(self->pipeline, self->stop_timeout_ms);
}

static wr_status finish_reload(service *self, wr_error *error) {
    wr_pipeline_destroy(self->pipeline);
    self->pipeline = NULL;
    wr_status status = add_pipeline(self, self->next_config, error);
    if (status == WR_OK) log_post(&self->log, WR_LOG_INFO, "reloaded");
    wr_config_destroy(self->next_config);
    self->next_config = NULL;
    return status;
}

static void print_statistics(service *self) {
    char *text;
    if (wr_prometheus_text(&text, &(wr_monitored){.engine = self->engine}, 1) != WR_OK) return;
    fputs(text, stdout);
    fflush(stdout);
    free(text);
}

static void take_signals(service *self, int signal_fd) {
    for (struct signalfd_siginfo signal; read(signal_fd, &signal, sizeof signal) > 0;) {
        if (signal.ssi_signo == SIGUSR1)
            print_statistics(self);
        else if (signal.ssi_signo != SIGHUP)
            stop(self);
        else if (!self->is_stopping)
            begin_reload(self);
    }
}

static wr_status look_after_pipeline(service *self, wr_error *error) {
    wr_error why;
    bool is_ready = wr_engine_check_ready(self->engine, &why) == WR_OK;
    if (is_ready != self->is_ready) log_post(&self->log, WR_LOG_INFO, is_ready ? "ready" : why.message);
    self->is_ready = is_ready;

    wr_pipeline_state state = wr_pipeline_get_state(self->pipeline, error);
    if (state == WR_PIPELINE_FAILED) return WR_FAILED;
    if (state != WR_PIPELINE_ENDED) return WR_OK;
    if (self->next_config) return finish_reload(self, error);
    stop(self); /* at the end of `until_end` */
    return WR_OK;
}

static wr_status run_loop(service *self, int signal_fd, wr_error *error) {
    enum { SIGNALS, LOG, ENGINE, SOURCES };
    struct pollfd sources[SOURCES] = {[SIGNALS] = {.fd = signal_fd, .events = POLLIN},
                                      [LOG] = {.fd = self->log.read_fd, .events = POLLIN},
                                      [ENGINE] = {.fd = wr_engine_ended_fd(self->engine), .events = POLLIN}};
    wr_status status = WR_OK;
    while (status == WR_OK) {
        poll(sources, SOURCES, TICK_MS);
        if (sources[LOG].revents) log_drain(&self->log);
        if (sources[SIGNALS].revents) take_signals(self, signal_fd);
        if (sources[ENGINE].revents) return wr_engine_wait(self->engine, 0, error);
        if (!self->is_stopping) status = look_after_pipeline(self, error);
    }
    return status;
}

/* The library's threads block every signal, so all of these reach the descriptor. */
static int open_signals(void) {
    static const int numbers[] = {SIGHUP, SIGUSR1, SIGINT, SIGTERM};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&wanted, numbers[i]);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    return signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: windrow-daemon SETTINGS_FILE\n", stderr);
        return 2;
    }
    service self = {.settings_path = argv[1]};
    int signal_fd = open_signals();
    if (signal_fd < 0 || !log_open(&self.log)) {
        perror("windrow-daemon");
        return EXIT_FAILURE;
    }
    wr_error error;
    wr_status status = start(&self, &error);
    if (status == WR_OK) status = run_loop(&self, signal_fd, &error);
    log_post(&self.log, status == WR_OK ? WR_LOG_INFO : WR_LOG_ERROR,
             status == WR_OK ? "stopped" : error.message);
    log_drain(&self.log);

    wr_engine_destroy(self.engine); /* before the logger, which its threads use */
    wr_config_destroy(self.next_config);
    log_close(&self.log);
    close(signal_fd);
    return status == WR_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
