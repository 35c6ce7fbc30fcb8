#include "targeting/page_reader.h"

#include "common/program.h"
#include "targeting/fields.h"
#include "targeting/tree.h"

#include <stdlib.h>

enum { UNSEEN = -1, ON_THE_WAY = -2 };

typedef struct target {
    json_t *rule_id, *content_id; /* neither: the page's default */
    place where;
} target;

typedef struct draft_rule {
    json_t *id, *stored;
    target by_outcome[2]; /* else, then */
    place where;
    int index; /* among the stored rules */
} draft_rule;

typedef struct draft {
    json_reader *from;
    database *to;
    json_t *default_id;
    json_t *uses; /* each content's id, with the line and column that first name it */
    json_t *rule_by_id, *stored_rules;
    size_t count;
    draft_rule *rules;
} draft;

static void set(json_t *object, const char *name, json_t *value) {
    if (json_object_set_new(object, name, value) != 0) check(WR_NO_MEMORY, NULL);
}

static json_t *read_id(json_reader *from, const char *what) {
    place where = reader_place(from);
    json_auto_t *value = reader_value(from, NULL);
    return checked_id(value, what, where);
}

static json_t *read_content_id(draft *page) {
    place where = reader_place(page->from);
    json_t *id = read_id(page->from, "a content's id");
    if (!json_object_get(page->uses, json_string_value(id)))
        set(page->uses, json_string_value(id), json_pack("[II]", where.line, where.column));
    return id;
}

static target read_target(draft *page) {
    static const char *const names[] = {"rule", "content", NULL};
    static const char form[] = "either {\"rule\": ID} or {\"content\": ID}";
    target read = {.where = reader_place(page->from)};
    reader_enter(page->from, '{', form);
    unsigned seen = 0;
    for (int field; (field = reader_next_member(page->from, names, &seen)) >= 0;) {
        if (field == 0) read.rule_id = read_id(page->from, "a rule's id");
        if (field == 1) read.content_id = read_content_id(page);
    }
    if (!read.rule_id == !read.content_id) refuse(read.where, "expected %s", form);
    return read;
}

static void read_time(draft *page, json_t *stored, const char *name) {
    place where = reader_place(page->from);
    json_auto_t *value = reader_value(page->from, NULL);
    if (json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0)) return;
    if (!json_is_string(value)) refuse(where, "a time is a text, like \"2027-03-01T09:00:00+01:00\"");
    set(stored, name, json_integer(database_read_time(page->to, json_string_value(value), where)));
}

static void read_rule(draft *page) {
    enum { ELSE, THEN, ID, IF, START, END };
    static const char *const names[] = {"else", "then", "id", "if", "start", "end", NULL};
    place where = reader_place(page->from);
    if (page->count == MAX_RULES) refuse(where, "a page has at most %d rules", MAX_RULES);
    draft_rule *rule = &page->rules[page->count];
    *rule = (draft_rule){.stored = need_memory(json_object()), .where = where, .index = UNSEEN};
    reader_enter(page->from, '{', "a rule, in braces");
    unsigned seen = 0;
    for (int field; (field = reader_next_member(page->from, names, &seen)) >= 0;) {
        if (field == ELSE || field == THEN) rule->by_outcome[field] = read_target(page);
        if (field == ID) rule->id = read_id(page->from, "a rule's id");
        if (field == START || field == END)
            read_time(page, rule->stored, field == END ? "end_ms" : "start_ms");
        if (field != IF) continue;
        place test_place = reader_place(page->from);
        set(rule->stored, "if", reader_value(page->from, NULL));
        check_condition(json_object_get(rule->stored, "if"), test_place);
    }
    if (!rule->id) refuse(where, "a rule's id is missing");
    const char *id = json_string_value(rule->id);
    if (!(seen & 1U << THEN)) refuse(where, "the rule \"%s\" has no \"then\"", id);
    json_t *start = json_object_get(rule->stored, "start_ms"), *end = json_object_get(rule->stored, "end_ms");
    if (start && end && json_integer_value(end) <= json_integer_value(start))
        refuse(where, "the rule \"%s\" ends %s", id,
               json_equal(start, end) ? "as it starts" : "before it starts");
    if (json_object_get(page->rule_by_id, id)) refuse(where, "the page already has a rule \"%s\"", id);
    set(page->rule_by_id, id, json_integer((json_int_t)page->count++));
    set(rule->stored, "id", json_incref(rule->id));
}

/* Stores the rule after all that it leads to. */
/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_RULES deep */
static json_t *store_rule(draft *page, draft_rule *rule) {
    if (rule->index >= 0) return json_integer(rule->index);
    rule->index = ON_THE_WAY;
    for (int outcome = 1; outcome >= 0; outcome--) {
        const target *next = &rule->by_outcome[outcome];
        const char *name = outcome ? "then" : "else", *next_id = json_string_value(next->rule_id);
        if (!next_id) {
            set(rule->stored, name, json_incref(next->content_id ? next->content_id : page->default_id));
            continue;
        }
        const json_t *found = json_object_get(page->rule_by_id, next_id);
        if (!found) refuse(next->where, "the page has no rule \"%s\"", next_id);
        draft_rule *below = &page->rules[json_integer_value(found)];
        if (below->index == ON_THE_WAY)
            refuse(next->where, "a cycle: the rule \"%s\" leads back to \"%s\"", json_string_value(rule->id),
                   next_id);
        set(rule->stored, name, store_rule(page, below));
    }
    rule->index = (int)json_array_size(page->stored_rules);
    if (json_array_append(page->stored_rules, rule->stored) != 0) check(WR_NO_MEMORY, NULL);
    return json_integer(rule->index);
}

static void stage_page(draft *page, json_t *id, place where) {
    if (!page->default_id) refuse(where, "the page \"%s\" has no \"default\" content", json_string_value(id));
    json_t *root = page->count ? store_rule(page, page->rules) : json_incref(page->default_id);
    for (draft_rule *rule = page->rules; rule < page->rules + page->count; rule++) {
        if (rule->index != UNSEEN) continue;
        json_decref(store_rule(page, rule)); /* a cycle is the better reason to give */
        refuse(rule->where, "the page's first rule never leads to the rule \"%s\"",
               json_string_value(rule->id));
    }
    json_auto_t *record = need_memory(
        json_pack("{sOsosOsO}", "id", id, "root", root, "rules", page->stored_rules, "uses", page->uses));
    char *text = need_memory(json_dumps(record, JSON_COMPACT));
    database_stage(page->to, PAGES, json_string_value(id), wr_str(text), where);
    free(text);
}

static void free_draft(draft *page) {
    for (draft_rule *rule = page->rules; rule < page->rules + page->count; rule++) {
        json_decref(rule->id);
        json_decref(rule->stored);
        for (const target *next = rule->by_outcome; next < rule->by_outcome + 2; next++)
            json_decref(next->rule_id ? next->rule_id : next->content_id);
    }
    json_decref(page->default_id);
}

void load_page(json_reader *from, database *to) {
    enum { ID, DEFAULT, RULES, DELETE };
    static const char *const names[] = {"id", "default", "rules", "delete", NULL};
    json_auto_t *uses = need_memory(json_object()), *rule_by_id = need_memory(json_object()),
                *stored = need_memory(json_array());
    json_auto_t *id = NULL, *deletion = NULL;
    draft_rule rules[MAX_RULES];
    draft page = {from, to, .uses = uses, .rule_by_id = rule_by_id, .stored_rules = stored, .rules = rules};
    place where = reader_place(from);
    reader_enter(from, '{', "a page, in braces");
    unsigned seen = 0;
    for (int field; (field = reader_next_member(from, names, &seen)) >= 0;) {
        if (field == ID) id = read_id(from, "a page's id");
        if (field == DEFAULT) page.default_id = read_content_id(&page);
        if (field == DELETE) deletion = reader_value(from, NULL);
        if (field != RULES) continue;
        reader_enter(from, '[', "a list of rules");
        while (reader_next_element(from)) read_rule(&page);
    }
    if (!id) refuse(where, "a page's id is missing");
    if (checked_deletion(deletion, where))
        database_stage(to, PAGES, json_string_value(id), wr_span(NULL, 0), where);
    else
        stage_page(&page, id, where);
    free_draft(&page);
}
