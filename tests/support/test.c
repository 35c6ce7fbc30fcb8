#include "support/test.h"

#include <stdlib.h>

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("\"%s\" lacks \"%s\"", text, part);
}

wr_config *config_of(const char *settings) {
    wr_config *config;
    assert_ok(wr_config_create(&config));
    char *copy = strdup(settings), *rest = copy;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *name = strsep(&line, "=");
        wr_error error;
        if (wr_config_set(config, name, line, &error) != WR_OK) fail_msg("%s", error.message);
    }
    free(copy);
    return config;
}

/* SplitMix64. */
uint64_t next_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return mixed ^ mixed >> 31;
}
