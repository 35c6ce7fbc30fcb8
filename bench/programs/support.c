#include "support.h"

#include <stdarg.h>
#include <time.h>

wr_error failure;

void must(wr_status status) {
    if (status != WR_OK) errx(1, "%s: %s", wr_status_text(status), failure.message);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) err(1, "calloc");
    return memory;
}

wr_text format_text(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) err(1, "vasprintf");
    return wr_span(text, (size_t)size);
}

int64_t whole_number(const char *text) {
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end || number < 0) errx(2, "%s is not a whole number", text);
    return number;
}

wr_config *config_from(int count, char **settings) {
    wr_config *config;
    must(wr_config_create(&config));
    for (int i = 0; i < count; i++) {
        char *value = settings[i];
        const char *name = strsep(&value, "=");
        if (!value) errx(2, "%s is not NAME=VALUE", name);
        must(wr_config_set(config, name, value, &failure));
    }
    return config;
}

double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int64_t wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void report(const char *subject, const char *measure, double value) {
    printf("%s\t%s\t%.9g\n", subject, measure, value);
}
