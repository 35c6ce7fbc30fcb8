/* A series' identity is one run of bytes: its kind in one byte, then the key, the name, and each
 * tag's name and value, every one ended by NUL. The texts are UTF-8 without NUL, and the tags are
 * sorted and distinct, so equal series have equal bytes. */
#ifndef WR_AGGREGATE_IDENTITY_H
#define WR_AGGREGATE_IDENTITY_H

#include "base/buffer.h"

/* Points into the identity; each text is followed by NUL. */
typedef struct wr_identity_parts {
    wr_kind kind;
    wr_text key, name;
    size_t tag_count;
    wr_tag tags[WR_MAX_TAGS];
} wr_identity_parts;

static inline wr_kind wr_identity_kind(wr_text identity) {
    return (wr_kind)identity.data[0];
}

/* Appends the identity, for a key that is known to be storable text. Fails with WR_BAD_RECORD and a
 * reason, or WR_NO_MEMORY, and then appends nothing. */
wr_status wr_identity_append(wr_buffer *out, wr_kind kind, wr_text key, wr_text name, const wr_tag *tags,
                             size_t tag_count, wr_error *reason);

/* False if the bytes do not have an identity's shape. */
bool wr_identity_split(wr_text identity, wr_identity_parts *parts);

#endif
