/* A chain of tests as a table: each of a user's values is looked up once, and settles all the tests on its
 * attribute. So the time goes by the user's values, and hardly by the length of the chain. */
#ifndef EXAMPLES_TARGETING_CHAIN_H
#define EXAMPLES_TARGETING_CHAIN_H

#include "targeting/attributes.h"

enum { MAX_CHAIN_TESTS = 64 }; /* a set of them is one word */

typedef struct chain_table chain_table;

/* From `count` packed tests. NULL when out of memory. The caller frees it. */
chain_table *chain_table_create(const test *tests, unsigned count);

/* The index of the test at which these facts leave the chain, or the number of tests. No test passes on an
 * attribute that is missing. */
unsigned chain_exit(const chain_table *table, const fact *facts, size_t fact_count);

#endif
