#include "codec/json/split.h"

#include "base/error.h"
#include "codec/split.h"

typedef struct splitter {
    wr_json_parser *parser;
    wr_json_part_fn visit;
    void *user;
    const char *start, *end;
    wr_json_value parsed;
    const char *problem;
} splitter;

static inline bool is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static inline const char *skip_blanks(const char *at, const char *end) {
    while (at < end && is_blank(*at)) at++;
    return at;
}

/* Files that were joined carry a byte order mark in the middle too. */
static inline const char *skip_blanks_and_marks(const char *at, const char *end) {
    while (at = skip_blanks(at, end), wr_starts_with(wr_between(at, end), "\xEF\xBB\xBF")) at += 3;
    return at;
}

static inline wr_text trimmed(const char *at, const char *end) {
    while (end > at && is_blank(end[-1])) end--;
    return wr_between(at, end);
}

static inline const char *line_end(const char *at, const char *end) {
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    return newline ? newline : end;
}

/* The quote that closes the string opened at `at`, if it is on the same line; else NULL. */
static inline const char *string_end(const char *at, const char *end) {
    for (at++; at < end && *at != '\n'; at++) {
        if (*at == '"') return at;
        if (*at == '\\' && at + 1 < end && at[1] != '\n') at++;
    }
    return NULL;
}

/* The first closing bracket, or comma if asked, that is not nested in what starts at `at`; else NULL.
 * It gives up at a line that starts too deep, so unclosed lines cannot each scan all that follows. */
static const char *find_delimiter(const char *at, const char *end, bool comma) {
    for (size_t depth = 0; at < end; at++) {
        char c = *at;
        if (c == '"') {
            at = string_end(at, end);
            if (!at) return NULL;
        } else if (c == '{' || c == '[') {
            depth++;
        } else if (c == '}' || c == ']') {
            if (depth-- == 0) return at;
        } else if (c == ',' && comma && depth == 0) {
            return at;
        } else if (c == '\n' && depth > WR_JSON_MAX_DEPTH) {
            return NULL;
        }
    }
    return NULL;
}

/* The end of the object or array at `at`, provided that its line ends there or starts another. */
static const char *container_end(const char *at, const char *end) {
    if (*at != '{' && *at != '[') return NULL;
    const char *close = find_delimiter(at + 1, end, false);
    if (!close || *close != (*at == '{' ? '}' : ']')) return NULL;
    const char *next = close + 1;
    while (next < end && *next != '\n' && is_blank(*next)) next++;
    return next == end || *next == '\n' || (*next == '{' && *at == '{') ? close + 1 : NULL;
}

/* A broken event takes with it the lines that continue it, or objects nested in it would count. */
static const char *broken_end(const splitter *self, const char *at) {
    const char *stop = line_end(at, self->end), *margin = at;
    if ((*at != '{' && *at != '[') || find_delimiter(at + 1, stop, false)) return stop;
    while (margin > self->start && (margin[-1] == ' ' || margin[-1] == '\t')) margin--;
    while (stop < self->end) {
        const char *next = skip_blanks(stop, self->end);
        if (next == self->end) break;
        const char *line = next;
        while (line[-1] != '\n') line--;
        bool closes = *next == '}' || *next == ']';
        if (next - line <= at - margin && !closes && *next != '"') break;
        stop = line_end(next, self->end);
    }
    return stop;
}

static inline wr_status parse(splitter *self, wr_text part) {
    return wr_json_parse(self->parser, part, &self->parsed, &self->problem);
}

static inline wr_status deliver(splitter *self, wr_text part, wr_status parsed) {
    if (parsed == WR_NO_MEMORY) return parsed;
    return self->visit(self->user, part, parsed == WR_OK ? &self->parsed : NULL, self->problem);
}

static wr_status split_array(splitter *self, const char *open, const char *end) {
    const char *close = end - 1;
    for (const char *at = open + 1; (at = skip_blanks(at, close)) < close;) {
        const char *stop = find_delimiter(at, close, true);
        if (!stop) stop = close;
        wr_text element = trimmed(at, stop);
        if (element.size) WR_TRY(deliver(self, element, parse(self, element)));
        if (stop == close) break;
        at = stop + 1;
    }
    return WR_OK;
}

/* For what is not a whole line: takes the next event or array and moves `*at` past it. */
static wr_status split_by_brackets(splitter *self, const char **at) {
    const char *start = *at;
    *at = container_end(start, self->end);
    if (*at && *start == '[') return split_array(self, start, *at);
    if (*at) {
        wr_text part = trimmed(start, *at);
        wr_status status = parse(self, part);
        /* What closes on its own line has swallowed no other. */
        if (status != WR_BAD_RECORD || !memchr(part.data, '\n', part.size))
            return deliver(self, part, status);
    }
    *at = broken_end(self, start);
    wr_text part = trimmed(start, *at);
    return deliver(self, part, parse(self, part));
}

wr_status wr_json_split(wr_json_parser *parser, wr_text text, wr_json_part_fn visit, void *user) {
    splitter self = {parser, visit, user, text.data, text.data + text.size, {0}, NULL};
    const char *at = self.start, *tried_until = self.start;
    while ((at = skip_blanks_and_marks(at, self.end)) < self.end) {
        wr_status status = WR_BAD_RECORD;
        if (*at == '{' && at >= tried_until) {
            tried_until = line_end(at, self.end);
            status = parse(&self, trimmed(at, tried_until));
        }
        if (status == WR_BAD_RECORD) {
            WR_TRY(split_by_brackets(&self, &at));
        } else {
            WR_TRY(deliver(&self, trimmed(at, tried_until), status));
            at = tried_until;
        }
    }
    return WR_OK;
}
