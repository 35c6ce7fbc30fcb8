#include "codec/json/event.h"

#include "base/error.h"

typedef struct event {
    wr_partition *out;
    const wr_json_plan *plan;
    wr_buffer *tags; /* a tag_header and its bytes for each: the spelling that finds the series */
    size_t tag_count;
    uint32_t at; /* the tag or metric in hand */
    wr_status status;
} event;

typedef struct tag_header {
    uint16_t tag, size;
} tag_header;
_Static_assert(WR_MAX_TAG_VALUE_BYTES <= UINT16_MAX, "a tag value's size must fit its header");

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
    test->passes |= wr_json_same_text(wr_json_spell(value, &room), wanted);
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
    const wr_json_path *field = self->plan->tags[self->at];
    wr_json_room room;
    wr_text text;
    WR_TRY(spell_scalar(self->out, field, value, &room, &text));
    if (text.size > WR_MAX_TAG_VALUE_BYTES)
        return wr_reject(self->out, "the length of the tag value \"%.*s\" is %zu, over the limit of %d",
                         (int)field->text.size, field->text.data, text.size, WR_MAX_TAG_VALUE_BYTES);
    if (self->tag_count++ == WR_MAX_TAGS)
        return wr_reject(self->out, "the number of tags is over the limit of %d", WR_MAX_TAGS);
    tag_header header = {(uint16_t)self->at, (uint16_t)text.size};
    wr_buffer_append(self->tags, &header, sizeof header);
    wr_buffer_append(self->tags, text.data, text.size);
    return self->tags->failed ? WR_NO_MEMORY : WR_OK;
}

static inline void add_tag(void *user, wr_text unnamed, const wr_json_value *value) {
    (void)unnamed;
    event *self = user;
    if (self->status == WR_OK && !wr_json_is_absent(value)) self->status = append_tag(self, value);
}

static wr_status define_series(const event *self, wr_series **series, const wr_spelling *spelling) {
    wr_tag tags[WR_MAX_TAGS];
    const char *at = spelling->head.data;
    for (size_t i = 0; i < self->tag_count; i++) {
        tag_header header;
        memcpy(&header, at, sizeof header);
        tags[i] = (wr_tag){self->plan->tags[header.tag]->text, wr_span(at + sizeof header, header.size)};
        at += sizeof header + header.size;
    }
    const wr_json_metric *metric =
        self->at < self->plan->metric_count ? &self->plan->metrics[self->at] : NULL;
    return wr_series_define(self->out, series, spelling, metric ? metric->kind : WR_COUNTER,
                            metric ? metric->field->text : wr_str(WR_JSON_EVENTS), tags, self->tag_count);
}

/* The metric after the plan's last is the counter of events. */
static inline wr_status update(const event *self, const wr_value *value) {
    wr_spelling spelling = {wr_buffer_text(self->tags), wr_span(&self->at, sizeof self->at)};
    wr_series *series = wr_series_find(self->out, &spelling);
    if (!series) WR_TRY(define_series(self, &series, &spelling));
    return wr_series_update(self->out, series, value);
}

static inline wr_status measure(const event *self, const wr_json_value *value) {
    const wr_json_metric *metric = &self->plan->metrics[self->at];
    wr_value amount = {0};
    wr_json_room room;
    if (metric->kind == WR_DISTINCT) {
        WR_TRY(spell_scalar(self->out, metric->field, value, &room, &amount.member));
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
        return wr_json_reject(self->out, metric->field->text, value, "not a number");
    return update(self, &amount);
}

static inline void add_measure(void *user, wr_text unnamed, const wr_json_value *value) {
    (void)unnamed;
    event *self = user;
    if (self->status == WR_OK && !wr_json_is_absent(value)) self->status = measure(self, value);
}

wr_status wr_json_event_apply(wr_partition *out, const wr_json_plan *plan, const wr_json_value *values,
                              wr_buffer *scratch) {
    if (!passes_filters(plan, values)) {
        wr_ignore(out);
        return WR_OK;
    }
    if (plan->time)
        WR_TRY(wr_json_set_time(out, plan->time->text, &values[plan->time->index], plan->time_pattern,
                                plan->locale));
    WR_TRY(set_key(out, plan, values));

    wr_buffer_truncate(scratch, 0);
    if (!wr_buffer_reserve(scratch, 1)) return WR_NO_MEMORY; /* no spelling points at NULL */
    event self = {.out = out, .plan = plan, .tags = scratch};
    for (self.at = 0; self.at < plan->tag_count; self.at++)
        each_value(&values[plan->tags[self.at]->index], add_tag, &self);
    for (self.at = 0; self.at < plan->metric_count; self.at++)
        each_value(&values[plan->metrics[self.at].field->index], add_measure, &self);
    WR_TRY(self.status);
    return update(&self, &(wr_value){.integer = 1});
}
