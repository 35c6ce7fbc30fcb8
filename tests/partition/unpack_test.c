/* A user's Protobuf messages. */
#include "support/rig.h"
#include "tree.pb-c.h"

static wr_status weigh(wr_partition *out, const wr_record *record, void *) {
    const Tree *tree;
    wr_status status = wr_unpack(out, record, &tree__descriptor, &tree);
    if (status != WR_OK) return status;
    while (tree->child) tree = tree->child;
    return wr_count(out, wr_str("m"), NULL, 0, tree->weight);
}

#define WEIGHT_7 "\x10\x07"
#define FRAME "\0\0\0\1\x2C"

static void schema_registry_framing_changes_nothing(void **) {
    const wr_text payloads[] = {BYTES(WEIGHT_7), BYTES(FRAME "\0" WEIGHT_7), BYTES(FRAME "\2\4" WEIGHT_7),
                                BYTES(FRAME "\6\2\0\x80\1" WEIGHT_7)};
    start_with(weigh, "");
    for (size_t i = 0; i < COUNT_OF(payloads); i++) assert_ok(try_feed(START_MS, payloads[i]));
    assert_rows(spilt(), "counter m count=4 sum=28");
}

static void an_empty_message_is_one_of_defaults(void **) {
    start_with(weigh, "");
    assert_ok(try_feed(START_MS, BYTES("")));
    assert_ok(try_feed(START_MS, BYTES(FRAME "\0")));
    assert_rows(spilt(), "counter m count=2 sum=0");
}

static void what_is_no_message_is_a_dead_letter_that_says_why(void **) {
    const struct {
        wr_text payload;
        const char *cause;
    } cases[] = {{wr_span(NULL, 0), "tombstone"},
                 {BYTES("\x10"), "not a Protobuf Tree"},
                 {BYTES("\0\0"), "frame"},
                 {BYTES(FRAME), "frame"},
                 {BYTES(FRAME "\1" WEIGHT_7), "frame"},
                 {BYTES(FRAME "\xFE\xFF\xFF\xFF\x0F" WEIGHT_7), "frame"}};
    start_with(weigh, "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(try_feed(START_MS, cases[i].payload));
        assert_contains(spilt()->letters[i].reason, cases[i].cause);
    }
    assert_rows(stored(), "");
}

/* Written from the innermost message outwards. */
static wr_text nested(size_t depth) {
    static char bytes[4 << 20];
    char *end = bytes + sizeof bytes, *at = memcpy(end - 2, WEIGHT_7, sizeof WEIGHT_7 - 1);
    while (depth-- > 0) {
        char head[8] = {0x0A};
        size_t head_size = 1;
        for (size_t size = (size_t)(end - at); size; size >>= 7)
            head[head_size++] = (char)((size & 0x7F) | (size > 0x7F ? 0x80 : 0));
        at = memcpy(at - head_size, head, head_size);
    }
    return wr_span(at, (size_t)(end - at));
}

static void deep_nesting_is_refused_before_the_stack_ends(void **) {
    start_with(weigh, "");
    assert_ok(try_feed(START_MS, nested(500000)));
    assert_ok(try_feed(START_MS, nested(100)));
    assert_rows(spilt(), "counter m count=1 sum=7");
    assert_contains(stored()->letters[0].reason, "nested too deeply");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVEN(schema_registry_framing_changes_nothing),
        DRIVEN(an_empty_message_is_one_of_defaults),
        DRIVEN(what_is_no_message_is_a_dead_letter_that_says_why),
        DRIVEN(deep_nesting_is_refused_before_the_stack_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
