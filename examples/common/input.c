#include "common/input.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_BYTES = 256 * 1024, INTERRUPT_CHECK_MS = 100 };

input input_open(int fd, const volatile sig_atomic_t *interrupted) {
    /* Pages that no record reaches are never touched, so they cost nothing. */
    input in = {.fd = fd, .interrupted = interrupted, .line = 1};
    in.data = in.buffer = malloc(WR_MAX_RECORD_BYTES + READ_BYTES);
    if (!in.buffer) input_fail(&in, wr_status_text(WR_NO_MEMORY));
    return in;
}

void input_close(input *in) {
    free(in->buffer);
}

bool input_fail(input *in, const char *problem) {
    if (!in->problem) in->problem = problem;
    in->ended = true;
    return false;
}

static bool read_more(input *in) {
    if (in->size > WR_MAX_RECORD_BYTES) return input_fail(in, "a record has at most 16 MiB");
    if (*in->interrupted) return input_fail(in, "interrupted");
    struct pollfd readable = {.fd = in->fd, .events = POLLIN};
    if (poll(&readable, 1, INTERRUPT_CHECK_MS) <= 0) return true;

    if (in->data != in->buffer) in->data = memmove(in->buffer, in->data, in->size);
    ssize_t got = read(in->fd, in->data + in->size, READ_BYTES);
    if (got < 0) return errno == EINTR || errno == EAGAIN || input_fail(in, strerror(errno));
    in->size += (size_t)got;
    in->ended = got == 0;
    return !in->ended;
}

bool input_need(input *in, size_t wanted) {
    while (in->size < wanted) {
        if (in->ended || !read_more(in)) return false;
    }
    return true;
}

char *input_take(input *in, size_t size) {
    char *taken = in->data, *end = taken + size;
    for (const char *at = taken; (at = memchr(at, '\n', end - at)); at++) in->line++;
    in->data = end;
    in->size -= size;
    return taken;
}
