#include "base/text_file.h"

#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_FILE_BYTES = 1024 * 1024 };
#define BLANKS " \t\n"

static wr_status read_whole(char *text, const char *path, const char *shown, wr_error *error) {
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    int failure = !file || ferror(file) ? errno : 0;
    if (file) fclose(file);
    if (failure) return wr_fail(error, WR_MISUSE, "cannot read %s: %s", shown, strerror(failure));
    if (size > MAX_FILE_BYTES) return wr_fail(error, WR_MISUSE, "%s may have at most 1 MiB", shown);
    if (memchr(text, '\0', size))
        return wr_fail(error, WR_MISUSE, "%s is UTF-16 or not text; save it as UTF-8", shown);
    return WR_OK;
}

static void make_plain(char *text) {
    const size_t mark_size = strlen(WR_BYTE_ORDER_MARK);
    const char *from = text + (strncmp(text, WR_BYTE_ORDER_MARK, mark_size) == 0 ? mark_size : 0);
    for (; *from; from++) {
        if (from[0] != '\r')
            *text++ = *from;
        else if (from[1] != '\n')
            *text++ = '\n';
    }
    *text = '\0';
}

wr_status wr_text_file_read(char **out, const char *path, const char *shown, wr_error *error) {
    *out = NULL;
    char *text = calloc(1, MAX_FILE_BYTES + 1);
    if (!text) return wr_fail_no_memory(error);
    wr_status status = read_whole(text, path, shown, error);
    if (status != WR_OK) {
        free(text);
        return status;
    }
    make_plain(text);
    *out = text;
    return WR_OK;
}

wr_status wr_secret_file_read(char **out, const char *path, const char *shown, wr_error *error) {
    wr_status status = wr_text_file_read(out, path, shown, error);
    if (!*out) return status;
    const char *start = *out + strspn(*out, BLANKS), *end = *out + strlen(*out);
    while (end > start && strchr(BLANKS, end[-1])) end--;
    size_t size = 0;
    if (*start) {
        while (start > *out && start[-1] != '\n') start--;
        size = (size_t)(end - start) + strcspn(end, "\n");
    }
    memmove(*out, start, size);
    (*out)[size] = '\0';
    if (size > 0) return WR_OK;
    free(*out);
    *out = NULL;
    return wr_fail(error, WR_MISUSE, "%s is empty", shown);
}
