/* Stored bytes as a terminal may see them. Without memory, these end the program. */
#ifndef EXAMPLES_ADMIN_TEXT_H
#define EXAMPLES_ADMIN_TEXT_H

#include "common/text.h"

#include <jansson.h>
#include <stdio.h>

/* A copy, which the caller frees, with \n, \t, \\ or \xNN for whatever could move the cursor, reorder the
 * line or is not UTF-8. */
char *printable(wr_text bytes);

/* The columns that a printable text takes. */
int text_width(const char *text);

void print_line(const char *prefix, wr_text bytes);

/* One line of ASCII. Takes over the value. */
void print_json(json_t *value);

#endif
