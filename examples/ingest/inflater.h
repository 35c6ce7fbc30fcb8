/* Inflates gzip into a buffer of fixed size, so that no body can cost more. For one thread. */
#ifndef EXAMPLES_INGEST_INFLATER_H
#define EXAMPLES_INGEST_INFLATER_H

#include <windrow/windrow.h>

#define ZLIB_CONST
#include <zlib.h>

typedef struct inflater {
    z_stream stream;
    unsigned char *buffer;
    size_t limit;
} inflater;

typedef enum inflation { INFLATED, INFLATED_TOO_LARGE, NOT_GZIP } inflation;

/* Exits without memory. */
void inflater_init(inflater *self, size_t limit);
void inflater_free(inflater *self);

/* Replaces `body` with text that lasts until the next call. */
inflation inflate_body(inflater *self, wr_text *body);

#endif
