/* Tokens are fetched on librdkafka's background thread: a client may wait for a broker without polling,
 * and a worker must not wait for an identity provider. */
#include "kafka/oauth.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text_file.h"

#include <stdio.h>
#include <stdlib.h>

static bool uses_tokens(const wr_config *config) {
    return config->fetch_token || config->token_file;
}

static wr_status read_token_file(const wr_config *config, wr_oauth_token *token, wr_error *error) {
    char *text;
    WR_TRY(wr_secret_file_read(&text, config->token_file, "the file that oauth.token_file names", error));
    const char *start = text + strspn(text, " \t\n");
    size_t size = strcspn(start, " \t\n");
    bool is_one_word = !start[size + strspn(start + size, " \t\n")];
    snprintf(token->value, sizeof token->value, "%.*s", (int)size, start);
    free(text);
    if (!is_one_word || size >= sizeof token->value)
        return wr_fail(error, WR_MISUSE, "oauth.token_file must hold the token alone, of less than 16 KiB");
    /* librdkafka asks again after four fifths of a token's life. */
    token->expires_ms = wr_wall_ms() + config->token_interval_ms * 5 / 4;
    return WR_OK;
}

static wr_status hand_over(rd_kafka_t *handle, const wr_config *config, const wr_oauth_token *token,
                           wr_error *error) {
    if (!token->value[0]) return wr_fail(error, WR_MISUSE, "the token is empty");
    const wr_strings *extensions = &config->token_extensions;
    const char *pairs[2 * WR_MAX_TOKEN_EXTENSIONS] = {0};
    wr_status status = WR_OK;
    for (size_t i = 0; i < extensions->count; i++) {
        size_t name_size = strcspn(extensions->items[i], "=");
        pairs[2 * i] = strndup(extensions->items[i], name_size);
        pairs[2 * i + 1] = extensions->items[i] + name_size + 1;
        if (!pairs[2 * i]) status = wr_fail_no_memory(error);
    }
    if (status == WR_OK &&
        rd_kafka_oauthbearer_set_token(handle, token->value, token->expires_ms, "windrow", pairs,
                                       2 * extensions->count, error->message, sizeof error->message))
        status = WR_MISUSE;
    for (size_t i = 0; i < extensions->count; i++) free((void *)pairs[2 * i]);
    return status;
}

static void renew_token(rd_kafka_t *handle, const wr_config *config) {
    wr_oauth_token token = {0};
    wr_error error = {""};
    wr_status status = config->fetch_token ? config->fetch_token(config->token_user, &token, &error)
                                           : read_token_file(config, &token, &error);
    token.value[sizeof token.value - 1] = '\0';
    if (status == WR_OK) status = hand_over(handle, config, &token, &error);
    if (status != WR_OK)
        rd_kafka_oauthbearer_set_token_failure(handle,
                                               error.message[0] ? error.message : wr_status_text(status));
}

static void refresh(rd_kafka_t *handle, const char *unused, void *opaque) {
    (void)unused;
    wr_kafka_client *client = opaque;
    pthread_rwlock_rdlock(&client->config_lock);
    if (uses_tokens(client->config)) renew_token(handle, client->config); /* not once it is abandoned */
    pthread_rwlock_unlock(&client->config_lock);
}

void wr_kafka_oauth_configure(rd_kafka_conf_t *conf, const wr_config *config) {
    if (!uses_tokens(config)) return;
    rd_kafka_conf_set(conf, "security.protocol", "SASL_SSL", NULL, 0);
    rd_kafka_conf_set(conf, "sasl.mechanisms", "OAUTHBEARER", NULL, 0);
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, refresh);
    rd_kafka_conf_enable_sasl_queue(conf, 1);
}

wr_status wr_kafka_oauth_start(const wr_kafka_client *client, wr_error *error) {
    if (!uses_tokens(client->config)) return WR_OK;
    rd_kafka_error_t *refused = rd_kafka_sasl_background_callbacks_enable(client->handle);
    if (!refused) return WR_OK;
    wr_fail(error, WR_MISUSE,
            "OAuth tokens need a kafka.security.protocol with SASL, and the mechanism OAUTHBEARER: %s",
            rd_kafka_error_string(refused));
    rd_kafka_error_destroy(refused);
    return WR_MISUSE;
}
