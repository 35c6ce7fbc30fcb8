#ifndef EXAMPLES_TARGETING_PAGE_READER_H
#define EXAMPLES_TARGETING_PAGE_READER_H

#include "targeting/database.h"

/* Reads and checks one page, and stages it in the form that tree.h takes: each rule stands after those that
 * it leads to, and a branch is a rule's index or a content's id. */
void load_page(json_reader *from, database *to);

#endif
