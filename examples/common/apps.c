#include "common/apps.h"

#include <ctype.h>
#include <stdio.h>

static bool is_name(wr_text text, size_t max_size) {
    for (size_t i = 0; i < text.size; i++) {
        unsigned char letter = text.data[i];
        if (!isalnum(letter) && letter != '.' && letter != '_' && letter != '-') return false;
    }
    return text.size > 0 && text.size <= max_size;
}

bool is_app_id(wr_text text) {
    return is_name(text, MAX_APP_ID_BYTES);
}

bool topic_of_app(char out[TOPIC_NAME_BYTES], const char *pattern, const char *app) {
    const char *place = strstr(pattern, APP_PLACEHOLDER);
    int size = place ? snprintf(out, TOPIC_NAME_BYTES, "%.*s%s%s", (int)(place - pattern), pattern, app,
                                place + strlen(APP_PLACEHOLDER))
                     : snprintf(out, TOPIC_NAME_BYTES, "%s", pattern);
    return size < TOPIC_NAME_BYTES && is_name(wr_str(out), TOPIC_NAME_BYTES);
}
