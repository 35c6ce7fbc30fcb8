#include "base/release.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_BYTES = 128 * 1024 };

void wr_release(void *block) {
    size_t size = block ? malloc_usable_size(block) : 0;
    if (size >= LARGE_BYTES) {
        size_t page = (size_t)getpagesize(), head = -(uintptr_t)block % page;
        madvise((char *)block + head, (size - head) / page * page, MADV_DONTNEED);
    }
    free(block);
}
