#include "codec/json/event.h"

#include "base/error.h"

typedef struct event {
    wr_partition *out;
    wr_status status;
    const wr_json_path *field; /* in hand */
    wr_kind kind;              /* of the metric in hand */
    const wr_spelling *sought; /* its spelling */
    wr_series *series;         /* NULL if that was not known */
    size_t tag_count;
    wr_tag tags[WR_MAX_TAGS];
    wr_json_room rooms[WR_MAX_TAGS];
    size_t spelling_size; /* past the room when the tags do not fit */
    char spelling[1024];  /* each tag's field, size and value */
    uintptr_t heads[WR_FIND_AT_ONCE];
    wr_spelling spellings[WR_FIND_AT_ONCE];
} event;

/* An array stands for each of its elements. */
static inline void each_value(const wr_json_value *value, wr_json_visit_fn visit, void *user) {
    if (value->type == WR_JSON_ARRAY)
        wr_json_each(value, visit, user);
    else
        visit(user, wr_str(""), value);
}

typedef struct comparison {
    const wr_json_filter *filter;
    bool passes;
} comparison;

static void compare(void *user, wr_text unnamed, const wr_json_value *value) {
    (void)unnamed;
    comparison *test = user;
    if (wr_json_is_absent(value) || wr_json_is_container(value)) return;
    wr_json_room room;
    wr_text wanted = wr_json_is_number(value) ? test->filter->wanted_number : test->filter->wanted;
    test->passes |= wr_text_equal(wr_json_spell(value, &room), wanted);
}

static bool passes_filters(const wr_json_plan *plan, const wr_json_value *values) {
    for (size_t i = 0; i < plan->filter_count; i++) {
        comparison test = {&plan->filters[i], false};
        each_value(&values[test.filter->field->index], compare, &test);
        if (!test.passes) return false;
    }
    return true;
}

static inline wr_status spell_scalar(wr_partition *out, const wr_json_path *field, const wr_json_value *value,
                                     wr_json_room *room, wr_text *text) {
    *text = value->type == WR_JSON_STRING ? value->string : wr_json_spell(value, room);
    if (!wr_json_is_container(value)) return WR_OK;
    return wr_json_reject(out, field->text, value, "it must be a string, a number or a boolean");
}

static wr_status set_key(wr_partition *out, const wr_json_plan *plan, const wr_json_value *values) {
    if (!plan->key && !plan->keyless) return WR_OK;
    wr_json_room room;
    wr_text key = wr_str("");
    if (plan->key && !wr_json_is_absent(&values[plan->key->index]))
        WR_TRY(spell_scalar(out, plan->key, &values[plan->key->index], &room, &key));
    return wr_set_key(out, key);
}

static inline wr_status append_tag(event *self, const wr_json_value *value) {
    if (self->tag_count == WR_MAX_TAGS)
        return wr_reject(self->out, "the number of tags is over the limit of %d", WR_MAX_TAGS);
    size_t at = self->tag_count++;
    self->tags[at].name = self->field->text;
    WR_TRY(spell_scalar(self->out, self->field, value, &self->rooms[at], &self->tags[at].value));

    wr_text text = self->tags[at].value;
    uint16_t head[] = {(uint16_t)self->field->index, (uint16_t)text.size};
    size_t start = self->spelling_size;
    self->spelling_size += sizeof head + text.size;
    if (self->spelling_size <= sizeof self->spelling)
        memcpy(mempcpy(self->spelling + start, head, sizeof head), text.data, text.size);
    return WR_OK;
}

static inline void add_tag(void *user, wr_text unnamed, const wr_json_value *value) {
    (void)unnamed;
    event *self = user;
    if (self->status == WR_OK && !wr_json_is_absent(value)) self->status = append_tag(self, value);
}

static wr_status update(const event *self, const wr_value *value) {
    wr_text name = self->field->index ? self->field->text : wr_str(WR_JSON_EVENTS);
    if (self->spelling_size > sizeof self->spelling)
        return wr_update(self->out, self->kind, name, self->tags, self->tag_count, value);
    wr_series *series = self->series ? self->series : wr_series_find(self->out, self->sought);
    if (!series)
        WR_TRY(wr_series_define(self->out, &series, self->sought, self->kind, name, self->tags,
                                self->tag_count));
    return wr_series_update(self->out, series, value);
}

static inline wr_status measure(const event *self, const wr_json_value *value) {
    wr_value amount = {0};
    wr_json_room room;
    if (self->kind == WR_DISTINCT) {
        WR_TRY(spell_scalar(self->out, self->field, value, &room, &amount.member));
        return update(self, &amount);
    }
    wr_json_value unquoted;
    if (value->type == WR_JSON_STRING) {
        unquoted = wr_json_unquote(value);
        value = &unquoted;
    }
    if (value->type == WR_JSON_INTEGER)
        amount.integer = value->integer;
    else if (value->type == WR_JSON_REAL)
        amount.real = value->real;
    else if (value->type == WR_JSON_UNSIGNED)
        amount = (wr_value){.integer = (int64_t)value->unsigned_integer, .is_unsigned = true};
    else if (value->type == WR_JSON_NULL)
        return WR_OK;
    else
        return wr_json_reject(self->out, self->field->text, value, "not a number");
    return update(self, &amount);
}

static inline void add_measure(void *user, wr_text unnamed, const wr_json_value *value) {
    (void)unnamed;
    event *self = user;
    if (self->status == WR_OK && !wr_json_is_absent(value)) self->status = measure(self, value);
}

/* The metric of the event itself, rather than of a field, counts it. */
static wr_status apply_metrics(event *self, const wr_json_metric *metrics, size_t count,
                               const wr_json_value *values) {
    wr_series *found[WR_FIND_AT_ONCE];
    wr_text tags =
        wr_span(self->spelling, self->spelling_size <= sizeof self->spelling ? self->spelling_size : 0);
    for (size_t i = 0; i < count; i++) {
        self->heads[i] = (uintptr_t)metrics[i].field + metrics[i].kind;
        self->spellings[i] = (wr_spelling){wr_span(&self->heads[i], sizeof self->heads[i]), tags};
    }
    wr_series_find_all(self->out, self->spellings, count, found);
    for (size_t i = 0; i < count && self->status == WR_OK; i++) {
        self->field = metrics[i].field;
        self->kind = metrics[i].kind;
        self->sought = &self->spellings[i];
        self->series = found[i];
        if (self->field->index)
            each_value(&values[self->field->index], add_measure, self);
        else
            self->status = update(self, &(wr_value){.integer = 1});
    }
    return self->status;
}

wr_status wr_json_event_apply(wr_partition *out, const wr_json_plan *plan, const wr_json_value *values) {
    if (!passes_filters(plan, values)) {
        wr_ignore(out);
        return WR_OK;
    }
    if (plan->time)
        WR_TRY(wr_json_set_time(out, plan->time->text, &values[plan->time->index], plan->time_pattern,
                                plan->locale));
    WR_TRY(set_key(out, plan, values));

    event self; /* no initialiser, which would clear every tag */
    self.out = out;
    self.status = WR_OK;
    self.tag_count = self.spelling_size = 0;
    for (size_t i = 0; i < plan->tag_count; i++) {
        self.field = plan->tags[i];
        each_value(&values[self.field->index], add_tag, &self);
    }
    WR_TRY(self.status);

    wr_json_metric metrics[WR_FIND_AT_ONCE];
    size_t count = 0;
    for (size_t i = 0; i < plan->metric_count; i++) {
        if (!wr_json_is_absent(&values[plan->metrics[i].field->index])) metrics[count++] = plan->metrics[i];
        if (count < WR_FIND_AT_ONCE) continue;
        WR_TRY(apply_metrics(&self, metrics, count, values));
        count = 0;
    }
    metrics[count++] = (wr_json_metric){plan->paths, WR_COUNTER};
    return apply_metrics(&self, metrics, count, values);
}
