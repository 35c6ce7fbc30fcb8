/* A user's attributes and the tests on them, packed into words. Texts are compared by 64-bit hashes. */
#ifndef EXAMPLES_TARGETING_ATTRIBUTES_H
#define EXAMPLES_TARGETING_ATTRIBUTES_H

#include <jansson.h>
#include <windrow/base.h>

typedef enum comparison { IS, IS_NOT, IN, NOT_IN, AT_LEAST, AT_MOST, ABOVE, BELOW } comparison;

/* As a rule spells them. NULL ends the list. */
extern const char *const comparison_names[];

enum { IS_NUMBER = 1 };

/* One value of one attribute. A list gives a fact for each element. */
typedef struct fact {
    uint64_t name;  /* with the bit IS_NUMBER */
    uint64_t value; /* numbers keep their order */
} fact;

int compare_words(const void *left, const void *right);

size_t count_facts(json_t *attributes);
void pack_facts(fact *out, json_t *attributes);

typedef struct test {
    uint64_t name;
    uint16_t comparison;
    uint16_t chain_goes_on_if; /* the outcome that leads to a segment's next test */
    uint32_t value_count;
    uint64_t values[]; /* sorted */
} test;

/* `condition` is a rule's "if". Returns the size in bytes, and writes nothing if `out` is NULL. */
size_t pack_test(test *out, const json_t *condition);

static inline const test *test_after(const test *before) {
    return (const test *)(before->values + before->value_count);
}

#endif
