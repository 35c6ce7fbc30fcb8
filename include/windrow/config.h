/* Settings by name. docs/settings.md lists them. A config belongs to one thread at a time; whatever
 * is created from one takes a copy. */
#ifndef WINDROW_CONFIG_H
#define WINDROW_CONFIG_H

#include <windrow/base.h>

typedef struct wr_config wr_config;

typedef enum wr_log_level { WR_LOG_ERROR, WR_LOG_WARNING, WR_LOG_INFO, WR_LOG_DEBUG } wr_log_level;

/* Called from any library thread, possibly from several at once. `message` is one line without
 * control characters, lent for the call. */
typedef void (*wr_log_fn)(void *user, wr_log_level level, const char *message);

typedef struct wr_setting {
    const char *name;
    const char *type;
    const char *range;         /* "" where the type says it all */
    const char *default_value; /* "" for none */
    const char *help;
    bool repeats; /* each wr_config_set adds a value; the first replaces the default */
    bool secret;
} wr_setting;

/* Makes a config of defaults, which the caller destroys. Fails with WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_config_create(wr_config **out);
/* Likewise, but with all that `config` holds. */
WR_API WR_CHECKED wr_status wr_config_copy(wr_config **out, const wr_config *config);
WR_API void wr_config_destroy(wr_config *config);

/* Copies the value. `kafka.PROPERTY` goes to librdkafka. An unknown name or a value out of range
 * fails with WR_MISUSE and changes nothing. */
WR_API WR_CHECKED wr_status wr_config_set(wr_config *config, const char *name, const char *value,
                                          wr_error *error);

/* Sets each `name = value` line of a file. Its values then act as defaults: a later file or
 * wr_config_set replaces a repeating setting's list. Fails as wr_config_set does, naming the line;
 * the lines before it stay set. */
WR_API WR_CHECKED wr_status wr_config_load(wr_config *config, const char *path, wr_error *error);

/* Lends a setting's value number `index` as it was set, or its default; NULL when there is none. */
WR_API const char *wr_config_get(const wr_config *config, const char *name, size_t index);

/* The value of an integer, size or duration that does not repeat, in bytes or milliseconds; -1 for
 * any other name. */
WR_API int64_t wr_config_get_number(const wr_config *config, const char *name);

/* Fails with WR_MISUSE if libpq cannot read `postgres`, without showing it as libpq's message would. For a
 * program that also connects by itself. */
WR_API WR_CHECKED wr_status wr_config_check_postgres(const wr_config *config, wr_error *error);

/* Without a log callback the library is silent. librdkafka's and libpq's messages arrive here too. */
WR_API void wr_config_set_log(wr_config *config, wr_log_fn log, void *user);

/* Lends row `index` of the static settings table; NULL past its end. */
WR_API const wr_setting *wr_setting_at(size_t index);

#endif
