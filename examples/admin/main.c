/* windrow-admin resume: shows how checkpoints would move to fit the log again, asks, and moves them. */
#include "common/program.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static const char *partition_text, *offset_text, *confirmed;

static const program_option options[] = {
    PROGRAM_PIPELINE_OPTIONS,
    {"partition", "N|all", "move this partition, even if its checkpoint lies within the log",
     .value = &partition_text},
    {"offset", "N", "with --partition: go on from here, not from the oldest record", .value = &offset_text},
    {"yes", NULL, "do not ask", .value = &confirmed},
    {0},
};

static const program about = {
    .usage = "resume --brokers HOSTS --topic TOPIC --postgres CONNINFO --pipeline NAME [OPTION]...",
    .summary =
        "Lets a pipeline go on when Kafka's log no longer fits its checkpoints. Shows what is missing\n"
        "or would be read again, and asks first. All that is stored stays.",
    .options = options,
};

static int64_t number_or_auto(const char *flag, const char *text, int64_t most) {
    if (!text) return WR_RESUME_AUTO;
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < 0 || number > most)
        die(EXIT_USAGE, "%s takes a number from 0 to %" PRId64, flag, most);
    return number;
}

static void print_offsets(int64_t first, int64_t end, const char *fate) {
    if (first >= end) return;
    printf("  %" PRId64 " offset%s (%" PRId64 " to %" PRId64 ") %s\n", end - first,
           end - first == 1 ? "" : "s", first, end - 1, fate);
}

static void print_step(const wr_resume_step *step) {
    int64_t from = step->from_offset, to = step->to_offset;
    printf("%s partition %" PRId32 ": the checkpoint is at %" PRId64 ", and the log ", step->topic,
           step->partition, from);
    if (step->log_start == step->log_end)
        printf("is empty at %" PRId64 "\n", step->log_end);
    else
        printf("holds %" PRId64 " to %" PRId64 "\n", step->log_start, step->log_end - 1);
    print_offsets(from, step->log_start, "missing from the log: never counted");
    print_offsets(from > step->log_start ? from : step->log_start, to, "to be skipped: never counted");
    print_offsets(to, from < step->log_end ? from : step->log_end,
                  "to be read again: counted twice, unless they now hold other records");
    printf("  would go on from offset %" PRId64 "\n", to);
}

static void ask(void) {
    if (!isatty(STDIN_FILENO)) die(EXIT_FAILURE, "nothing was changed; add --yes to go ahead");
    fputs("Go ahead? [y/N] ", stderr);
    char answer[16] = "";
    if (fgets(answer, sizeof answer, stdin)) answer[strcspn(answer, " \r\n")] = '\0';
    if (strcasecmp(answer, "y") != 0 && strcasecmp(answer, "yes") != 0)
        die(EXIT_FAILURE, "nothing was changed");
}

static void apply_steps(const wr_config *config, const wr_resume_step *steps, size_t count) {
    for (size_t i = 0; i < count; i++) print_step(&steps[i]);
    fflush(stdout);
    if (!confirmed) ask();
    for (const wr_resume_step *step = steps; step < steps + count; step++) {
        wr_error error;
        check(wr_resume_apply(config, step, &error), &error);
        printf("%s partition %" PRId32 " goes on from %" PRId64 "; windrow.gaps records the move\n",
               step->topic, step->partition, step->to_offset);
    }
}

int main(int argc, char **argv) {
    wr_config *config = create_config();
    int command = parse_options(config, &about, argc, argv);
    if (command != argc - 1 || strcmp(argv[command], "resume") != 0)
        die(EXIT_USAGE, "expected the command 'resume' and only options besides; see --help");
    require_settings(config, &about);
    bool all = partition_text && strcasecmp(partition_text, "all") == 0;
    int32_t partition =
        all ? WR_RESUME_ALL : (int32_t)number_or_auto("--partition", partition_text, INT32_MAX);
    int64_t offset = number_or_auto("--offset", offset_text, INT64_MAX);

    wr_resume_step *steps;
    size_t count;
    wr_error error;
    check(wr_resume_plan(&steps, &count, config, partition, offset, &error), &error);
    if (count > 0)
        apply_steps(config, steps, count);
    else
        puts(
            "Every checkpoint lies within its log, so nothing was changed.\n"
            "If a partition stopped because its topic was made again, add --partition N or --partition all.");
    free(steps);
    wr_config_destroy(config);
    return EXIT_SUCCESS;
}
