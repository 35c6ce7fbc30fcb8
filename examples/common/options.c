/* An argument may hold a password, so no message here quotes a value. */
#include "common/program.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { CONFIG = 256, SET, HELP, VERSION, FIRST_OWN, MAX_OPTIONS = 40 };

static const program_option shared_options[] = {
    {.name = "config", .argument = "FILE", .help = "read 'name = value' lines; options override them"},
    {.name = "set", .argument = "SETTING=VALUE", .help = "any setting of docs/settings.md; repeats"},
    {.name = "help", .help = "show this help"},
    {.name = "version", .help = "show the version"},
    {0},
};

static void print_options(const program_option *options) {
    for (const program_option *option = options; option->name; option++) {
        char spelling[64];
        snprintf(spelling, sizeof spelling, "--%s %s", option->name,
                 option->argument ? option->argument : "");
        printf("  %-24s %s\n", spelling, option->help);
    }
}

[[noreturn]] static void print_help(const program *about) {
    printf("Usage: %s %s\n\n%s\n\n", program_invocation_short_name, about->usage, about->summary);
    print_options(about->options);
    printf("  %-24s %s\n", "-X PROPERTY=VALUE", "any librdkafka property; repeats");
    print_options(shared_options);
    exit(EXIT_SUCCESS);
}

void print_version(void) {
    printf("%s %s\n", program_invocation_short_name, wr_version());
    exit(EXIT_SUCCESS);
}

static struct option *list_options(struct option *out, const program_option *options, int code) {
    for (; options->name; options++)
        *out++ =
            (struct option){options->name, options->argument ? required_argument : no_argument, NULL, code++};
    return out;
}

static void set_pair(wr_config *config, const char *flag, const char *prefix, const char *pair) {
    const char *equals = strchr(pair, '=');
    if (!equals) die(EXIT_USAGE, "%s takes NAME=VALUE", flag);
    char name[256];
    snprintf(name, sizeof name, "%s%.*s", prefix, (int)(equals - pair), pair);
    wr_error error;
    check(wr_config_set(config, name, equals + 1, &error), &error);
}

static void set_own(wr_config *config, const program_option *option) {
    const char *value = option->argument ? optarg : "true";
    wr_error error;
    if (option->setting)
        check(wr_config_set(config, option->setting, value, &error), &error);
    else if (option->add)
        option->add(value);
    else
        *option->value = value;
}

[[noreturn]] static void refuse_option(int code, const char *word) {
    int name_size = (int)strcspn(word, "= ");
    if (code == ':') die(EXIT_USAGE, "%.*s needs a value", name_size, word);
    if (optopt >= CONFIG) die(EXIT_USAGE, "%.*s takes no value", name_size, word);
    if (optopt) die(EXIT_USAGE, "unknown option -%c; see --help", optopt);
    die(EXIT_USAGE, "unknown or ambiguous option %.*s; see --help", name_size, word);
}

int parse_options(wr_config *config, const program *about, int argc, char **argv) {
    static const char letters[] = ":hX:";
    struct option options[MAX_OPTIONS] = {0};
    list_options(list_options(options, shared_options, CONFIG), about->options, FIRST_OWN);

    wr_error error;
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (code == '?' || code == ':') refuse_option(code, argv[optind - 1]);
        if (code == HELP || code == 'h') print_help(about);
        if (code == CONFIG) check(wr_config_load(config, optarg, &error), &error);
        if (code == VERSION) print_version();
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (code == 'X') set_pair(config, "-X", "kafka.", optarg);
        if (code == SET) set_pair(config, "--set", "", optarg);
        if (code >= FIRST_OWN) set_own(config, &about->options[code - FIRST_OWN]);
    }
    return optind;
}

void require_settings(const wr_config *config, const program *about) {
    for (const program_option *option = about->options; option->name; option++) {
        if (option->required && !wr_config_get(config, option->setting, 0))
            die(EXIT_USAGE, "--%s %s is required; see --help", option->name, option->argument);
    }
}
