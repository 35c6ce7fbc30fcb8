/* Strings on the heap, and what a program reads from them. Without memory, these end the program. */
#ifndef EXAMPLES_COMMON_TEXT_H
#define EXAMPLES_COMMON_TEXT_H

#include <stdarg.h>
#include <stdlib.h>
#include <windrow/base.h>

static inline void free_text(char **text) {
    free(*text);
}
#define SCOPED_TEXT __attribute__((cleanup(free_text))) char *

/* The caller frees the result. */
char *text_format(const char *format, ...) WR_PRINTF(1, 2);
char *text_format_list(const char *format, va_list arguments) WR_PRINTF(1, 0);

/* Frees `*text`, which may be NULL, and replaces it with a longer one. */
void text_append(char **text, const char *format, ...) WR_PRINTF(2, 3);

/* Whether an extended regular expression matches, in any letter case. */
bool text_matches(const char *text, const char *pattern);

/* Exits unless the text is a number in that range. */
int64_t read_number(const char *flag, const char *text, int64_t least, int64_t most);

#endif
