#include "codec/json/date.h"
#include "support/test.h"

#include <stdio.h>
#include <time.h>

enum { DAY = 1431820800, MINUTE = DAY + 8 * 3600 + 5 * 60, SECOND = MINUTE + 32 }; /* 2015-05-17 08:05:32 */

static bool read_with(const char *pattern, const char *text, wr_moment *moment) {
    if (!pattern) return wr_date_read(wr_str(text), moment);
    wr_date_pattern compiled;
    assert_ok(wr_date_pattern_compile(&compiled, pattern, NULL));
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    bool read = wr_date_pattern_read(&compiled, locale, wr_str(text), moment);
    freelocale(locale);
    return read;
}

static void assert_reads(const char *pattern, const char *text, int64_t seconds, int nanoseconds) {
    wr_moment moment = {0};
    if (!read_with(pattern, text, &moment) || moment.seconds != seconds || moment.nanoseconds != nanoseconds)
        fail_msg("%s gave %lld.%09d", text, (long long)moment.seconds, moment.nanoseconds);
}

static void spellings_of_one_second_agree(void **) {
    const char *spellings[] = {"2015-05-17T08:05:32Z",          "2015-05-17t08:05:32z",
                               "2015-05-17 08:05:32",           "2015/5/17 8:05:32",
                               "2015.05.17 08:05:32",           " 2015-05-17 08:05:32 ",
                               "2015-05-17T13:50:32+05:45",     "2015-05-16T23:05:32-0900",
                               "2015-05-17 10:05:32+02",        "2015-05-17 08:05:32 UTC",
                               "2015-05-17 08:05:32 +0000 UTC", "2015-05-17 10:05:32 GMT+0200",
                               "2015/05/17 8:05:32 AM",         "2015-05-17 8:05:32 pm +12:00",
                               "17/May/2015:08:05:32 +0000",    "[17/MAY/2015:01:05:32 -0700]",
                               "Sun, 17 May 2015 08:05:32 GMT", "2015-May-17 08:05:32"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) assert_reads(NULL, spellings[i], SECOND, 0);
}

static void dates_may_stop_at_any_precision(void **) {
    assert_reads(NULL, "2015-05-17", DAY, 0);
    assert_reads(NULL, "2015/05/17 08:05", MINUTE, 0);
    assert_reads(NULL, "2015-05-17T08:05Z", MINUTE, 0);
    assert_reads(NULL, "2015-05-17 12:00 AM", DAY, 0);
    assert_reads(NULL, "2015-05-17 08:05:32,5", SECOND, 500000000);
    assert_reads(NULL, "2015-05-17T08:05:32.999999999999Z", SECOND, 999999999);
    assert_reads(NULL, "2015-05-17T08:05:60Z", MINUTE + 59, 999999999);
}

static void impossible_and_unclear_dates_are_refused(void **) {
    const char *texts[] = {"",
                           "2015",
                           "2015-05",
                           "2015-13-01",
                           "2015-02-29",
                           "2100-02-29",
                           "2015-04-31",
                           "2015-05-00",
                           "0000-01-01",
                           "2015-05-17T",
                           "2015-05-17 24:00",
                           "2015-05-17 08:60",
                           "2015-05-17 08:05:61",
                           "2015-05-17 08:05:32.",
                           "2015-05-17 13:05 PM",
                           "2015-05-17 08:05:32 EST",
                           "2015-05-17 08:05:32+24:00",
                           "2015-05-17 08:05:32Z junk",
                           "2015-05-170",
                           "03/04/2026",
                           "15-05-17",
                           "17/May/15",
                           "1431849932"};
    wr_moment moment;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (read_with(NULL, texts[i], &moment)) fail_msg("%s was read", texts[i]);
}

static void patterns_read_the_rest(void **) {
    assert_reads("%d/%m/%Y", "17/05/2015", DAY, 0);
    assert_reads("%-m/%-d/%y %H:%M:%S %z", "5/17/15 10:05:32 +0200", SECOND, 0);
    assert_reads("%m/%d/%Y %I:%M:%S.%f %p", "05/17/2015 08:05:32.25 PM", SECOND + 12 * 3600, 250000000);
    assert_reads("%a %b %e %T %Z %Y", "Sun May 17 08:05:32 UTC 2015", SECOND, 0);
    assert_reads("%Y-%j", "2015-137", DAY, 0);
    assert_reads("%s", "1431849932", SECOND, 0);
    wr_moment moment;
    assert_false(read_with("%d/%m/%Y", "31/04/2015", &moment));
    assert_false(read_with("%d/%m/%Y", "17/05/2015 08:05", &moment));
    assert_false(read_with("%F %T %Z", "2015-05-17 08:05:32 EST", &moment));
}

static void random_times_agree_with_libc(void **) {
    const char *patterns[] = {"%FT%T%z", "%Y/%m/%d %T %z", "%d/%b/%Y:%T %z", "%d %B %Y %I:%M:%S %p %z"};
    uint64_t seed = 1;
    for (size_t i = 0; i < 20000; i++) {
        time_t time = (time_t)(next_random(&seed) % 7300000000);
        long offset = ((long)(next_random(&seed) % 105) - 48) * 900;
        time_t local = time + offset;
        struct tm parts;
        gmtime_r(&local, &parts);
        parts.tm_gmtoff = offset;
        char text[64];
        const char *pattern = patterns[i % COUNT_OF(patterns)];
        assert_true(strftime(text, sizeof text, pattern, &parts) > 0);
        assert_reads(NULL, text, time, 0);
        assert_reads(pattern, text, time, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_second_agree),
        cmocka_unit_test(dates_may_stop_at_any_precision),
        cmocka_unit_test(impossible_and_unclear_dates_are_refused),
        cmocka_unit_test(patterns_read_the_rest),
        cmocka_unit_test(random_times_agree_with_libc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
