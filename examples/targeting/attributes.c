#include "targeting/attributes.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { NUMBER = 1, EXACT_DIGITS = 15 };

const char *const comparison_names[] = {"is",      "is_not", "in",    "not_in", "at_least",
                                        "at_most", "above",  "below", NULL};

static uint64_t pack_name(const char *name) {
    return XXH3_64bits(name, strlen(name)) & ~(uint64_t)NUMBER;
}

/* Exports often quote numbers. "007" and "1.10" stay text, since a number would not be spelt so. */
static bool spells_whole_number(const char *text) {
    if (strcmp(text, "0") == 0) return true;
    text += *text == '-';
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= EXACT_DIGITS && !text[digits] && *text != '0';
}

static fact pack_value(uint64_t name, const json_t *value) {
    if (json_is_boolean(value)) return (fact){name, json_is_true(value) + 1};
    const char *text = json_string_value(value);
    if (text && !spells_whole_number(text)) return (fact){name, XXH3_64bits(text, strlen(text))};
    double number = text ? strtod(text, NULL) : json_number_value(value) + 0.0; /* -0 becomes 0 */
    fact packed = {.name = name | NUMBER};
    memcpy(&packed.value, &number, sizeof number);
    return packed;
}

static size_t count_values(const json_t *value) {
    return json_is_array(value) ? json_array_size(value) : !json_is_null(value);
}

static const json_t *value_at(const json_t *value, size_t index) {
    return json_is_array(value) ? json_array_get(value, index) : value;
}

size_t count_facts(json_t *attributes) {
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach(attributes, name, value) count += count_values(value);
    return count;
}

void pack_facts(fact *out, json_t *attributes) {
    const char *name;
    json_t *value;
    json_object_foreach(attributes, name, value) {
        for (size_t i = 0; i < count_values(value); i++)
            *out++ = pack_value(pack_name(name), value_at(value, i));
    }
}

static int compare_words(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

size_t pack_test(test *out, const json_t *condition) {
    comparison how = IS;
    while (how < BELOW && !json_object_get(condition, comparison_names[how])) how++;
    const json_t *operand = json_object_get(condition, comparison_names[how]);
    size_t count = count_values(operand);
    if (out) {
        *out = (test){.name = pack_name(json_string_value(json_object_get(condition, "attribute"))),
                      .comparison = how,
                      .value_count = (uint32_t)count};
        for (size_t i = 0; i < count; i++) out->values[i] = pack_value(0, value_at(operand, i)).value;
        qsort(out->values, count, sizeof *out->values, compare_words);
    }
    return sizeof *out + count * sizeof *out->values;
}

static bool matches(const test *wanted, fact held) {
    if (wanted->comparison <= NOT_IN)
        return bsearch(&held.value, wanted->values, wanted->value_count, sizeof held.value, compare_words);
    if (!(held.name & NUMBER)) return false;
    double number, bound;
    memcpy(&number, &held.value, sizeof number);
    memcpy(&bound, wanted->values, sizeof bound);
    switch (wanted->comparison) {
    case AT_LEAST:
        return number >= bound;
    case AT_MOST:
        return number <= bound;
    case ABOVE:
        return number > bound;
    default:
        return number < bound;
    }
}

bool test_passes(const test *wanted, const fact *facts, size_t count) {
    bool negated = wanted->comparison == IS_NOT || wanted->comparison == NOT_IN, present = false;
    for (const fact *held = facts; held < facts + count; held++) {
        if ((held->name & ~(uint64_t)NUMBER) != wanted->name) continue;
        if (matches(wanted, *held)) return !negated;
        present = true;
    }
    return negated && present;
}
