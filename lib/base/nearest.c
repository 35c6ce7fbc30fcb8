#include "base/nearest.h"

#include <ctype.h>
#include <sys/param.h>

enum { COMPARED_BYTES = 128 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t edit_distance(wr_text a, wr_text b) {
    size_t rows = MIN(a.size, COMPARED_BYTES), columns = MIN(b.size, COMPARED_BYTES);
    size_t table[3][COMPARED_BYTES + 1] = {{0}}; /* the last three rows */
    for (size_t j = 0; j <= columns; j++) table[0][j] = j;
    for (size_t i = 1; i <= rows; i++) {
        size_t *row = table[i % 3];
        const size_t *above = table[(i + 2) % 3], *two_above = table[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= columns; j++) {
            size_t changed = above[j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]);
            row[j] = MIN(changed, MIN(above[j], row[j - 1]) + 1);
            bool swapped = i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                           same_letter(a.data[i - 2], b.data[j - 1]);
            if (swapped) row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return table[rows % 3][columns];
}

bool wr_nearest_offer(wr_nearest *nearest, wr_text candidate) {
    size_t distance = edit_distance(nearest->wanted, candidate);
    if (distance >= nearest->distance) return false;
    nearest->best = candidate;
    nearest->distance = distance;
    return true;
}

bool wr_nearest_is_close(const wr_nearest *nearest) {
    return nearest->best.data && nearest->distance <= MAX(nearest->wanted.size, nearest->best.size) / 2;
}
