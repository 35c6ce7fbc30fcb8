/* A file or pipe with look-ahead. It holds one record at most, and waits for no byte that is not asked for.
 */
#ifndef EXAMPLES_COMMON_INPUT_H
#define EXAMPLES_COMMON_INPUT_H

#include <signal.h>
#include <windrow/base.h>

typedef struct input {
    int fd;
    const volatile sig_atomic_t *interrupted; /* ends a wait for more bytes */
    char *buffer;
    char *data; /* the bytes read and not yet taken */
    size_t size;
    uint64_t line; /* of `data`, from 1 */
    bool ended;
    const char *problem; /* why it ended early; the first one stands */
} input;

input input_open(int fd, const volatile sig_atomic_t *interrupted);
void input_close(input *in);

/* Reads until `size` is at least `wanted`, which moves `data`. False when the input ends first. */
bool input_need(input *in, size_t wanted);

/* The byte at `data + at`, or -1 past the end. */
static inline int input_peek(input *in, size_t at) {
    return at < in->size || input_need(in, at + 1) ? (unsigned char)in->data[at] : -1;
}

/* The bytes stay where they are until the next read. */
char *input_take(input *in, size_t size);

/* Ends the input, and returns false. */
bool input_fail(input *in, const char *problem);

#endif
