/* Fails allocations on demand, in a program linked with the CMake target `failing_allocations`.
 *
 * The linker redirects only the calls in that program's own objects: windrow's and the test's. Shared
 * libraries (librdkafka, libpq, libc itself) allocate undisturbed. Any thread. */
#ifndef TESTS_SUPPORT_ALLOCATIONS_H
#define TESTS_SUPPORT_ALLOCATIONS_H

#include <stdint.h>

/* Of the allocations from now on, counted from 1, fails only that one, or that one and all later. */
void fail_allocation_once(uint64_t nth);
void fail_allocations_from(uint64_t nth);

/* Returns how many failed since the last of the calls above. */
uint64_t stop_failing_allocations(void);

/* While true, this thread's allocations neither fail nor count. Returns the earlier value. */
bool spare_allocations(bool is_spared);

#endif
