/* A record's headers as one run of bytes, for a record that outlives its source's message. */
#ifndef WR_FLUSH_HEADERS_H
#define WR_FLUSH_HEADERS_H

#include "base/buffer.h"

/* A failure is left in `packed->failed`. */
void wr_headers_append(wr_buffer *packed, const char *name, wr_text value);

/* `packed` points to a wr_text of such bytes. Gives the last header of that name, or `data == NULL`. */
wr_text wr_headers_find(void *packed, const char *name);

#endif
