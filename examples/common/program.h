/* What the programs share: options, messages and exit codes (1 for a failure, 2 for wrong usage). */
#ifndef EXAMPLES_COMMON_PROGRAM_H
#define EXAMPLES_COMMON_PROGRAM_H

#include <stdarg.h>
#include <stdio.h>
#include <windrow/windrow.h>

enum { EXIT_USAGE = 2 };

typedef struct program_option {
    const char *name;
    const char *argument; /* its placeholder in the help; NULL for a switch, whose value is "true" */
    const char *help;
    const char *setting;            /* the value goes to this setting, */
    const char **value;             /* or else here */
    bool required;                  /* the setting must have a value from somewhere */
    void (*add)(const char *value); /* in place of `value`, for an option that repeats */
} program_option;

/* clang-format off */
#define PROGRAM_BROKERS_OPTION \
    {"brokers", "HOSTS", "Kafka's bootstrap servers", .setting = "brokers", .required = true}
#define PROGRAM_POSTGRES_OPTION(is_required) \
    {"postgres", "CONNINFO", "a libpq connection string or URI", .setting = "postgres", .required = is_required}
#define PROGRAM_PIPELINE_OPTIONS \
    PROGRAM_BROKERS_OPTION, \
    {"topic", "TOPIC", "a topic of the pipeline; repeats", .setting = "topic", .required = true}, \
    PROGRAM_POSTGRES_OPTION(true), \
    {"pipeline", "NAME", "the pipeline and its consumer group", .setting = "pipeline", .required = true}
/* clang-format on */

typedef struct program {
    const char *usage, *summary;
    const program_option *options; /* ends with a NULL name */
} program;

/* A config that logs to standard error. */
wr_config *create_config(void);

/* Applies every --config file and then the other options, -X and --set included. Returns the index of
 * the first operand. Exits after --help, --version or a mistake. */
int parse_options(wr_config *config, const program *about, int argc, char **argv);

[[noreturn]] void print_version(void);

/* Exits if one of the required settings has no value. */
void require_settings(const wr_config *config, const program *about);

/* In a function that ends with `format, ...`: prints those into a char array, cut to fit. */
#define FORMAT_ARGUMENTS(array, format)                                                                      \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        vsnprintf(array, sizeof(array), format, arguments);                                                  \
        va_end(arguments);                                                                                   \
    } while (0)

/* One line on standard error, after the program's name. Any thread. */
void say(const char *format, ...) WR_PRINTF(1, 2);
[[noreturn]] void die(int code, const char *format, ...) WR_PRINTF(2, 3);

/* Exits with the error's message unless `status` is WR_OK. */
void check(wr_status status, const wr_error *error);

/* Exits if an allocation gave NULL, and else returns it. */
void *need_memory(void *allocated);

/* Writes the message and returns false. */
bool explain(wr_error *problem, const char *format, ...) WR_PRINTF(2, 3);

wr_text without_byte_order_mark(wr_text text);

/* Calls `handler` on SIGINT and SIGTERM. */
void on_stop_signals(void (*handler)(int));

double steady_seconds(void);

#endif
