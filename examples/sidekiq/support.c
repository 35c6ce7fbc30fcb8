#include "sidekiq/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

char *extend(bytes *to, size_t more) {
    if (!to->data || more > to->capacity - to->size) {
        to->capacity = 2 * (to->size + more) + 1;
        to->data = need_memory(realloc(to->data, to->capacity));
    }
    to->size += more;
    return to->data + to->size - more;
}

void append_decimal(bytes *to, uint64_t units, int decimals) {
    char digits[32], *end = digits + sizeof digits, *at = end;
    for (int place = 0; units || place <= decimals; place++, units /= 10) {
        if (place && place == decimals) *--at = '.';
        *--at = (char)('0' + units % 10);
    }
    append(to, wr_span(at, (size_t)(end - at)));
}

number_text spell(int64_t number) {
    number_text spelt;
    snprintf(spelt.text, sizeof spelt.text, "%" PRId64, number);
    return spelt;
}

int64_t wall_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

wr_status fail(wr_error *error, wr_status status, const char *format, ...) {
    FORMAT_ARGUMENTS(error->message, format);
    return status;
}
