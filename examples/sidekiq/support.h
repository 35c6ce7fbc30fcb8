/* Small things that all of the bridge uses. It keeps nothing that a restart would miss, so it exits when
 * memory runs out. */
#ifndef SIDEKIQ_SUPPORT_H
#define SIDEKIQ_SUPPORT_H

#include "common/program.h"

typedef struct bytes {
    char *data;
    size_t size, capacity;
} bytes;

typedef struct number_text {
    char text[24];
} number_text;

/* Makes the bytes longer, and returns the new part. */
char *extend(bytes *to, size_t more);

static inline void append(bytes *to, wr_text text) {
    if (text.size) memcpy(extend(to, text.size), text.data, text.size);
}

static inline wr_text text_of(const bytes *from) {
    return wr_span(from->data, from->size);
}

/* `units` / 10^`decimals`, as in 12.500. Not negative. */
void append_decimal(bytes *to, uint64_t units, int decimals);

number_text spell(int64_t number);
int64_t wall_us(void);
wr_status fail(wr_error *error, wr_status status, const char *format, ...) WR_PRINTF(3, 4);

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        wr_status tried = (call);                                                                            \
        if (tried != WR_OK) return tried;                                                                    \
    } while (0)

#endif
