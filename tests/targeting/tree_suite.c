#include "support/test.h"
#include "targeting/plain_tree.h"
#include "targeting/tree.h"

enum { MEMO_BYTES = 1 << 24, USERS = 40, CONTENTS = 6, THREADS = 3 };

static const char *const names[] = {"age", "country", "plan", "likes"};

static json_t *random_value(uint64_t *seed) {
    static const char *const spellings[] = {"0",    "-0.0",   "1",    "2.5",     "-3",     "18",
                                            "18.0", "\"18\"", "7",    "\"7\"",   "\"07\"", "\"de\"",
                                            "\"\"", "false",  "true", "\"true\""};
    return json_loads(spellings[next_random(seed) % COUNT_OF(spellings)], JSON_DECODE_ANY, NULL);
}

static json_t *random_list(uint64_t *seed) {
    json_t *list = json_array();
    for (uint64_t count = next_random(seed) % 5; count > 0; count--)
        json_array_append_new(list, random_value(seed));
    return list;
}

static json_t *random_attributes(uint64_t *seed) {
    json_t *attributes = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t form = next_random(seed) % 8;
        if (form == 0) continue;
        json_object_set_new(attributes, names[i],
                            form == 1  ? json_null()
                            : form < 4 ? random_list(seed)
                                       : random_value(seed));
    }
    return attributes;
}

static json_t *random_condition(uint64_t *seed) {
    comparison how = next_random(seed) % (BELOW + 1);
    json_t *operand = how >= AT_LEAST ? json_integer((json_int_t)(next_random(seed) % 22) - 3)
                      : how >= IN     ? random_list(seed)
                                      : random_value(seed);
    const char *name = names[next_random(seed) % COUNT_OF(names)];
    return json_pack("{ssso}", "attribute", name, comparison_names[how], operand);
}

static json_t *page_of(json_t *rules) {
    json_t *contents = json_object();
    for (char id[] = "0"; *id < '0' + CONTENTS; ++*id) json_object_set_new(contents, id, json_string("{}"));
    int last = (int)json_array_size(rules) - 1;
    return json_pack("{sssososo}", "id", "page", "root", last < 0 ? json_string("0") : json_integer(last),
                     "rules", rules, "contents", contents);
}

static json_t *random_branch(uint64_t *seed, size_t below) {
    if (below > 0 && next_random(seed) % 2) return json_integer((json_int_t)(next_random(seed) % below));
    return json_sprintf("%d", (int)(next_random(seed) % CONTENTS));
}

/* Runs of tests with one way out, lists of alternatives and shared branches. A guide's own outcomes lead
 * down the spine, so that some users reach the very end. */
static json_t *random_page(uint64_t *seed, const json_t *guide) {
    size_t count = next_random(seed) % (next_random(seed) % 16 ? 24 : 3 * MAX_CHAIN_TESTS);
    uint64_t run_length = 1U << next_random(seed) % 12;
    json_t *rules = json_array();
    json_auto_t *way_out = random_branch(seed, 0);
    for (size_t i = 0; i < count; i++) {
        if (next_random(seed) % run_length == 0) {
            json_decref(way_out);
            way_out = random_branch(seed, i);
        }
        json_t *rule = json_pack("{sossss}", "if", random_condition(seed), "then", "then", "else", "else");
        if (next_random(seed) % 20 == 0) json_object_del(rule, "if");
        json_auto_t *alone = page_of(json_pack("[O]", rule));
        bool goes_then = strcmp(walk_plain_tree(alone, NULL, guide), "then") == 0;
        bool on_spine = i > 0 && (count > 24 || next_random(seed) % 4);
        json_object_set_new(rule, goes_then ? "then" : "else",
                            on_spine ? json_integer((json_int_t)i - 1) : random_branch(seed, i));
        json_object_set(rule, goes_then ? "else" : "then", way_out);
        if (next_random(seed) % (count + 2) < 2) json_object_set_new(rule, "end_ms", json_integer(1));
        json_array_append_new(rules, rule);
    }
    return page_of(rules);
}

static bool shows(const tree *page, user *who, const char *id) {
    return tree_decide(page, who) == tree_find_content(page, wr_str(id));
}

static void compare_with_plain_tree(long long memo_bytes) {
    segment_table table = SEGMENT_TABLE(memo_bytes);
    json_t *attributes[USERS + 1] = {0};
    user *users[USERS + 1] = {0}; /* the last is anonymous */
    for (uint64_t round = 0, seed = (uint64_t)memo_bytes + 1; round < 1500; round++) {
        /* Users outlive many pages, so their memos hold outcomes of segments that are gone. */
        for (size_t i = round ? round % USERS : 0; i < (round ? round % USERS + 1 : USERS); i++) {
            user_destroy(&table, users[i]);
            json_decref(attributes[i]);
            users[i] = user_create(attributes[i] = random_attributes(&seed), &(size_t){0});
        }
        json_auto_t *record = random_page(&seed, attributes[next_random(&seed) % USERS]);
        bool in_period[MAX_RULES];
        for (size_t i = 0; i < MAX_RULES; i++) in_period[i] = next_random(&seed) % 2;
        tree *page = tree_create(&table, record, in_period);
        for (size_t i = 0; i <= USERS; i++) {
            const char *expected = walk_plain_tree(record, in_period, attributes[i]);
            for (int again = 0; again < 2; again++) {
                if (!shows(page, users[i], expected)) fail_msg("round %d, user %zu", (int)round, i);
            }
        }
        tree_destroy(page);
    }
    for (size_t i = 0; i < USERS; i++) {
        user_destroy(&table, users[i]);
        json_decref(attributes[i]);
    }
    assert_null(table.by_tests);
    assert_int_equal(table.memo_room, memo_bytes);
}

static void segments_decide_as_the_plain_tree(void **) {
    compare_with_plain_tree(MEMO_BYTES);
}

static void segments_decide_as_the_plain_tree_with_little_memory(void **) {
    compare_with_plain_tree(1000);
}

/* Shows "1" to those whose age is at least `least`. With `one_way_out` the others get "0". */
static tree *chain_page(segment_table *table, int depth, int least, bool one_way_out) {
    json_t *rules = json_array();
    for (int i = 0; i < depth; i++) {
        json_t *next = i ? json_integer(i - 1) : json_string("1");
        json_array_append_new(rules, json_pack("{s{sssi}soso}", "if", "attribute", "age", "at_least",
                                               least - i, "then", next, "else",
                                               json_sprintf("%d", one_way_out ? 0 : 2 + i % 4)));
    }
    json_auto_t *record = page_of(rules);
    return tree_create(table, record, NULL);
}

static user *user_aged(int age) {
    json_auto_t *attributes = json_pack("{si}", "age", age);
    return user_create(attributes, &(size_t){0});
}

static void a_chain_is_worked_out_once_for_a_user_on_all_pages(void **) {
    for (int one_way_out = 0; one_way_out < 2; one_way_out++) {
        segment_table table = SEGMENT_TABLE(MEMO_BYTES);
        user *who = user_aged(500);
        tree *pages[200];
        for (int i = 0; i < 200; i++) pages[i] = chain_page(&table, 50, i % 100, one_way_out);
        for (int i = 0; i < 600; i++) assert_true(shows(pages[i % 200], who, "1"));
        assert_int_equal(table.worked_out, 100);
        for (int i = 0; i < 200; i++) tree_destroy(pages[i]);
        user_destroy(&table, who);
    }
}

static void a_null_or_nested_value_is_no_number(void **) {
    segment_table table = SEGMENT_TABLE(MEMO_BYTES);
    json_auto_t *attributes = json_loads("{\"age\": [null, {}, [7]]}", 0, NULL);
    user *who = user_create(attributes, &(size_t){0});
    tree *page = chain_page(&table, 1, 0, true);
    assert_true(shows(page, who, "0"));
    tree_destroy(page);
    user_destroy(&table, who);
}

typedef struct crowd {
    tree *pages[100];
    user *who;
    atomic_int wrong;
} crowd;

static void *decide_often(void *argument) {
    crowd *all = argument;
    for (int i = 0; i < 100000; i++)
        all->wrong += !shows(all->pages[i % 100], all->who, i % 100 <= 40 ? "1" : "0");
    return NULL;
}

static void threads_share_a_user_whose_memo_keeps_changing(void **) {
    segment_table table = SEGMENT_TABLE(200);
    crowd all = {.who = user_aged(40)};
    for (int i = 0; i < 100; i++) all.pages[i] = chain_page(&table, 3, i, true);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, decide_often, &all), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    assert_int_equal(all.wrong, 0);
    for (int i = 0; i < 100; i++) tree_destroy(all.pages[i]);
    user_destroy(&table, all.who);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_decide_as_the_plain_tree),
        cmocka_unit_test(segments_decide_as_the_plain_tree_with_little_memory),
        cmocka_unit_test(a_chain_is_worked_out_once_for_a_user_on_all_pages),
        cmocka_unit_test(a_null_or_nested_value_is_no_number),
        cmocka_unit_test(threads_share_a_user_whose_memo_keeps_changing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
