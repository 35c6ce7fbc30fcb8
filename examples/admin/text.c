#include "admin/text.h"

#include "common/program.h"

#include <wchar.h>
#include <wctype.h>

static bool sets_direction(wchar_t character) {
    return character == 0x061C || character == 0x200E || character == 0x200F ||
           (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

char *printable(wr_text bytes) {
    static const char *const named[256] = {['\n'] = "\\n", ['\r'] = "\\r", ['\t'] = "\\t", ['\\'] = "\\\\"};
    char *text = need_memory(malloc(4 * bytes.size + 1)), *out = text;
    for (size_t at = 0, size; at < bytes.size; at += size) {
        unsigned char byte = bytes.data[at];
        wchar_t character = 0;
        size = mbrtowc(&character, bytes.data + at, bytes.size - at, &(mbstate_t){0});
        if (!named[byte] && size <= 4 && iswprint(character) && !sets_direction(character)) {
            out = mempcpy(out, bytes.data + at, size);
        } else {
            out = named[byte] ? stpcpy(out, named[byte]) : out + sprintf(out, "\\x%02x", byte);
            size = 1;
        }
    }
    *out = '\0';
    return text;
}

int text_width(const char *text) {
    int width = 0;
    wchar_t character;
    for (int size; (size = mbtowc(&character, text, MB_CUR_MAX)) > 0; text += size)
        width += wcwidth(character);
    return width;
}

void print_line(const char *prefix, wr_text bytes) {
    SCOPED_TEXT text = printable(bytes);
    printf("%s%s\n", prefix, text);
}

void print_json(json_t *value) {
    SCOPED_TEXT line = need_memory(json_dumps(need_memory(value), JSON_ENSURE_ASCII));
    puts(line);
    json_decref(value);
}
