#ifndef TESTS_TARGETING_PLAIN_TREE_H
#define TESTS_TARGETING_PLAIN_TREE_H

#include <jansson.h>

/* Walks a stored page rule by rule, on the JSON itself, and lends the content's id. */
const char *walk_plain_tree(const json_t *record, const bool *in_period, const json_t *attributes);

#endif
