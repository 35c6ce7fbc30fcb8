/* windrow-produce: sends files, or standard input, to a topic. */
#include "common/program.h"
#include "produce/exported.h"
#include "produce/records.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { FINAL_FLUSH_MS = 60000 };

static const char *key_field;
static volatile sig_atomic_t interrupted;

static const program_option options[] = {
    PROGRAM_BROKERS_OPTION,
    {"topic", "TOPIC", "the topic, which must exist", .setting = "topic", .required = true},
    {"key", "FIELD", "take each record's key from this JSON field, a dotted path", .value = &key_field},
    {0},
};

static const program about = {
    .usage = "--brokers HOSTS --topic TOPIC [--key FIELD] [FILE]...",
    .summary = "Sends each line, or each element of a JSON array, as one record.\n"
               "Without a FILE, or with -, it sends standard input as it arrives.",
    .options = options,
};

typedef struct sender {
    wr_producer *producer;
    uint64_t sent, without_key;
    double checked_s;
} sender;

static void interrupt(int signal_number) {
    interrupted = signal_number;
}

/* A stream may never end, so failed deliveries cannot wait for the last flush to be noticed. */
static void check_deliveries(sender *to) {
    double now = steady_seconds();
    if (now - to->checked_s < 1) return;
    to->checked_s = now;
    wr_error error;
    wr_status status = wr_producer_flush(to->producer, 0, &error);
    if (status != WR_TIMEOUT) check(status, &error);
}

static wr_status send_record(sender *to, wr_text value, wr_error *error) {
    if (key_field && is_exported(value))
        die(EXIT_USAGE, "exported dead letters keep their own keys: leave out --key");
    json_auto_t *key = key_field ? find_field(value, key_field) : NULL;
    wr_record record = {.key = wr_span(json_string_value(key), json_string_length(key)), .value = value};
    wr_status status = is_exported(value) ? send_exported(to->producer, value, error)
                                          : wr_producer_send(to->producer, &record, error);
    if (status != WR_OK) return status;
    to->sent++;
    to->without_key += key_field && !key;
    check_deliveries(to);
    return WR_OK;
}

static bool send_file(sender *to, const char *path) {
    bool standard = strcmp(path, "-") == 0;
    int fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        say("cannot read %s: %s", path, strerror(errno));
        return false;
    }
    if (isatty(fd)) say("reading lines from the terminal; Ctrl-D ends");
    records from = {.in = input_open(fd, &interrupted)};
    wr_error error;
    for (wr_text value; next_record(&from, &value);) {
        if (send_record(to, value, &error) != WR_OK) input_fail(&from.in, error.message);
    }
    if (from.in.problem)
        say("%s:%" PRIu64 ": %s", standard ? "standard input" : path, from.line, from.in.problem);
    input_close(&from.in);
    if (!standard) close(fd);
    return !from.in.problem;
}

int main(int argc, char **argv) {
    wr_config *config = create_config();
    int first_file = parse_options(config, &about, argc, argv);
    require_settings(config, &about);
    /* A mistyped name must not leave half of the files sent. */
    for (int i = first_file; i < argc; i++) {
        if (strcmp(argv[i], "-") != 0 && access(argv[i], R_OK) != 0)
            die(EXIT_FAILURE, "cannot read %s: %s", argv[i], strerror(errno));
    }

    sender to = {.checked_s = steady_seconds()};
    wr_error error;
    check(wr_producer_create(&to.producer, config, &error), &error);
    on_stop_signals(interrupt);
    bool whole = first_file < argc || send_file(&to, "-");
    for (int i = first_file; whole && i < argc; i++) whole = send_file(&to, argv[i]);
    check(wr_producer_flush(to.producer, FINAL_FLUSH_MS, &error), &error);

    if (to.without_key > 0)
        say("warning: %" PRIu64 " records had no field '%s' and went without a key", to.without_key,
            key_field);
    say("sent %" PRIu64 " record%s to %s", to.sent, to.sent == 1 ? "" : "s",
        wr_config_get(config, "topic", 0));
    wr_producer_destroy(to.producer);
    wr_config_destroy(config);
    return whole ? EXIT_SUCCESS : EXIT_FAILURE;
}
