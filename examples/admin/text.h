/* Strings, and stored bytes as a terminal may see them. Without memory, these end the program. */
#ifndef EXAMPLES_ADMIN_TEXT_H
#define EXAMPLES_ADMIN_TEXT_H

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <windrow/base.h>

static inline void free_text(char **text) {
    free(*text);
}
#define SCOPED_TEXT __attribute__((cleanup(free_text))) char *

/* The caller frees the result. */
char *format_text(const char *format, ...) WR_PRINTF(1, 2);

/* Frees `*text`, which may be NULL, and replaces it with a longer one. */
void append_text(char **text, const char *format, ...) WR_PRINTF(2, 3);

/* A copy, which the caller frees, with \n, \t, \\ or \xNN for whatever could move the cursor, reorder the
 * line or is not UTF-8. */
char *printable(wr_text bytes);

/* The columns that a printable text takes. */
int text_width(const char *text);

void print_line(const char *prefix, wr_text bytes);

/* One line of ASCII. Takes over the value. */
void print_json(json_t *value);

/* Whether an extended regular expression matches, in any letter case. */
bool text_matches(const char *text, const char *pattern);

#endif
