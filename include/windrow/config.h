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

typedef struct wr_oauth_token {
    char value[16384];  /* ends with a NUL */
    int64_t expires_ms; /* since the Unix epoch */
} wr_oauth_token;

/* Fills `token`, or else `error`, which is logged. Each Kafka client calls it on a thread of its own, so
 * calls may overlap: at its start, after four fifths of a token's life, and ten seconds after a failure. It
 * may wait, but needs a deadline, since destroying an engine or a producer waits for it. */
typedef wr_status (*wr_oauth_fn)(void *user, wr_oauth_token *token, wr_error *error);

/* Makes a config of defaults, which the caller destroys. Fails with WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_config_create(wr_config **out);
/* Likewise, but with all that `config` holds. */
WR_API WR_CHECKED wr_status wr_config_copy(wr_config **out, const wr_config *config);
WR_API void wr_config_destroy(wr_config *config);

/* Copies the value. `kafka.PROPERTY` goes to librdkafka. For a secret setting, `NAME_file` takes the value
 * from that file and `NAME_env` from that environment variable. An unknown name, a value out of range or a
 * secret that is not there fails with WR_MISUSE and changes nothing. */
WR_API WR_CHECKED wr_status wr_config_set(wr_config *config, const char *name, const char *value,
                                          wr_error *error);

/* Sets each `name = value` line of a file. Its values then act as defaults: a later file or
 * wr_config_set replaces a repeating setting's list. Fails as wr_config_set does, naming the line;
 * the lines before it stay set. */
WR_API WR_CHECKED wr_status wr_config_load(wr_config *config, const char *path, wr_error *error);

/* Lends a setting's value number `index` as it was set, or its default; NULL when there is none. */
WR_API const char *wr_config_get(const wr_config *config, const char *name, size_t index);

/* The value of an integer, size or duration that does not repeat, in bytes or milliseconds; 0 or 1 for
 * a boolean; -1 for any other name. */
WR_API int64_t wr_config_get_number(const wr_config *config, const char *name);

/* Fails with WR_MISUSE if libpq cannot read `postgres`, without showing it as libpq's message would. For a
 * program that also connects by itself. */
WR_API WR_CHECKED wr_status wr_config_check_postgres(const wr_config *config, wr_error *error);

/* Without a log callback the library is silent. librdkafka's and libpq's messages arrive here too. */
WR_API void wr_config_set_log(wr_config *config, wr_log_fn log, void *user);

/* Kafka clients then log in by SASL OAUTHBEARER, over TLS unless `kafka.security.protocol` says otherwise.
 * It takes the place of `oauth.token_file`. `user` must outlive all that is created from the config. */
WR_API void wr_config_set_oauth(wr_config *config, wr_oauth_fn fetch, void *user);

#endif
