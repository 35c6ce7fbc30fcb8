/* Random updates, spelt in random ways, against totals kept in a plain array. */
#include "support/outcome.h"

#include <stdio.h>

enum { KINDS = 4, NAMES = 3, TAG_SETS = 3, WINDOWS = 2, RECORDS = 200, RECORD_BYTES = 4096 };

typedef struct total {
    long count;
    double sum, last;
    unsigned members; /* one bit each */
} total;

typedef struct model {
    total totals[KINDS][NAMES][TAG_SETS][WINDOWS];
    size_t bad_lines;
    uint64_t seed;
} model;

static int pick(model *truth, int choices) {
    return (int)(next_random(&truth->seed) % (uint64_t)choices);
}

static void write_fields(FILE *text, model *truth, int tag_set, int window, int weight) {
    static const char *const tags[TAG_SETS][2] = {
        {"", "|#"}, {"|#a:1,b", "|#b,a:1"}, {"|#a:1:2", "|#a:1:2,"}};
    int first = pick(truth, 4);
    for (int i = 0; i < 4; i++) {
        int field = (first + i) % 4;
        if (field == 0) fputs(tags[tag_set][pick(truth, 2)], text);
        if (field == 1 && weight > 1) fprintf(text, "|@%g", 1.0 / weight);
        if (field == 2 && pick(truth, 4) == 0) fputs("|c:abc", text);
        if (field == 3 && window) fprintf(text, "|T%ld", (long)(START_MS / 1000 - 60));
    }
}

static void write_line(FILE *text, model *truth) {
    static const char *const types[KINDS][2] = {{"c", "c"}, {"g", "g"}, {"ms", "d"}, {"s", "s"}};
    int kind = pick(truth, KINDS), name = pick(truth, NAMES), tag_set = pick(truth, TAG_SETS);
    int window = pick(truth, WINDOWS), weight = 1 << pick(truth, 3);
    total after = truth->totals[kind][name][tag_set][window];

    fprintf(text, "m%d", name);
    for (int left = kind == WR_DISTINCT ? 1 : 1 + pick(truth, 3); left > 0; left--) {
        int number = pick(truth, 32);
        double value = kind == WR_DISTINCT ? number : (number - 8) / 4.0;
        fprintf(text, kind != WR_DISTINCT && pick(truth, 4) == 0 ? ":%e" : ":%g", value);
        after.count += kind == WR_HISTOGRAM ? weight : 1;
        after.sum += value * weight;
        after.last = value;
        after.members |= 1U << number;
    }
    if (kind != WR_DISTINCT && pick(truth, 20) == 0) {
        fputs(":oops", text);
        truth->bad_lines++;
    } else {
        truth->totals[kind][name][tag_set][window] = after;
    }
    fprintf(text, "|%s", types[kind][pick(truth, 2)]);
    write_fields(text, truth, tag_set, window, weight);
    fputs(pick(truth, 2) ? "\n" : "\r\n", text);
}

static void expect_row(outcome *expected, const model *truth, int kind, int name, int tag_set, int window) {
    static const char *const kinds[] = {"counter", "gauge", "histogram", "distinct"};
    static const char *const shown[] = {"sum", "last", "sum", "distinct"};
    static const char *const tags[] = {"", " a=1,b=", " a=1:2"};
    total one = truth->totals[kind][name][tag_set][window];
    double values[] = {one.sum, one.last, one.sum, __builtin_popcount(one.members)};
    if (one.count == 0) return;
    snprintf(expected->rows[expected->row_count++], KEPT_BYTES, "%s m%d%s%s count=%ld %s=%.15g", kinds[kind],
             name, tags[tag_set], window ? " -60" : "", one.count, shown[kind], values[kind]);
}

static void check_seed(uint64_t seed) {
    static char texts[RECORDS][RECORD_BYTES];
    static outcome expected;
    model truth = {.seed = seed};
    wr_text values[RECORDS];
    for (size_t i = 0; i < RECORDS; i++) {
        FILE *text = fmemopen(texts[i], RECORD_BYTES, "w");
        for (int left = 1 + pick(&truth, 20); left > 0; left--) write_line(text, &truth);
        fclose(text);
        values[i] = wr_str(texts[i]);
    }
    expected.row_count = 0;
    for (int i = 0; i < KINDS * NAMES * TAG_SETS * WINDOWS; i++)
        expect_row(&expected, &truth, i % KINDS, i / KINDS % NAMES, i / KINDS / NAMES % TAG_SETS,
                   i / KINDS / NAMES / TAG_SETS);
    sort_rows(&expected);

    const outcome *result = run_records(wr_dogstatsd_processor(), 1, wr_str("app"), values, RECORDS);
    assert_int_equal(result->letter_count, truth.bad_lines);
    assert_int_equal(result->row_count, expected.row_count);
    for (size_t i = 0; i < expected.row_count; i++) assert_string_equal(result->rows[i], expected.rows[i]);
}

static void random_lines_match_the_model(void **) {
    for (uint64_t seed = 1; seed <= 30; seed++) check_seed(seed);
}

/* Whatever a damaged line means, it must mean the same when its spelling is already known. */
static void a_damaged_line_reads_alike_known_or_new(void **) {
    static const char intact[] = "a:12|c|@0.5|#t:v|T1699999980", noise[] = ":|@#T,.-0cs ";
    uint64_t seed = 7;
    for (int round = 0; round < 1000; round++) {
        char line[sizeof intact];
        memcpy(line, intact, sizeof line);
        for (int i = 0; i < 2; i++)
            line[next_random(&seed) % (sizeof line - 1)] = noise[next_random(&seed) % (sizeof noise - 1)];
        wr_text damaged = wr_span(line, sizeof line - 1 - next_random(&seed) % 2 * (next_random(&seed) % 20));

        const outcome *result = run_record(wr_dogstatsd_processor(), damaged);
        size_t rows = result->row_count, letters = result->letter_count;
        assert_int_equal(letters, rows == 0);
        char series[KEPT_BYTES];
        memcpy(series, result->rows[0], sizeof series);

        result = run_records(wr_dogstatsd_processor(), 1, wr_str("app"), (wr_text[]){damaged, damaged}, 2);
        assert_int_equal(result->row_count, rows);
        assert_int_equal(result->letter_count, 2 * letters);
        if (rows) assert_memory_equal(result->rows[0], series, (size_t)(strstr(series, "count=") - series));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_lines_match_the_model),
        cmocka_unit_test(a_damaged_line_reads_alike_known_or_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
