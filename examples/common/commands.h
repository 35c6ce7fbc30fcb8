/* For a program of several commands: `windrow-NAME COMMAND [OPTION]... [OPERAND]...`. */
#ifndef EXAMPLES_COMMON_COMMANDS_H
#define EXAMPLES_COMMON_COMMANDS_H

#include "common/program.h"

typedef struct program_command {
    const char *name;
    program about; /* its usage starts with the name; the summary's first line goes in the list */
    int min_operands, max_operands;
    int (*run)(wr_config *config, char **operands); /* these end with NULL; returns the exit code */
} program_command;

/* Finds the command that the first argument names, applies its options to `config`, checks the required
 * settings and the number of operands, and runs it. `commands` ends with a NULL name. */
int run_command(wr_config *config, const program_command *commands, int argc, char **argv);

#endif
