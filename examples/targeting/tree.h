/* A page's rules as they stand at one time, with chains of tests collapsed into segments. */
#ifndef EXAMPLES_TARGETING_TREE_H
#define EXAMPLES_TARGETING_TREE_H

#include "targeting/segments.h"

enum { MAX_RULES = 1000 }; /* of a page */

typedef struct content {
    wr_text id;
    wr_text answer; /* the whole body of the HTTP answer */
} content;

typedef struct tree tree;

/* `record` is a page as the load command stored it, with each content as JSON text. `in_period` tells,
 * by index, which of the rules that have a period are valid. NULL when out of memory. */
tree *tree_create(segment_table *table, const json_t *record, const bool *in_period);
void tree_destroy(tree *page);

/* `who` is NULL for an unknown or anonymous user. Any thread. */
const content *tree_decide(const tree *page, user *who);

/* Finds any content that the page's rules name, in or out of their periods. */
const content *tree_find_content(const tree *page, wr_text id);

#endif
