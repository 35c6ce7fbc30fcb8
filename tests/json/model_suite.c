/* Random events, spelt and packed at random, against totals added up as they are made. */
#include "json/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WINDOWS = 4, KEYS = 3, STATUSES = 4, FIRST_SECOND = 1772582400, RECORDS = 3000 };

typedef struct totals {
    int64_t events, sizes, size_sum;
} totals;

typedef struct model {
    uint64_t seed;
    totals expected[WINDOWS][KEYS][STATUSES], stored[WINDOWS][KEYS][STATUSES]; /* status 0 is none */
    size_t dead_letters;
} model;

static int pick(model *self, int choices) {
    return (int)((next_random(&self->seed) >> 16) % (uint64_t)choices);
}

static void spell_time(model *self, char *to, size_t room, time_t time) {
    const char *endings[] = {"", ".999", "999", "999999", "999999999"};
    const char *patterns[] = {"\"%FT%T.5+02:00\"", "\"%Y/%m/%d %T +0200\"", "\"%d/%b/%Y:%T +0200\""};
    const char *quote = pick(self, 2) ? "\"" : "";
    time_t local = time + 7200;
    struct tm parts;
    if (pick(self, 2))
        snprintf(to, room, "%s%lld%s%s", quote, (long long)time, endings[pick(self, 5)], quote);
    else
        assert_true(strftime(to, room, patterns[pick(self, 3)], gmtime_r(&local, &parts)) > 0);
}

static void write_event(model *self, FILE *record) {
    int second = pick(self, WINDOWS * 60), key = pick(self, KEYS), status = pick(self, STATUSES);
    int size = pick(self, 2000001) - 1000000;
    bool wanted = pick(self, 5), has_size = pick(self, 4), has_time = pick(self, 20),
         bad_size = !pick(self, 20);
    const char *blanks[] = {"\"size\":null", "\"size\":\"\"", "\"size\":\"-\"", "\"sizes\":5"};
    const char *quote = pick(self, 2) ? "\"" : "";
    bool nested = pick(self, 2);

    char members[6][96], time[64];
    spell_time(self, time, sizeof time, FIRST_SECOND + second);
    snprintf(members[0], sizeof *members, "\"%s\":%s", has_time ? "at" : "At", time);
    snprintf(members[1], sizeof *members, "\"id\":%s%d%s", quote, key, quote);
    snprintf(members[2], sizeof *members, "\"http%s%s\":%s%d%s%s", nested ? "\":{\"" : ".",
             status ? "status" : "other", quote, status, quote, nested ? "}" : "");
    snprintf(members[3], sizeof *members, "\"size\":%s%d%s", quote, size, quote);
    if (bad_size || !has_size)
        snprintf(members[3], sizeof *members, "%s", bad_size ? "\"size\":\"big\"" : blanks[pick(self, 4)]);
    snprintf(members[4], sizeof *members, "\"live\":%s", wanted ? "true" : "false");
    snprintf(members[5], sizeof *members, "\"noise\":[{\"size\":9},\"]},\\\"\\n\"]");

    const char *gap = pick(self, 3) ? "" : "\r\n  ";
    int first = pick(self, 6);
    for (int i = 0; i < 6; i++) fprintf(record, "%c%s%s", i ? ',' : '{', gap, members[(first + i) % 6]);
    fputs("}", record);

    if (!wanted) return;
    if (!has_time || bad_size) {
        self->dead_letters++;
        return;
    }
    totals *cell = &self->expected[second / 60][key][status];
    cell->events++;
    cell->sizes += has_size;
    cell->size_sum += has_size ? size : 0;
}

static void feed_record(model *self, run *into) {
    char *bytes;
    size_t size;
    FILE *record = open_memstream(&bytes, &size);
    bool array = pick(self, 2);
    fprintf(record, "%s%s", pick(self, 9) ? "" : "\xEF\xBB\xBF", array ? "[" : "");
    for (int left = 1 + pick(self, 4); left > 0; left--) {
        write_event(self, record);
        if (left > 1) fputs(array ? ", " : "\n", record);
    }
    fputs(array ? "]" : "\r\n", record);
    assert_int_equal(fclose(record), 0);
    run_feed(into, wr_span(bytes, size));
    free(bytes);
}

static void add_row(void *user, const wr_row *row) {
    model *self = user;
    int64_t window = (row->window_start_ms / 1000 - FIRST_SECOND) / 60;
    assert_in_range(window, 0, WINDOWS - 1);
    totals *cell =
        &self->stored[window][row->key.data[0] - '0'][row->tag_count ? row->tags[0].value.data[0] - '0' : 0];
    if (row->name.data[0] == 'e') {
        cell->events += row->count;
    } else {
        cell->sizes += row->count;
        cell->size_sum += (int64_t)row->whole_low;
    }
}

static void totals_match_the_model_across_restarts(void **) {
    for (uint64_t seed = 1; seed <= 5; seed++) {
        model self = {.seed = seed};
        run driven;
        run_start(&driven,
                  "json.time=at\njson.key=id\njson.tag=http.status\njson.sum=size\njson.where=live=true");
        for (int i = 0; i < RECORDS; i++) {
            feed_record(&self, &driven);
            if (pick(&self, 500)) continue;
            assert_ok(wr_driver_revoke(driven.driver, 0));
            assert_ok(wr_driver_assign(driven.driver, 0));
        }
        run_store(&driven);
        wr_driver_rows(driven.driver, add_row, &self);
        assert_int_equal(driven.dead_letters, self.dead_letters);
        assert_memory_equal(self.stored, self.expected, sizeof self.expected);
        run_end(&driven);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_match_the_model_across_restarts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
