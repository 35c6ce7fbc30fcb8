#include "targeting/load.h"

#include "targeting/fields.h"
#include "targeting/page_reader.h"

#include <stdio.h>

enum { MAX_CONTENT_BYTES = 64 * 1024 };

/* A content or a user is stored as it is spelt, so no number in it is rounded. */
static void load_object(json_reader *from, database *to, kind what) {
    place where = reader_place(from);
    wr_text spelling;
    json_auto_t *object = reader_value(from, &spelling);
    if (!json_is_object(object))
        refuse(where, "expected a %s, in braces", what == USERS ? "user" : "content");
    json_auto_t *id =
        checked_id(json_object_get(object, "id"), what == USERS ? "a user's id" : "a content's id", where);
    if (checked_deletion(json_object_get(object, "delete"), where)) spelling = wr_span(NULL, 0);
    if (what == USERS) check_attributes(object, where);
    if (what == CONTENTS && spelling.size > MAX_CONTENT_BYTES) refuse(where, "a content has at most 64 KiB");
    database_stage(to, what, json_string_value(id), spelling, where);
}

static void load_file(const char *path, database *to, size_t *counts) {
    static const char *const lists[] = {[CONTENTS] = "contents", [PAGES] = "pages", [USERS] = "users", NULL};
    json_reader from = reader_open(path);
    reader_enter(&from, '{', "an object with the lists \"contents\", \"pages\" or \"users\"");
    unsigned seen = 0;
    for (int what; (what = reader_next_member(&from, lists, &seen)) >= 0;) {
        reader_enter(&from, '[', "a list");
        for (; reader_next_element(&from); counts[what]++) {
            if (what == PAGES)
                load_page(&from, to);
            else
                load_object(&from, to, what);
        }
    }
    reader_close(&from);
}

int load(wr_config *config, char **paths) {
    database to = database_begin(config);
    size_t counts[KINDS] = {0};
    for (; *paths; paths++) load_file(*paths, &to, counts);
    database_commit(&to);
    printf("Loaded contents: %zu, pages: %zu, users: %zu\n", counts[CONTENTS], counts[PAGES], counts[USERS]);
    return 0;
}
