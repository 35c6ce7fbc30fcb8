#include "common/text.h"

#include "common/program.h"

#include <errno.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

char *text_format_list(const char *format, va_list arguments) {
    char *text;
    return need_memory(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

void text_append(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    SCOPED_TEXT end = text_format_list(format, arguments);
    va_end(arguments);
    SCOPED_TEXT start = *text;
    *text = text_format("%s%s", start ? start : "", end);
}

bool text_matches(const char *text, const char *pattern) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) check(WR_NO_MEMORY, NULL);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

int64_t read_number(const char *flag, const char *text, int64_t least, int64_t most) {
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < least || number > most)
        die(EXIT_USAGE, "%s takes a number from %" PRId64 " to %" PRId64, flag, least, most);
    return number;
}
