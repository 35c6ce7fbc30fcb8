#include "targeting/fields.h"

#include "common/program.h"
#include "targeting/attributes.h"

#include <math.h>

json_t *checked_id(const json_t *value, const char *what, place where) {
    if (!value) refuse(where, "%s is missing", what);
    if (json_is_number(value)) {
        double number = json_number_value(value);
        if (fabs(number) >= 0x1p53 || number != floor(number))
            refuse(where, "%s is a fraction or too long a number; put it in quotes", what);
        return need_memory(json_sprintf("%lld", (long long)number));
    }
    if (json_string_length(value) == 0 || json_string_length(value) > MAX_ID_BYTES)
        refuse(where, "%s must be a text of 1 to %d bytes, or a whole number", what, MAX_ID_BYTES);
    return json_incref((json_t *)value);
}

bool checked_deletion(const json_t *value, place where) {
    if (value && !json_is_boolean(value)) refuse(where, "\"delete\" must be true or false");
    return json_is_true(value);
}

static bool is_plain(const json_t *value) {
    return json_is_string(value) || json_is_number(value) || json_is_boolean(value);
}

static bool is_plain_list(const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!is_plain(json_array_get(value, i))) return false;
    }
    return json_is_array(value);
}

void check_attributes(json_t *attributes, place where) {
    const char *name;
    json_t *value;
    json_object_foreach(attributes, name, value) {
        if (!is_plain(value) && !is_plain_list(value) && !json_is_null(value))
            refuse(where, "the attribute \"%s\" must be a text, a number, true, false or a list of those",
                   name);
    }
    if (count_facts(attributes) > MAX_USER_VALUES)
        refuse(where, "a user has at most %d attribute values", MAX_USER_VALUES);
}

void check_condition(json_t *condition, place where) {
    if (!json_is_string(json_object_get(condition, "attribute")) || json_object_size(condition) != 2)
        refuse(where,
               "a test has an attribute and one comparison, like {\"attribute\": \"age\", \"below\": 30}");
    const char *name;
    json_t *operand;
    json_object_foreach(condition, name, operand) {
        if (strcmp(name, "attribute") == 0) continue;
        comparison how = known_name(where, name, comparison_names);
        if (how <= IS_NOT && !is_plain(operand))
            refuse(where, "\"%s\" takes a text, a number, true or false", name);
        if ((how == IN || how == NOT_IN) && !is_plain_list(operand))
            refuse(where, "\"%s\" takes a list of texts, numbers, true or false", name);
        if (how >= AT_LEAST && !json_is_number(operand))
            refuse(where, "\"%s\" takes a number, without quotes", name);
    }
}
