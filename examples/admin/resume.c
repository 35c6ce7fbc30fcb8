/* windrow-admin resume: shows how checkpoints would move to fit the log again, asks, and moves them. */
#include "admin/admin.h"

#include <inttypes.h>
#include <strings.h>

static const char *partition_text, *offset_text, *confirmed;

static int64_t number_or_auto(const char *flag, const char *text, int64_t most) {
    return text ? read_number(flag, text, 0, most) : WR_RESUME_AUTO;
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
    if (from > step->log_end && to < step->log_end)
        printf("  if the log was only cut short, and not made again, use --partition %" PRId32
               " --offset %" PRId64 "\n",
               step->partition, step->log_end);
}

static void apply_steps(const wr_config *config, const wr_resume_step *steps, size_t count) {
    bool replays = false;
    for (size_t i = 0; i < count; i++) {
        print_step(&steps[i]);
        replays |= steps[i].to_offset < steps[i].from_offset;
    }
    if (replays) {
        postgres database = open_database(config);
        print_replay_effects(&database, named_pipeline(config));
        postgres_close(&database);
    } else {
        puts("No record is read again, so no keyed row or outbox message is repeated.");
    }
    confirm(confirmed);
    for (const wr_resume_step *step = steps; step < steps + count; step++) {
        wr_error error;
        check(wr_resume_apply(config, step, &error), &error);
        printf("%s partition %" PRId32 " goes on from %" PRId64 "; windrow.gaps records the move\n",
               step->topic, step->partition, step->to_offset);
    }
}

static int run(wr_config *config, char **operands) {
    (void)operands;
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
    return EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_PIPELINE_OPTIONS,
    {"partition", "N|all", "move this partition, even if its checkpoint lies within the log",
     .value = &partition_text},
    {"offset", "N", "with --partition: go on from here, not from the oldest record", .value = &offset_text},
    YES_OPTION(&confirmed),
    {0},
};

const program_command resume_command = {
    .name = "resume",
    .about = {"resume --brokers HOSTS --topic TOPIC --postgres CONNINFO --pipeline NAME [OPTION]...",
              "Lets a pipeline go on when Kafka's log no longer fits its checkpoints.\n"
              "Shows what is missing or would be read again, and asks first. All that is stored stays.",
              options},
    .run = run,
};
