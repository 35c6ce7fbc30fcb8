/* The settings, parsed. settings.c holds the table that fills these fields. */
#ifndef WR_BASE_CONFIG_H
#define WR_BASE_CONFIG_H

#include "base/log.h"

enum { WR_MAX_WINDOW_SIZES = 8, WR_MAX_TOKEN_EXTENSIONS = 16 };

typedef struct wr_strings {
    char **items;
    size_t count;
} wr_strings;

typedef struct wr_window_sizes {
    int64_t ms[WR_MAX_WINDOW_SIZES]; /* ascending, each once */
    size_t count;
} wr_window_sizes;

typedef struct wr_retention {
    int64_t window_size_ms; /* 0: every size without a rule of its own */
    int64_t keep_ms;
} wr_retention;

typedef struct wr_retentions {
    wr_retention items[WR_MAX_WINDOW_SIZES + 1];
    size_t count;
} wr_retentions;

/* One setting's values as they were set. The parsed fields borrow from them. */
typedef struct wr_given {
    wr_strings values;
    bool replaceable; /* a default, or from a file: the next value replaces these */
} wr_given;

struct wr_config {
    wr_logger logger;
    const struct wr_store_driver *store_driver; /* NULL for Postgres */
    wr_given *given;                            /* one for each row of the table */

    /* The engine's. */
    const char *postgres; /* "" leaves all to libpq's environment variables */
    int64_t memory_bytes;
    int64_t writers;
    int64_t store_timeout_ms;
    int64_t start_timeout_ms;
    int64_t stop_timeout_ms;
    int64_t stuck_after_ms;

    /* A pipeline's, or a producer's. */
    const char *pipeline; /* NULL until set */
    const char *brokers;  /* NULL until set */
    wr_strings topics;
    wr_strings kafka_names, kafka_values; /* librdkafka properties, in the order set */
    wr_oauth_fn fetch_token;
    void *token_user;
    const char *token_file; /* NULL until set */
    int64_t token_interval_ms;
    wr_strings token_extensions; /* each NAME=VALUE */
    wr_window_sizes windows;
    int64_t grace_ms;
    int64_t threads;
    int64_t checkpoint_interval_ms;
    int64_t revoke_timeout_ms;
    int64_t max_series_per_key;  /* 0: no cap */
    int64_t max_initial_rejects; /* 0: a new pipeline commits whatever it reads */
    wr_retentions retentions;
    int64_t maintenance_interval_ms;
    bool until_end;
    int64_t write_budget;                    /* rows a second; 0: none */
    int64_t alarm_lag_records, alarm_lag_ms; /* 0: no alarm */
    bool spread_hot_keys;
    int64_t spread_partitions;
};

/* Makes the next value of each repeating setting replace those that it has. */
void wr_config_end_layer(wr_config *config);

/* What no single setting can tell: that window sizes divide, and that each retention names one. */
wr_status wr_config_check_windows(const wr_config *config, wr_error *error);

/* How long windows of this size are kept; 0 is for ever. */
int64_t wr_config_retention_ms(const wr_config *config, int64_t window_size_ms);

#endif
