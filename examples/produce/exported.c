#include "produce/exported.h"

#include "common/json.h"
#include "common/program.h"

#include <openssl/evp.h>
#include <stdlib.h>

bool is_exported(wr_text line) {
    static const char mark[] = "{\"windrow_record\":";
    size_t matched = 0;
    for (size_t i = 0; i < line.size && mark[matched]; i++)
        if (!is_space(line.data[i]) && line.data[i] != mark[matched++]) return false;
    return !mark[matched];
}

/* Makes `*bytes`, which the caller frees, of whichever is given. */
static bool decode(wr_text text, wr_text base64, wr_text *bytes, wr_error *error) {
    unsigned char *data = need_memory(malloc(text.size + base64.size + 1));
    *bytes = wr_span(data, text.size);
    if (text.data && base64.data)
        return explain(error, "an exported key or value is text or base64, not both");
    if (text.data) memcpy(data, text.data, text.size);
    if (!base64.data || base64.size == 0) return true;
    EVP_ENCODE_CTX *decoder = need_memory(EVP_ENCODE_CTX_new());
    EVP_DecodeInit(decoder);
    int size = 0, last_size = 0;
    bool is_valid =
        EVP_DecodeUpdate(decoder, data, &size, (const unsigned char *)base64.data, (int)base64.size) >= 0 &&
        EVP_DecodeFinal(decoder, data + size, &last_size) >= 0 &&
        !memchr(base64.data, '-', base64.size); /* OpenSSL would take it for the end */
    EVP_ENCODE_CTX_free(decoder);
    bytes->size = (size_t)size + (size_t)last_size;
    return is_valid || explain(error, "an exported record has malformed base64");
}

wr_status send_exported(wr_producer *producer, wr_text line, wr_error *error) {
    json_error_t problem;
    json_auto_t *whole = json_loadb(line.data, line.size, JSON_ALLOW_NUL, &problem);
    wr_text key = {0}, key64 = {0}, value = {0}, value64 = {0};
    json_t *time = json_null();
    wr_record record = {0};
    bool is_valid = false;
    if (!whole ||
        json_unpack_ex(whole, &problem, 0, "{s{s?s% s?s% s?s% s?s% s?o}}", "windrow_record", "key", &key.data,
                       &key.size, "key_base64", &key64.data, &key64.size, "value", &value.data, &value.size,
                       "value_base64", &value64.data, &value64.size, "time_ms", &time) != 0)
        explain(error, "a malformed exported record: %s", problem.text);
    else if (!value.data && !value64.data)
        explain(error, "an exported record needs value or value_base64");
    else if (!json_is_null(time) && !json_is_integer(time))
        explain(error, "an exported record's time_ms must be a whole number or null");
    else
        is_valid = decode(key, key64, &record.key, error) && decode(value, value64, &record.value, error);

    void *key_bytes = (void *)record.key.data;
    if (record.key.size == 0) record.key.data = NULL;
    record.timestamp_ms = json_integer_value(time);
    wr_status status = is_valid ? wr_producer_send(producer, &record, error) : WR_BAD_RECORD;
    free(key_bytes);
    free((void *)record.value.data);
    return status;
}
