#include "targeting/attributes.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { EXACT_DIGITS = 15 };

const char *const comparison_names[] = {"is",      "is_not", "in",    "not_in", "at_least",
                                        "at_most", "above",  "below", NULL};

static uint64_t pack_name(const char *name) {
    return XXH3_64bits(name, strlen(name)) & ~(uint64_t)IS_NUMBER;
}

/* Exports often quote numbers. "007" and "1.10" stay text, since a number would not be spelt so. */
static bool spells_whole_number(const char *text) {
    if (strcmp(text, "0") == 0) return true;
    text += *text == '-';
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= EXACT_DIGITS && !text[digits] && *text != '0';
}

static fact pack_value(uint64_t name, const json_t *value) {
    /* Only a row that `load` did not write can hold these. They belong to no attribute. */
    if (json_is_null(value) || json_is_object(value) || json_is_array(value)) return (fact){0};
    if (json_is_boolean(value)) return (fact){name, json_is_true(value) + 1};
    const char *text = json_string_value(value);
    if (text && !spells_whole_number(text)) return (fact){name, XXH3_64bits(text, strlen(text))};
    double number = text ? strtod(text, NULL) : json_number_value(value) + 0.0; /* -0 becomes 0 */
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return (fact){name | IS_NUMBER, number < 0 ? ~bits : bits | UINT64_C(1) << 63};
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

int compare_words(const void *left, const void *right) {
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
