#include "aggregate/identity.h"

#include "aggregate/text.h"
#include "base/error.h"

static inline int compare_texts(wr_text a, wr_text b) {
    size_t shared = a.size < b.size ? a.size : b.size;
    for (size_t at = 0; at < shared; at++)
        if (a.data[at] != b.data[at]) return (uint8_t)a.data[at] - (uint8_t)b.data[at];
    return (a.size > b.size) - (a.size < b.size);
}

static inline int compare_tags(const wr_tag *a, const wr_tag *b) {
    int order = compare_texts(a->name, b->name);
    return order ? order : compare_texts(a->value, b->value);
}

/* An insertion sort that drops repeats: series have few tags. */
__attribute__((noinline)) static size_t sort_tags(wr_tag *sorted, const wr_tag *tags, size_t count) {
    size_t kept = 0;
    for (const wr_tag *tag = tags; tag < tags + count; tag++) {
        size_t place = kept;
        int order = 1;
        while (place > 0 && (order = compare_tags(tag, &sorted[place - 1])) < 0) place--;
        if (order == 0) continue;
        wr_tag moving = *tag;
        for (; place < kept; place++) {
            wr_tag displaced = sorted[place];
            sorted[place] = moving;
            moving = displaced;
        }
        sorted[kept++] = moving;
    }
    return kept;
}

static inline char *put_text(char *at, wr_text text, bool *plain) {
    *plain &= wr_copy_plain(at, text);
    at[text.size] = '\0';
    return at + text.size + 1;
}

__attribute__((noinline)) static bool is_storable(wr_text name, const wr_tag *tags, size_t tag_count) {
    for (size_t i = 0; i < tag_count; i++)
        if (!wr_text_is_storable(tags[i].name) || !wr_text_is_storable(tags[i].value)) return false;
    return wr_text_is_storable(name);
}

__attribute__((cold)) static wr_status over_limit(wr_error *reason, const char *what, size_t size,
                                                  int limit) {
    return wr_fail(reason, WR_BAD_RECORD, "%s is %zu, over the limit of %d", what, size, limit);
}

__attribute__((noinline)) static wr_status check_sizes(wr_text name, const wr_tag *tags, size_t tag_count,
                                                       size_t text_size, wr_error *reason) {
    if (name.size == 0) return wr_fail(reason, WR_BAD_RECORD, "the metric has no name");
    if (name.size > WR_MAX_NAME_BYTES)
        return over_limit(reason, "the metric name's length", name.size, WR_MAX_NAME_BYTES);
    for (const wr_tag *tag = tags; tag_count > 0; tag++, tag_count--) {
        if (tag->name.size > WR_MAX_NAME_BYTES)
            return over_limit(reason, "a tag name's length", tag->name.size, WR_MAX_NAME_BYTES);
        if (tag->value.size > WR_MAX_TAG_VALUE_BYTES)
            return over_limit(reason, "a tag value's length", tag->value.size, WR_MAX_TAG_VALUE_BYTES);
    }
    if (text_size > WR_MAX_SERIES_BYTES)
        return over_limit(reason, "the length of key, name and tags", text_size, WR_MAX_SERIES_BYTES);
    return WR_OK;
}

static inline bool are_in_order(const wr_tag *tags, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (compare_tags(&tags[i - 1], &tags[i]) >= 0) return false;
    return true;
}

wr_status wr_identity_append(wr_buffer *out, wr_kind kind, wr_text key, wr_text name, const wr_tag *tags,
                             size_t tag_count, wr_error *reason) {
    if (tag_count > WR_MAX_TAGS) return over_limit(reason, "the number of tags", tag_count, WR_MAX_TAGS);
    size_t text_size = key.size + name.size;
    for (size_t i = 0; i < tag_count; i++) text_size += tags[i].name.size + tags[i].value.size;
    if (name.size == 0 || text_size > WR_MAX_NAME_BYTES)
        WR_TRY(check_sizes(name, tags, tag_count, text_size, reason));
    if (!wr_buffer_reserve(out, 3 + text_size + 2 * tag_count)) return WR_NO_MEMORY;

    wr_tag sorted[WR_MAX_TAGS];
    if (!are_in_order(tags, tag_count)) {
        tag_count = sort_tags(sorted, tags, tag_count);
        tags = sorted;
    }
    bool plain = true;
    char *at = out->data + out->size;
    *at++ = (char)kind;
    at = put_text(put_text(at, key, &(bool){true}), name, &plain);
    for (size_t i = 0; i < tag_count; i++)
        at = put_text(put_text(at, tags[i].name, &plain), tags[i].value, &plain);
    if (!plain && !is_storable(name, tags, tag_count))
        return wr_fail(reason, WR_BAD_RECORD, "the metric's name or a tag is not UTF-8, or holds a NUL byte");
    out->size = (size_t)(at - out->data);
    return WR_OK;
}

static bool take_text(const char **at, const char *end, wr_text *text) {
    if (*at == end) return false;
    *text = wr_str(*at);
    *at += text->size + 1;
    return true;
}

bool wr_identity_split(wr_text identity, wr_identity_parts *parts) {
    if (identity.size < 3 || (uint8_t)identity.data[0] > WR_DISTINCT || identity.data[identity.size - 1])
        return false;
    const char *at = identity.data + 1, *end = identity.data + identity.size;
    parts->kind = wr_identity_kind(identity);
    if (!take_text(&at, end, &parts->key) || !take_text(&at, end, &parts->name)) return false;
    for (parts->tag_count = 0; at < end && parts->tag_count < WR_MAX_TAGS; parts->tag_count++) {
        wr_tag *tag = &parts->tags[parts->tag_count];
        if (!take_text(&at, end, &tag->name) || !take_text(&at, end, &tag->value)) return false;
    }
    return at == end;
}
