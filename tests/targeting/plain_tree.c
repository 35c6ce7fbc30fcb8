#include "targeting/plain_tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool as_number(const json_t *value, double *number) {
    *number = json_number_value(value);
    if (!json_is_string(value)) return json_is_number(value);
    char again[32];
    long long whole = strtoll(json_string_value(value), NULL, 10);
    snprintf(again, sizeof again, "%lld", whole);
    *number = (double)whole;
    return strcmp(again, json_string_value(value)) == 0;
}

static bool compare(const json_t *held, const char *how, const json_t *operand) {
    double left, right;
    bool numbers = as_number(held, &left) && as_number(operand, &right);
    if (strcmp(how, "at_least") == 0) return numbers && left >= right;
    if (strcmp(how, "at_most") == 0) return numbers && left <= right;
    if (strcmp(how, "above") == 0) return numbers && left > right;
    if (strcmp(how, "below") == 0) return numbers && left < right;
    return numbers ? left == right : json_equal(held, operand);
}

static json_t *as_list(json_t *value) {
    if (!value || json_is_null(value)) return json_array();
    return json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
}

static bool passes(json_t *condition, const json_t *attributes) {
    json_auto_t *held =
        as_list(json_object_get(attributes, json_string_value(json_object_get(condition, "attribute"))));
    const char *how;
    json_t *operand;
    json_object_foreach(condition, how, operand) {
        if (strcmp(how, "attribute") != 0) break;
    }
    if (!how || json_array_size(held) == 0) return false;
    json_auto_t *operands = as_list(operand);
    bool any = false;
    for (size_t i = 0; i < json_array_size(held); i++) {
        for (size_t k = 0; k < json_array_size(operands); k++)
            any |= compare(json_array_get(held, i), how, json_array_get(operands, k));
    }
    return strstr(how, "not") ? !any : any;
}

const char *walk_plain_tree(const json_t *record, const bool *in_period, const json_t *attributes) {
    const json_t *at = json_object_get(record, "root");
    while (json_is_integer(at)) {
        const json_t *rule = json_array_get(json_object_get(record, "rules"), json_integer_value(at));
        json_t *condition = json_object_get(rule, "if");
        bool valid = !json_object_get(rule, "end_ms") || in_period[json_integer_value(at)];
        at = json_object_get(rule, valid && (!condition || passes(condition, attributes)) ? "then" : "else");
    }
    return json_string_value(at);
}
