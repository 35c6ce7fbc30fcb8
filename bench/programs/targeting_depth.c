/* bench-targeting-depth USERS DECISIONS: the CPU time of a decision alone, without HTTP or the caches. */
#include "support.h"
#include "targeting/tree.h"

#include <math.h>
#include <time.h>

enum { PAGES = 1000, MEMO_BYTES = 128 << 20 };

typedef struct visit {
    uint32_t page, user;
} visit;

/* Everyone passes all tests but the last, which half do. Pages of one audience have equal tests. */
static json_t *create_condition(int from_last, int audience) {
    if (from_last == 0) return json_pack("{sssi}", "attribute", "group", "below", 5);
    if (from_last % 2) return json_pack("{sssi}", "attribute", "age", "below", 100 + audience + from_last);
    return json_pack("{sss[oo]}", "attribute", "country", "not_in", json_sprintf("X%d", audience),
                     json_sprintf("Y%d", from_last));
}

static tree *create_page(segment_table *table, int depth, int audience) {
    json_t *rules = json_array();
    for (int i = 0; i < depth; i++) {
        json_t *condition = create_condition(i, audience);
        json_t *next = i == 0 ? json_string("yes") : json_integer(i - 1);
        json_array_append_new(rules, json_pack("{sososs}", "if", condition, "then", next, "else", "no"));
    }
    json_auto_t *record = json_pack("{sssisos{ssss}}", "id", "page", "root", depth - 1, "rules", rules,
                                    "contents", "yes", "{}", "no", "{}");
    tree *page = tree_create(table, record, NULL);
    if (!page) errx(EXIT_FAILURE, "out of memory");
    return page;
}

static user *create_user(uint32_t number) {
    json_auto_t *attributes = json_pack("{sisssssi}", "age", 18 + number % 60, "country", "DE", "plan",
                                        "free", "group", number % 10);
    user *who = user_create(attributes, &(size_t){0});
    if (!who) errx(EXIT_FAILURE, "out of memory");
    return who;
}

static void measure(int depth, int audiences, uint32_t user_count, const visit *visits, size_t count) {
    segment_table table = SEGMENT_TABLE(MEMO_BYTES);
    tree *pages[PAGES];
    for (int i = 0; i < PAGES; i++) pages[i] = create_page(&table, depth, i % audiences);
    user **users = allocate(user_count, sizeof *users);
    for (uint32_t i = 0; i < user_count; i++) users[i] = create_user(i);
    wr_text subject = format_text("%d deep, %d audiences, alone", depth, audiences);
    for (int pass = 0; pass < 2; pass++) {
        clock_t began = clock();
        for (const visit *next = visits; next < visits + count; next++) {
            bool yes = *tree_decide(pages[next->page], users[next->user])->id.data == 'y';
            if (yes != (next->user % 10 < 5)) errx(EXIT_FAILURE, "a wrong decision");
        }
        report(subject.data, pass ? "ns, same visits again" : "ns, from empty memos",
               (double)(clock() - began) / CLOCKS_PER_SEC * 1e9 / (double)count);
    }
    for (uint32_t i = 0; i < user_count; i++) user_destroy(&table, users[i]);
    for (int i = 0; i < PAGES; i++) tree_destroy(pages[i]);
    free(users);
}

static uint32_t zipf_below(uint64_t *state, uint32_t bound) {
    return (uint32_t)pow(bound + 1.0, random_below(state, 1U << 30) / 0x1p30) - 1;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: bench-targeting-depth USERS DECISIONS");
    uint32_t users = (uint32_t)whole_number(argv[1]);
    size_t count = (size_t)whole_number(argv[2]);
    visit *visits = allocate(count, sizeof *visits);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        visits[i].page = zipf_below(&state, PAGES);
        visits[i].user = zipf_below(&state, users);
    }
    for (int audiences = 20; audiences <= PAGES; audiences *= 50) {
        measure(3, audiences, users, visits, count);
        measure(50, audiences, users, visits, count);
    }
    free(visits);
}
