#include "targeting/chain.h"

#include <stdlib.h>

typedef uint64_t test_set;

/* The tests that a value matches if it equals a point, and if it lies between that point and the next. */
typedef struct matches {
    test_set at, after;
} matches;

typedef struct attribute {
    uint64_t name;
    test_set tests;        /* 0 in an empty slot */
    uint32_t first, count; /* of its points: 0, and each value that its tests name, sorted */
} attribute;

struct chain_table {
    test_set negated, numeric, goes_on;
    uint32_t count, mask;
    uint64_t *points;
    matches *matches;
    attribute attributes[]; /* open addressing */
};

static size_t slot_of(const chain_table *table, uint64_t name) {
    size_t at = name >> 32;
    while (table->attributes[at &= table->mask].tests && table->attributes[at].name != name) at++;
    return at;
}

static matches match(const test *wanted, uint64_t point) {
    if (wanted->comparison <= NOT_IN)
        return (matches){!!bsearch(&point, wanted->values, wanted->value_count, sizeof point, compare_words),
                         0};
    uint64_t bound = wanted->values[0];
    if (wanted->comparison == AT_LEAST || wanted->comparison == ABOVE)
        return (matches){wanted->comparison == ABOVE ? point > bound : point >= bound, point >= bound};
    return (matches){wanted->comparison == BELOW ? point < bound : point <= bound, point < bound};
}

static void add_points(chain_table *table, attribute *one, const test *const *tests) {
    uint64_t *points = table->points + one->first, *end = points + 1;
    *points = 0;
    for (test_set left = one->tests; left; left &= left - 1) {
        const test *next = tests[__builtin_ctzll(left)];
        end = mempcpy(end, next->values, next->value_count * sizeof *points);
    }
    qsort(points, (size_t)(end - points), sizeof *points, compare_words);
    one->count = 1;
    for (const uint64_t *point = points; point < end; point++) {
        if (*point != points[one->count - 1]) points[one->count++] = *point;
    }
    for (test_set left = one->tests; left; left &= left - 1) {
        int index = __builtin_ctzll(left);
        for (uint32_t i = one->first; i < one->first + one->count; i++) {
            matches found = match(tests[index], table->points[i]);
            table->matches[i].at |= found.at << index;
            table->matches[i].after |= found.after << index;
        }
    }
}

static chain_table *allocate(const test *const *tests, unsigned count) {
    size_t names = 0, values = 0, slots = 2;
    for (unsigned i = 0, first; i < count; i++) {
        for (first = 0; tests[first]->name != tests[i]->name;) first++;
        names += first == i;
        values += tests[i]->value_count;
    }
    while (slots < 2 * names) slots *= 2;
    chain_table *table = calloc(1, sizeof *table + slots * sizeof(attribute) +
                                       (names + values) * (sizeof(uint64_t) + sizeof(matches)));
    if (!table) return NULL;
    table->count = count;
    table->mask = (uint32_t)slots - 1;
    table->points = (uint64_t *)(table->attributes + slots);
    table->matches = (matches *)(table->points + names + values);
    return table;
}

chain_table *chain_table_create(const test *tests, unsigned count) {
    const test *by_index[MAX_CHAIN_TESTS];
    for (unsigned i = 0; i < count; i++) by_index[i] = i ? test_after(by_index[i - 1]) : tests;
    chain_table *table = allocate(by_index, count);
    if (!table) return NULL;
    for (unsigned i = 0; i < count; i++) {
        const test *next = by_index[i];
        test_set bit = UINT64_C(1) << i;
        attribute *one = &table->attributes[slot_of(table, next->name)];
        one->name = next->name;
        one->tests |= bit;
        if (next->comparison == IS_NOT || next->comparison == NOT_IN) table->negated |= bit;
        if (next->comparison >= AT_LEAST) table->numeric |= bit;
        if (next->chain_goes_on_if) table->goes_on |= bit;
    }
    uint32_t first = 0;
    for (attribute *one = table->attributes; one <= table->attributes + table->mask; first += one++->count) {
        one->first = first;
        if (one->tests) add_points(table, one, by_index);
    }
    return table;
}

static test_set matched_by(const chain_table *table, const attribute *one, fact held) {
    size_t at = one->first;
    for (size_t left = one->count; left > 1; left -= left / 2)
        at += table->points[at + left / 2] <= held.value ? left / 2 : 0;
    test_set found = table->points[at] == held.value ? table->matches[at].at : table->matches[at].after;
    return held.name & IS_NUMBER ? found : found & ~table->numeric;
}

unsigned chain_exit(const chain_table *table, const fact *facts, size_t fact_count) {
    test_set present = 0, matched = 0;
    for (const fact *held = facts; held < facts + fact_count; held++) {
        const attribute *one = &table->attributes[slot_of(table, held->name & ~(uint64_t)IS_NUMBER)];
        present |= one->tests;
        if (one->tests) matched |= matched_by(table, one, *held);
    }
    test_set exits = ((matched ^ table->negated) & present) ^ table->goes_on;
    return exits ? (unsigned)__builtin_ctzll(exits) : table->count;
}
