#include "ingest/inflater.h"

#include "common/program.h"

#include <stdlib.h>

enum { EXPECT_GZIP = 16 };

void inflater_init(inflater *self, size_t limit) {
    /* One byte more tells a body at the limit from one past it. */
    *self = (inflater){.buffer = need_memory(malloc(limit + 1)), .limit = limit};
    if (inflateInit2(&self->stream, MAX_WBITS + EXPECT_GZIP) != Z_OK) die(EXIT_FAILURE, "cannot start zlib");
}

void inflater_free(inflater *self) {
    inflateEnd(&self->stream);
    free(self->buffer);
}

inflation inflate_body(inflater *self, wr_text *body) {
    z_stream *stream = &self->stream;
    stream->next_in = (const unsigned char *)body->data;
    stream->avail_in = body->size;
    stream->next_out = self->buffer;
    stream->avail_out = self->limit + 1;
    do { /* gzip files may be joined end to end */
        inflateReset(stream);
        int result = inflate(stream, Z_FINISH);
        if (stream->avail_out == 0) return INFLATED_TOO_LARGE;
        if (result != Z_STREAM_END) return NOT_GZIP;
    } while (stream->avail_in);
    *body = wr_span(self->buffer, stream->next_out - self->buffer);
    return INFLATED;
}
