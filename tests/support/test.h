/* cmocka, after the headers that it needs. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <windrow/windrow.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define assert_ok(call) assert_int_equal((call), WR_OK)

void assert_contains(const char *text, const char *part);

/* `settings` is lines of NAME=VALUE. */
wr_config *config_of(const char *settings);

/* The next number of a seeded sequence. */
uint64_t next_random(uint64_t *state);

#endif
