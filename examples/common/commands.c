#include "common/commands.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static void list_commands(const program_command *commands) {
    printf("Usage: %s COMMAND [OPTION]...\n\n", program_invocation_short_name);
    for (const program_command *command = commands; command->name; command++)
        printf("  %-13s %.*s\n", command->name, (int)strcspn(command->about.summary, "\n"),
               command->about.summary);
    printf("\n%s COMMAND --help shows a command's options.\n", program_invocation_short_name);
}

int run_command(wr_config *config, const program_command *commands, int argc, char **argv) {
    const char *word = argc > 1 ? argv[1] : "";
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        list_commands(commands);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) print_version();
    const program_command *command = commands;
    while (command->name && strcmp(command->name, word) != 0) command++;
    if (!command->name) die(EXIT_USAGE, "the first argument must be a command; --help lists them");

    int first = 1 + parse_options(config, &command->about, argc - 1, argv + 1);
    if (argc - first < command->min_operands || argc - first > command->max_operands)
        die(EXIT_USAGE, "expected: %s", command->about.usage);
    require_settings(config, &command->about);
    return command->run(config, argv + first);
}
