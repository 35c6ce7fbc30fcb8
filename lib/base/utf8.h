#ifndef WR_BASE_UTF8_H
#define WR_BASE_UTF8_H

#include <windrow/base.h>

/* How many leading bytes Postgres would take as text: whole UTF-8 characters, none of them NUL. */
size_t wr_text_storable_size(wr_text text);

static inline bool wr_text_is_storable(wr_text text) {
    return wr_text_storable_size(text) == text.size;
}

#endif
