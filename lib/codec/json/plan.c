#include "codec/json/plan.h"

#include "base/error.h"

#include <stdlib.h>

typedef enum role { TIME, KEY, WHERE, TAG, METRIC } role;

typedef struct field_setting {
    const char *name;
    role role;
    wr_kind kind; /* of a metric */
} field_setting;

static const field_setting field_settings[] = {
    {.name = "json.time", .role = TIME},      {.name = "json.key", .role = KEY},
    {.name = "json.where", .role = WHERE},    {.name = "json.tag", .role = TAG},
    {"json.sum", METRIC, WR_COUNTER},         {"json.gauge", METRIC, WR_GAUGE},
    {"json.histogram", METRIC, WR_HISTOGRAM}, {"json.distinct", METRIC, WR_DISTINCT},
};
enum { FIELD_SETTING_COUNT = sizeof field_settings / sizeof *field_settings };

/* All at once, so that paths and texts never move. */
static bool allocate(wr_json_plan *plan, const wr_config *config) {
    size_t values = 1, paths = 1, bytes = 1;
    for (size_t s = 0; s < FIELD_SETTING_COUNT; s++) {
        const char *value;
        for (size_t i = 0; (value = wr_config_get(config, field_settings[s].name, i)); i++) {
            values++;
            paths++;
            bytes += strlen(value) + 1;
            for (; *value; value++) paths += *value == '.';
        }
    }
    plan->paths = calloc(paths, sizeof *plan->paths);
    plan->filters = calloc(values, sizeof *plan->filters);
    plan->metrics = calloc(values, sizeof *plan->metrics);
    plan->texts = malloc(bytes);
    return plan->paths && plan->filters && plan->metrics && plan->texts;
}

static wr_json_path *add_path(wr_json_plan *plan, wr_text text) {
    for (size_t i = 1; i < plan->path_count; i++)
        if (wr_text_equal(plan->paths[i].text, text)) return &plan->paths[i];
    wr_json_path *path = &plan->paths[plan->path_count];
    *path = (wr_json_path){.text = text, .index = plan->path_count++};
    return path;
}

static const wr_json_path *add_field(wr_json_plan *plan, wr_text text, const char *setting) {
    for (size_t at = 1; at < text.size; at++)
        if (text.data[at] == '.') add_path(plan, wr_span(text.data, at));
    wr_json_path *field = add_path(plan, text);
    if (!field->setting) field->setting = setting;
    return field;
}

static void add_filter(wr_json_plan *plan, const wr_json_path *field, const char *wanted) {
    wr_json_filter *filter = &plan->filters[plan->filter_count++];
    filter->field = field;
    filter->wanted = filter->wanted_number = wr_str(wanted);
    wr_json_value number;
    if (wr_json_read_number(filter->wanted, &number))
        filter->wanted_number = wr_json_spell(&number, &filter->room);
}

static wr_status add_tag(wr_json_plan *plan, const wr_json_path *field, wr_error *error) {
    for (size_t i = 0; i < plan->tag_count; i++)
        if (plan->tags[i] == field) return WR_OK;
    if (plan->tag_count == WR_MAX_TAGS)
        return wr_fail(error, WR_MISUSE, "json.tag names more fields than the limit of %d", WR_MAX_TAGS);
    plan->tags[plan->tag_count++] = field;
    return WR_OK;
}

static wr_status add_metric(wr_json_plan *plan, const wr_json_path *field, wr_kind kind, wr_error *error) {
    if (kind == WR_COUNTER && wr_text_equal(field->text, wr_str(WR_JSON_EVENTS)))
        return wr_fail(error, WR_MISUSE,
                       "json.sum = " WR_JSON_EVENTS " would add to the counter that counts the events; "
                       "use json.gauge, which keeps the sum too");
    for (size_t i = 0; i < plan->metric_count; i++)
        if (plan->metrics[i].field == field && plan->metrics[i].kind == kind) return WR_OK;
    plan->metrics[plan->metric_count++] = (wr_json_metric){field, kind};
    return WR_OK;
}

static wr_status add_setting(wr_json_plan *plan, const field_setting *setting, const char *value,
                             wr_error *error) {
    if (setting->role <= KEY && !*value) return WR_OK;
    if (setting->role == KEY && strcmp(value, "none") == 0) {
        plan->keyless = true;
        return WR_OK;
    }
    size_t size = setting->role == WHERE ? strcspn(value, "=") : strlen(value);
    if (setting->role == WHERE && (!value[size] || (size > 0 && strchr("!<>", value[size - 1]))))
        return wr_fail(error, WR_MISUSE, "json.where must be FIELD=VALUE, not \"%s\"", value);
    if (size == 0 || size > WR_MAX_NAME_BYTES)
        return wr_fail(error, WR_MISUSE, "%s needs a field name of 1 to %d bytes", setting->name,
                       WR_MAX_NAME_BYTES);
    const wr_json_path *field = add_field(plan, wr_span(value, size), setting->name);
    if (setting->role == TIME) plan->time = field;
    if (setting->role == KEY) plan->key = field;
    if (setting->role == WHERE) add_filter(plan, field, value + size + 1);
    if (setting->role == TAG) return add_tag(plan, field, error);
    return setting->role == METRIC ? add_metric(plan, field, setting->kind, error) : WR_OK;
}

/* Every path below `from` is one step away, since a member's name may spell several levels. */
static bool add_steps(const wr_json_plan *plan, wr_json_path *from) {
    size_t skipped = from->index == 0 ? 0 : from->text.size + 1;
    for (size_t i = 1; i < plan->path_count; i++) {
        wr_text text = plan->paths[i].text;
        if (skipped && (text.size < skipped || text.data[skipped - 1] != '.' ||
                        memcmp(text.data, from->text.data, from->text.size) != 0))
            continue;
        if (!from->steps) from->steps = calloc(plan->path_count, sizeof *from->steps);
        if (!from->steps) return false;
        wr_text name = wr_span(text.data + skipped, text.size - skipped);
        from->steps[from->step_count++] = (wr_json_step){name, &plan->paths[i]};
        from->step_sizes |= UINT64_C(1) << name.size % 64;
    }
    return true;
}

static wr_status add_time_pattern(wr_json_plan *plan, const char *pattern, wr_error *error) {
    if (!pattern || !*pattern) return WR_OK;
    if (!plan->time) return wr_fail(error, WR_MISUSE, "json.time_format needs json.time (--time FIELD)");
    plan->time_pattern = malloc(sizeof *plan->time_pattern);
    plan->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plan->time_pattern || !plan->locale) return wr_fail_no_memory(error);
    return wr_date_pattern_compile(plan->time_pattern, pattern, error);
}

wr_status wr_json_plan_compile(wr_json_plan *plan, const wr_config *config, wr_error *error) {
    *plan = (wr_json_plan){0};
    if (!allocate(plan, config)) return wr_fail_no_memory(error);
    plan->path_count = 1;
    char *free_text = plan->texts;
    for (size_t s = 0; s < FIELD_SETTING_COUNT; s++) {
        const char *value;
        for (size_t i = 0; (value = wr_config_get(config, field_settings[s].name, i)); i++) {
            const char *copy = free_text;
            free_text = stpcpy(free_text, value) + 1;
            WR_TRY(add_setting(plan, &field_settings[s], copy, error));
        }
    }
    for (size_t i = 0; i < plan->path_count; i++)
        if (!add_steps(plan, &plan->paths[i])) return wr_fail_no_memory(error);
    return add_time_pattern(plan, wr_config_get(config, "json.time_format", 0), error);
}

void wr_json_plan_free(wr_json_plan *plan) {
    for (size_t i = 0; i < plan->path_count; i++) free(plan->paths[i].steps);
    if (plan->locale) freelocale(plan->locale);
    free(plan->time_pattern);
    free(plan->paths);
    free(plan->filters);
    free(plan->metrics);
    free(plan->texts);
}

typedef struct search {
    const wr_json_path *within;
    wr_json_value *values;
} search;

static void match_member(void *user, wr_text name, const wr_json_value *value) {
    const search *outer = user;
    const wr_json_path *within = outer->within;
    for (size_t i = 0; i < within->step_count; i++) {
        if (!wr_text_equal(within->steps[i].name, name)) continue;
        search inner = {within->steps[i].to, outer->values};
        wr_json_value *found = &outer->values[inner.within->index];
        if (value->type != WR_JSON_NULL || found->type == WR_JSON_MISSING) *found = *value;
        if (value->type == WR_JSON_OBJECT && inner.within->step_count)
            wr_json_each_sized(value, inner.within->step_sizes, match_member, &inner);
        return;
    }
}

void wr_json_plan_find(const wr_json_plan *plan, const wr_json_value *event, wr_json_value *values) {
    for (size_t i = 0; i < plan->path_count; i++) values[i].type = WR_JSON_MISSING;
    wr_json_each_sized(event, plan->paths->step_sizes, match_member, &(search){plan->paths, values});
}
