/* Prints an app's tokens by a parallel scan of its narrow table. */
#include "common/program.h"
#include "common/text.h"
#include "devices/apps.h"
#include "devices/commands.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <windrow/scan.h>

typedef struct export_run {
    bool redraws;
    double began_s, said_s;
    uint64_t tokens;
    int write_error;
} export_run;

static wr_status print_token(void *user, const wr_text *token) {
    if (fwrite_unlocked(token->data, 1, token->size, stdout) == token->size && putchar_unlocked('\n') != EOF)
        return WR_OK;
    ((export_run *)user)->write_error = errno;
    return WR_FAILED;
}

static void show_progress(void *user, const wr_scan_progress *progress) {
    export_run *run = user;
    run->tokens = progress->rows;
    if (fflush(stdout) != 0) run->write_error = errno; /* at a low rate, tokens must not sit in the buffer */
    char line[80];
    uint64_t percent = progress->blocks_total ? progress->blocks_done * 100 / progress->blocks_total : 100;
    snprintf(line, sizeof line, "%3" PRIu64 "%% read, %" PRIu64 " tokens", percent, progress->rows);
    if (run->redraws) {
        fprintf(stderr, "\r\033[K%s", line);
    } else if (progress_option && steady_seconds() >= run->said_s + 1) {
        say("%s", line);
        run->said_s = steady_seconds();
    }
}

int export_tokens(wr_config *config, char **operands) {
    export_run run = {.redraws = isatty(STDERR_FILENO) && !isatty(STDOUT_FILENO),
                      .began_s = steady_seconds()};
    wr_scan_options options = {
        .version = WR_SCAN_VERSION,
        .schema = DEVICES_SCHEMA,
        .columns = (const char *[]){"token"},
        .column_count = 1,
        .connections = connections_option
                           ? (int)read_number("--connections", connections_option, 1, WR_SCAN_MAX_CONNECTIONS)
                           : 0,
        .rows_per_second = rate_option ? read_number("--rate", rate_option, 0, INT32_MAX) : 0,
        .user = &run,
        .row = print_token,
        .progress = show_progress,
    };
    postgres db = open_registry(config, SCHEMA_MUST_EXIST);
    app_tables tables = find_tables(&db, operands[0]);
    postgres_close(&db);
    options.table = tables.tokens;

    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    wr_scan *scan;
    wr_error error;
    check(wr_scan_create(&scan, config, &options, &error), &error);
    wr_status status = wr_scan_run(scan, &error);
    wr_scan_destroy(scan);
    if (run.write_error) die(EXIT_FAILURE, "cannot write the tokens: %s", strerror(run.write_error));
    check(status, &error);
    say("exported %" PRIu64 " tokens in %.2f s", run.tokens, steady_seconds() - run.began_s);
    return EXIT_SUCCESS;
}
