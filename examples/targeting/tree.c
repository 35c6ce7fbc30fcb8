#include "targeting/tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* A rule's index, or the complement of a content's. */
typedef int32_t branch;

typedef struct step {
    segment *chain;
    branch *exits; /* by the segment's outcome */
} step;

struct tree {
    segment_table *table;
    branch root, for_strangers;
    size_t rule_count, content_count;
    content *contents; /* sorted by id */
    step steps[];      /* by the rule that starts the chain */
};

typedef struct rule {
    const json_t *condition;
    branch by_outcome[2]; /* else, then */
    branch stands_for;    /* itself, or where it always leads at this time */
    int height;           /* tests on the longest way down */
} rule;

static int compare_contents(const void *left, const void *right) {
    wr_text a = ((const content *)left)->id, b = ((const content *)right)->id;
    return a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
}

const content *tree_find_content(const tree *page, wr_text id) {
    return bsearch(&(content){.id = id}, page->contents, page->content_count, sizeof(content),
                   compare_contents);
}

/* The id and the answer share one allocation. */
static bool add_content(tree *page, const json_t *record, const char *id, const char *body) {
    json_auto_t *names = json_pack("{sOss}", "page", json_object_get(record, "id"), "content_id", id);
    char *head = json_dumps(names, JSON_COMPACT | JSON_EMBED), *text;
    int size = head ? asprintf(&text, "%s{%s,\"content\":%s}\n", id, head, body) : -1;
    free(head);
    if (size < 0) return false;
    size_t id_size = strlen(id);
    page->contents[page->content_count++] =
        (content){wr_span(text, id_size), wr_span(text + id_size, (size_t)size - id_size)};
    return true;
}

static bool add_contents(tree *page, const json_t *record) {
    json_t *bodies = json_object_get(record, "contents"), *body;
    page->contents = calloc(json_object_size(bodies), sizeof *page->contents);
    if (!page->contents) return false;
    const char *id;
    json_object_foreach(bodies, id, body) {
        if (!add_content(page, record, id, json_string_value(body))) return false;
    }
    qsort(page->contents, page->content_count, sizeof *page->contents, compare_contents);
    return true;
}

static branch read_branch(const tree *page, const rule *rules, const json_t *target) {
    if (json_is_number(target)) return rules[(size_t)json_number_value(target)].stands_for;
    return ~(branch)(tree_find_content(page, wr_str(json_string_value(target))) - page->contents);
}

static int height_of(const rule *rules, branch where) {
    return where < 0 ? 0 : rules[where].height;
}

/* A stored rule leads only to rules before it. */
static void read_rules(const tree *page, rule *rules, const json_t *list, const bool *in_period) {
    for (size_t i = 0; i < page->rule_count; i++) {
        const json_t *stored = json_array_get(list, i), *condition = json_object_get(stored, "if");
        branch no = read_branch(page, rules, json_object_get(stored, "else"));
        branch yes = read_branch(page, rules, json_object_get(stored, "then"));
        bool has_period = json_object_get(stored, "start_ms") || json_object_get(stored, "end_ms");
        branch always = has_period && !in_period[i] ? no : !condition || yes == no ? yes : (branch)i;
        rules[i] = (rule){condition, {no, yes}, always, 1 + MAX(height_of(rules, no), height_of(rules, yes))};
    }
}

/* The outcome on which the rule leads to a test that can also end at `way_out`, as in an "and" or an "or".
 * -1 if there is none. */
static int outcome_joining(const rule *rules, branch at, branch way_out) {
    for (int outcome = 0; outcome < 2; outcome++) {
        branch next = rules[at].by_outcome[outcome];
        if (next < 0 || rules[at].by_outcome[!outcome] != way_out) continue;
        if (rules[next].by_outcome[0] == way_out || rules[next].by_outcome[1] == way_out) return outcome;
    }
    return -1;
}

static bool starts_audience(const rule *rules, branch at, branch *way_out) {
    for (int outcome = 0; outcome < 2; outcome++) {
        *way_out = rules[at].by_outcome[outcome];
        if (outcome_joining(rules, at, *way_out) >= 0) return true;
    }
    return false;
}

typedef struct chain_link {
    const rule *at;
    bool goes_on_if;
} chain_link;

/* Tests with one way out describe an audience, which other pages are likely to share, so they make a chain
 * of their own. Any other tests are chained along the longer branch, up to the next audience. */
static unsigned find_chain(chain_link *links, const rule *rules, branch at) {
    branch way_out, unused;
    bool audience = starts_audience(rules, at, &way_out);
    for (unsigned count = 0;;) {
        const branch *next = rules[at].by_outcome;
        bool outcome = audience ? next[1] != way_out : height_of(rules, next[1]) >= height_of(rules, next[0]);
        links[count++] = (chain_link){&rules[at], outcome};
        if (count == MAX_CHAIN_TESTS || next[outcome] < 0) return count;
        if (audience ? outcome_joining(rules, at, way_out) < 0
                     : starts_audience(rules, next[outcome], &unused))
            return count;
        at = next[outcome];
    }
}

static bool add_step(tree *page, const rule *rules, branch first, bool *is_exit) {
    chain_link links[MAX_CHAIN_TESTS];
    unsigned count = find_chain(links, rules, first);
    size_t size = 0;
    for (unsigned i = 0; i < count; i++) size += pack_test(NULL, links[i].at->condition);
    step *made = &page->steps[first];
    made->exits = calloc(count + 1, sizeof *made->exits);
    char *tests = made->exits ? malloc(size) : NULL, *end = tests;
    if (!tests) return false;
    for (unsigned i = 0; i < count; i++) {
        test *packed = (test *)end;
        end += pack_test(packed, links[i].at->condition);
        packed->chain_goes_on_if = links[i].goes_on_if;
        made->exits[i] = links[i].at->by_outcome[!links[i].goes_on_if];
        made->exits[i + 1] = links[i].at->by_outcome[links[i].goes_on_if];
    }
    for (unsigned i = 0; i <= count; i++) {
        if (made->exits[i] >= 0) is_exit[made->exits[i]] = true;
    }
    made->chain = segment_acquire(page->table, (const test *)tests, size, count);
    free(tests);
    return made->chain;
}

static bool add_steps(tree *page, const json_t *record, const bool *in_period) {
    rule *rules = calloc(page->rule_count + 1, sizeof *rules);
    bool *is_exit = calloc(page->rule_count + 1, sizeof *is_exit), done = rules && is_exit;
    if (done) {
        read_rules(page, rules, json_object_get(record, "rules"), in_period);
        page->for_strangers = page->root = read_branch(page, rules, json_object_get(record, "root"));
        while (page->for_strangers >= 0) page->for_strangers = rules[page->for_strangers].by_outcome[false];
        for (branch at = page->root; done && at >= 0; at--) {
            if (at == page->root || is_exit[at]) done = add_step(page, rules, at, is_exit);
        }
    }
    free(is_exit);
    free(rules);
    return done;
}

tree *tree_create(segment_table *table, const json_t *record, const bool *in_period) {
    size_t rule_count = json_array_size(json_object_get(record, "rules"));
    tree *page = calloc(1, sizeof *page + rule_count * sizeof *page->steps);
    if (!page) return NULL;
    page->table = table;
    page->rule_count = rule_count;
    if (add_contents(page, record) && add_steps(page, record, in_period)) return page;
    tree_destroy(page);
    return NULL;
}

void tree_destroy(tree *page) {
    if (!page) return;
    for (size_t i = 0; i < page->rule_count; i++) {
        segment_release(page->table, page->steps[i].chain);
        free(page->steps[i].exits);
    }
    for (size_t i = 0; i < page->content_count; i++) free((void *)page->contents[i].id.data);
    free(page->contents);
    free(page);
}

const content *tree_decide(const tree *page, user *who) {
    branch at = who ? page->root : page->for_strangers;
    while (at >= 0) at = page->steps[at].exits[segment_outcome(page->table, page->steps[at].chain, who)];
    return &page->contents[~at];
}
