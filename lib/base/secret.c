/* What is given as a file or a variable may be the secret itself, by mistake, so no message shows it. */
#include "base/secret.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/text_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_NAME_BYTES = 100 };

/* Writes the secret setting's name, and returns what follows it; NULL for any other name. */
static const char *split_name(char setting[MAX_NAME_BYTES], const char *name) {
    size_t size = strlen(name);
    if (size >= MAX_NAME_BYTES) return NULL;
    while (size > 0 && name[size - 1] != '_' && name[size - 1] != '-') size--;
    const char *suffix = name + size;
    if (size == 0 || (strcasecmp(suffix, "file") != 0 && strcasecmp(suffix, "env") != 0)) return NULL;
    snprintf(setting, MAX_NAME_BYTES, "%.*s", (int)size - 1, name);
    const wr_setting_row *row = wr_setting_find(setting);
    return row && row->about.secret ? suffix : NULL;
}

bool wr_names_secret_source(const char *name) {
    char setting[MAX_NAME_BYTES];
    return split_name(setting, name) != NULL;
}

wr_status wr_config_set_from_source(wr_config *config, const char *name, const char *source,
                                    wr_error *error) {
    char setting[MAX_NAME_BYTES];
    if (strcasecmp(split_name(setting, name), "env") == 0) {
        const char *value = getenv(source);
        if (value && *value) return wr_config_set(config, setting, value, error);
        return wr_fail(error, WR_MISUSE, "%s must name an environment variable that is set, without a '$'",
                       name);
    }
    char shown[2 * MAX_NAME_BYTES], *value;
    snprintf(shown, sizeof shown, "the file that %s names", name);
    WR_TRY(wr_secret_file_read(&value, source, shown, error));
    wr_status status = wr_config_set(config, setting, value, error);
    free(value);
    return status;
}
