#include "common/program.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { LINE_BYTES = 2048 };

static void say_line(char *line) {
    for (char *at = line; *at; at++) {
        if (iscntrl((unsigned char)*at)) *at = ' ';
    }
    const char *erase_progress = isatty(STDERR_FILENO) ? "\r\033[K" : "";
    fprintf(stderr, "%s%s: %s\n", erase_progress, program_invocation_short_name, line);
}

void say(const char *format, ...) {
    char line[LINE_BYTES];
    FORMAT_ARGUMENTS(line, format);
    say_line(line);
}

void die(int code, const char *format, ...) {
    char line[LINE_BYTES];
    FORMAT_ARGUMENTS(line, format);
    say_line(line);
    fflush(stdout);
    _exit(code); /* library threads may still run, so no exit handler may */
}

void check(wr_status status, const wr_error *error) {
    if (status == WR_OK) return;
    die(status == WR_MISUSE ? EXIT_USAGE : EXIT_FAILURE, "%s",
        error ? error->message : wr_status_text(status));
}

void *need_memory(void *allocated) {
    if (!allocated) die(EXIT_FAILURE, "out of memory");
    return allocated;
}

bool explain(wr_error *problem, const char *format, ...) {
    FORMAT_ARGUMENTS(problem->message, format);
    return false;
}

wr_text without_byte_order_mark(wr_text text) {
    bool has_mark = text.size >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0;
    return has_mark ? wr_span(text.data + 3, text.size - 3) : text;
}

static void log_line(void *, wr_log_level level, const char *message) {
    static const char *const labels[] = {
        [WR_LOG_ERROR] = "error: ", [WR_LOG_WARNING] = "warning: ", [WR_LOG_INFO] = ""};
    if (level <= WR_LOG_INFO) say("%s%s", labels[level], message);
}

wr_config *create_config(void) {
    wr_config *config;
    check(wr_config_create(&config), NULL);
    wr_config_set_log(config, log_line, NULL);
    return config;
}

void on_stop_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* a log reader that goes away must not cut the stop short */
}

double steady_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
