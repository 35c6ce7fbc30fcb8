#ifndef WR_BASE_ERROR_H
#define WR_BASE_ERROR_H

#include <stdarg.h>
#include <stdio.h>
#include <windrow/base.h>

/* In a function that ends with `format, ...`: prints those into a char array, cut to fit. */
#define WR_FORMAT_ARGUMENTS(array, format)                                                                   \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        vsnprintf(array, sizeof(array), format, arguments);                                                  \
        va_end(arguments);                                                                                   \
    } while (0)

/* Writes the message, if there is an `error`, and returns `status`. */
wr_status wr_fail(wr_error *error, wr_status status, const char *format, ...) WR_PRINTF(3, 4);
wr_status wr_fail_no_memory(wr_error *error);

static inline bool wr_status_passes(wr_status status) {
    return status == WR_RETRY || status == WR_NO_MEMORY;
}

/* Returns from the calling function unless `call` succeeds. */
#define WR_TRY(call)                                                                                         \
    do {                                                                                                     \
        wr_status tried = (call);                                                                            \
        if (tried != WR_OK) return tried;                                                                    \
    } while (0)

#endif
