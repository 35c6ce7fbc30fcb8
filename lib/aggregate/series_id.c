#include "aggregate/series_id.h"

/* EVP allocates on every digest, which costs as much as hashing a series and adds a way to fail. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

wr_series_id wr_series_id_of(const char *pipeline, wr_text identity) {
    SHA256_CTX state;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256_Init(&state);
    SHA256_Update(&state, pipeline, strlen(pipeline) + 1);
    SHA256_Update(&state, identity.data, identity.size);
    SHA256_Final(digest, &state);
    wr_series_id id;
    memcpy(id.bytes, digest, sizeof id.bytes);
    return id;
}
