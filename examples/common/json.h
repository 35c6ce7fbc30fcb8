/* jansson finds where values end; their bytes pass through, so no number is rounded or spelt anew. */
#ifndef EXAMPLES_COMMON_JSON_H
#define EXAMPLES_COMMON_JSON_H

#include "common/input.h"

#include <jansson.h>

static inline bool is_space(int byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/* The JSON value that starts at `at`, or NULL; `error->position` is its size. `flags` are jansson's. */
json_t *peek_value(input *in, size_t at, size_t flags, json_error_t *error);

/* The size of the JSON value that starts at `at`, read as far as needed. 0 when there is none. */
size_t measure_value(input *in, size_t at, json_error_t *error);

/* The string, number or boolean at a dotted path, whose names may hold dots themselves, as a JSON
 * string that the caller releases. NULL when there is none. */
json_t *find_field(wr_text object, const char *path);

#endif
