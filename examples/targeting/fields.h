/* Checks of single values in a file. Each refuses what is wrong. */
#ifndef EXAMPLES_TARGETING_FIELDS_H
#define EXAMPLES_TARGETING_FIELDS_H

#include "targeting/reader.h"

enum { MAX_ID_BYTES = 256, MAX_USER_VALUES = 1000 };

/* The id as a string, which the caller releases. A whole number gives its digits. */
json_t *checked_id(const json_t *value, const char *what, place where);

/* Whether the value of a "delete" field, which may be missing, asks for that. */
bool checked_deletion(const json_t *value, place where);

void check_attributes(json_t *attributes, place where);
void check_condition(json_t *condition, place where);

#endif
