#include "base/error.h"
#include "base/nearest.h"
#include "base/secret.h"
#include "base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_VALUES = 1024, MAX_SHOWN_NAME_BYTES = 40, MAX_SHOWN_VALUE_BYTES = 80 };

static bool append_copy(wr_strings *list, const char *text) {
    char **items = (char **)realloc((void *)list->items, (list->count + 1) * sizeof *items);
    if (!items) return false;
    list->items = items;
    items[list->count] = strdup(text);
    if (!items[list->count]) return false;
    list->count++;
    return true;
}

static void free_strings(wr_strings *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free((void *)list->items);
}

static bool is_kafka_row(const wr_setting_row *row) {
    return row == wr_setting_find(WR_KAFKA_PREFIX "property");
}

static bool is_word(const char *name) {
    while (isalnum((unsigned char)*name) || (*name && strchr("._-", *name))) name++;
    return !*name;
}

/* What is no short word may be part of a connection string or a key, so it is not shown. */
static wr_status fail_unknown(const char *name, wr_error *error) {
    if (strlen(name) > MAX_SHOWN_NAME_BYTES || !is_word(name))
        return wr_fail(error, WR_MISUSE, "what comes before '=' is not the name of a setting");
    wr_nearest nearest = wr_nearest_to(wr_str(name));
    for (size_t i = 0; i < wr_setting_count; i++)
        wr_nearest_offer(&nearest, wr_str(wr_setting_rows[i].about.name));
    if (wr_nearest_is_close(&nearest))
        return wr_fail(error, WR_MISUSE, "unknown setting '%s'; did you mean '%s'?", name, nearest.best.data);
    if (strchr(name, '.') && strncasecmp(name, "json.", strlen("json.")) != 0)
        return wr_fail(error, WR_MISUSE, "unknown setting '%s'; a librdkafka property is written '%s%s'",
                       name, WR_KAFKA_PREFIX, name);
    return wr_fail(error, WR_MISUSE, "unknown setting '%s'; the nearest is '%s'", name, nearest.best.data);
}

static wr_status fail_value(const wr_setting *about, const char *value, const char *problem,
                            wr_error *error) {
    char shown[MAX_SHOWN_VALUE_BYTES + 8] = "";
    bool like_a_login = strstr(value, "://") || strcasestr(value, "password");
    if (!about->secret && !like_a_login && strlen(value) <= MAX_SHOWN_VALUE_BYTES && wr_is_printable(value))
        snprintf(shown, sizeof shown, " '%s'", value);
    if (!*about->range) return wr_fail(error, WR_MISUSE, "%s%s: %s", about->name, shown, problem);
    return wr_fail(error, WR_MISUSE, "%s%s: %s (%s)", about->name, shown, problem, about->range);
}

static wr_status add_kafka_property(wr_config *config, const char *property, const char *value,
                                    wr_error *error) {
    wr_strings *names = &config->kafka_names;
    if (!is_word(property)) return fail_unknown(property, error);
    if (!append_copy(names, property)) return wr_fail_no_memory(error);
    if (!append_copy(&config->kafka_values, value)) {
        free(names->items[--names->count]);
        return wr_fail_no_memory(error);
    }
    for (char *at = names->items[names->count - 1]; *at; at++) *at = (char)tolower((unsigned char)*at);
    return WR_OK;
}

/* Works on a copy of the values and the fields, so that a failure changes nothing. */
static wr_status set_row(wr_config *config, const wr_setting_row *row, const char *value, wr_error *error) {
    wr_given *given = &config->given[row - wr_setting_rows];
    size_t kept = row->about.repeats && !given->replaceable ? given->values.count : 0;
    if (kept == MAX_VALUES) return fail_value(&row->about, value, "it has too many values", error);

    wr_strings values = {0};
    bool copied = true;
    for (size_t i = 0; copied && i <= kept; i++)
        copied = append_copy(&values, i < kept ? given->values.items[i] : value);
    wr_config changed = *config;
    const char *problem =
        copied && row->parse ? row->parse((char *)&changed + row->field, row, &values) : NULL;
    if (!copied || problem) {
        free_strings(&values);
        return problem ? fail_value(&row->about, value, problem, error) : wr_fail_no_memory(error);
    }
    free_strings(&given->values);
    *given = (wr_given){.values = values};
    *config = changed;
    return WR_OK;
}

wr_status wr_config_set(wr_config *config, const char *name, const char *value, wr_error *error) {
    if (!config || !name) return wr_fail(error, WR_MISUSE, "a setting needs a config and a name");
    if (value && is_word(name) && wr_names_secret_source(name))
        return wr_config_set_from_source(config, name, value, error);
    const wr_setting_row *row = wr_setting_find(name);
    if (!row) return fail_unknown(name, error);
    if (!value) return wr_fail(error, WR_MISUSE, "%s: the value is missing", row->about.name);
    if (is_kafka_row(row)) return add_kafka_property(config, name + strlen(WR_KAFKA_PREFIX), value, error);
    return set_row(config, row, value, error);
}

const char *wr_config_get(const wr_config *config, const char *name, size_t index) {
    const wr_setting_row *row = wr_setting_find(name);
    if (!row) return NULL;
    if (!is_kafka_row(row)) {
        const wr_strings *values = &config->given[row - wr_setting_rows].values;
        return index < values->count ? values->items[index] : NULL;
    }
    for (size_t i = config->kafka_names.count; index == 0 && i-- > 0;) {
        if (strcasecmp(config->kafka_names.items[i], name + strlen(WR_KAFKA_PREFIX)) == 0)
            return config->kafka_values.items[i];
    }
    return NULL;
}

void wr_config_set_log(wr_config *config, wr_log_fn log, void *user) {
    config->logger = (wr_logger){log, user};
}

void wr_config_set_oauth(wr_config *config, wr_oauth_fn fetch, void *user) {
    config->fetch_token = fetch;
    config->token_user = user;
}

void wr_config_end_layer(wr_config *config) {
    for (size_t i = 0; i < wr_setting_count; i++) config->given[i].replaceable = true;
}

static wr_status set_defaults(wr_config *config) {
    config->postgres = "";
    for (const wr_setting_row *row = wr_setting_rows; row < wr_setting_rows + wr_setting_count; row++) {
        if (*row->about.default_value) WR_TRY(set_row(config, row, row->about.default_value, NULL));
    }
    wr_config_end_layer(config);
    return WR_OK;
}

wr_status wr_config_create(wr_config **out) {
    wr_config *config = calloc(1, sizeof *config);
    if (config) config->given = calloc(wr_setting_count, sizeof *config->given);
    bool made = config && config->given && set_defaults(config) == WR_OK;
    if (!made) wr_config_destroy(config);
    *out = made ? config : NULL;
    return made ? WR_OK : WR_NO_MEMORY;
}

void wr_config_destroy(wr_config *config) {
    if (!config) return;
    for (size_t i = 0; config->given && i < wr_setting_count; i++) free_strings(&config->given[i].values);
    free_strings(&config->kafka_names);
    free_strings(&config->kafka_values);
    free(config->given);
    free(config);
}

static wr_status set_all(wr_config *to, const wr_config *from) {
    to->logger = from->logger;
    wr_config_set_oauth(to, from->fetch_token, from->token_user);
    for (size_t i = 0; i < wr_setting_count; i++) {
        const wr_given *given = &from->given[i];
        for (size_t j = 0; j < given->values.count; j++)
            WR_TRY(set_row(to, &wr_setting_rows[i], given->values.items[j], NULL));
        to->given[i].replaceable = given->replaceable;
    }
    for (size_t i = 0; i < from->kafka_names.count; i++)
        WR_TRY(add_kafka_property(to, from->kafka_names.items[i], from->kafka_values.items[i], NULL));
    return WR_OK;
}

wr_status wr_config_copy(wr_config **out, const wr_config *config) {
    WR_TRY(wr_config_create(out));
    (*out)->store_driver = config->store_driver;
    if (set_all(*out, config) == WR_OK) return WR_OK;
    wr_config_destroy(*out);
    *out = NULL;
    return WR_NO_MEMORY;
}

static bool has_window(const wr_window_sizes *sizes, int64_t size_ms) {
    for (size_t i = 0; i < sizes->count; i++) {
        if (sizes->ms[i] == size_ms) return true;
    }
    return false;
}

wr_status wr_config_check_windows(const wr_config *config, wr_error *error) {
    const wr_window_sizes *sizes = &config->windows;
    for (size_t i = 1; i < sizes->count; i++) {
        if (sizes->ms[i] % sizes->ms[0] != 0)
            return wr_fail(error, WR_MISUSE, "window: %.12gs is not a multiple of the smallest size, %.12gs",
                           (double)sizes->ms[i] / 1000, (double)sizes->ms[0] / 1000);
    }
    for (size_t i = 0; i < config->retentions.count; i++) {
        int64_t size_ms = config->retentions.items[i].window_size_ms;
        if (size_ms != 0 && !has_window(sizes, size_ms))
            return wr_fail(error, WR_MISUSE, "retention: the pipeline has no window of %.12gs",
                           (double)size_ms / 1000);
    }
    return WR_OK;
}

int64_t wr_config_retention_ms(const wr_config *config, int64_t window_size_ms) {
    int64_t for_all = 0;
    for (size_t i = 0; i < config->retentions.count; i++) {
        const wr_retention *rule = &config->retentions.items[i];
        if (rule->window_size_ms == window_size_ms) return rule->keep_ms;
        if (rule->window_size_ms == 0) for_all = rule->keep_ms;
    }
    return for_all;
}
