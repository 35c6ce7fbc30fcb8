#include "codec/json/parser.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <simdjson.h>

using simdjson::dom::element;
using simdjson::dom::element_type;

struct wr_json_parser {
    simdjson::dom::parser dom;
};

static_assert(sizeof(element) <= sizeof(wr_json_value::container) && std::is_trivially_copyable_v<element>);

static inline wr_text text_of(std::string_view view) {
    return wr_span(view.data(), view.size());
}

[[gnu::always_inline]] static inline void convert(element from, wr_json_value *to) {
    element_type type = from.type();
    if (type == element_type::STRING) {
        to->type = WR_JSON_STRING;
        to->string = text_of(from.get_string().value_unsafe());
    } else if (type == element_type::INT64) {
        to->type = WR_JSON_INTEGER;
        to->integer = from.get_int64().value_unsafe();
    } else if (type == element_type::DOUBLE) {
        to->type = WR_JSON_REAL;
        to->real = from.get_double().value_unsafe();
    } else if (type == element_type::OBJECT || type == element_type::ARRAY) {
        to->type = type == element_type::OBJECT ? WR_JSON_OBJECT : WR_JSON_ARRAY;
        memcpy(to->container, &from, sizeof from);
    } else if (type == element_type::BOOL) {
        to->type = WR_JSON_BOOLEAN;
        to->boolean = from.get_bool().value_unsafe();
    } else if (type == element_type::UINT64) {
        to->type = WR_JSON_UNSIGNED;
        to->unsigned_integer = from.get_uint64().value_unsafe();
    } else {
        to->type = WR_JSON_NULL;
    }
}

static const char *describe(simdjson::error_code error) {
    static_assert(WR_JSON_MAX_DEPTH == 64);
    switch (error) {
    case simdjson::DEPTH_ERROR:
        return "its depth is over the limit of 64";
    case simdjson::NUMBER_ERROR:
        return "a number is malformed, or too large for a double";
    case simdjson::TAPE_ERROR:
        return "it is cut short, has a comma or bracket out of place, or holds what JSON lacks, such as NaN, "
               "Infinity, a comment or unquoted text";
    case simdjson::UTF8_ERROR:
        return "it is not UTF-8";
    default:
        return simdjson::error_message(error);
    }
}

wr_json_parser *wr_json_parser_create(void) {
    std::unique_ptr<wr_json_parser> parser(new (std::nothrow) wr_json_parser);
    /* simdjson refuses the depth that it is given, not the one after. */
    if (!parser || parser->dom.allocate(1024, WR_JSON_MAX_DEPTH + 1)) return nullptr;
    return parser.release();
}

void wr_json_parser_destroy(wr_json_parser *parser) {
    delete parser;
}

/* Returns the end of what it wrote, which is at most an eighth longer than `text`. */
static char *quote_wide_integers(std::string_view text, char *to) {
    bool in_string = false;
    while (!text.empty()) {
        size_t size = in_string ? 1 + (text[0] == '\\') : text.find_first_not_of("0123456789+-.eE");
        std::string_view token = text.substr(0, std::max<size_t>(size, 1));
        in_string ^= token == "\"";
        wr_json_value number;
        bool wide = token.find_first_of(".eE") == token.npos && token[0] != '0' &&
                    wr_json_read_number(text_of(token), &number) && number.type == WR_JSON_REAL;
        if (wide) *to++ = '"';
        to = std::copy(token.begin(), token.end(), to);
        if (wide) *to++ = '"';
        text.remove_prefix(token.size());
    }
    return to;
}

/* simdjson refuses a whole event for one integer beyond 64 bits, such as an id that nobody asked for. */
[[gnu::cold]] static simdjson::error_code parse_with_wide_integers(wr_json_parser *parser, wr_text text,
                                                                   element &parsed) {
    std::unique_ptr<char[]> copy(new (std::nothrow) char[text.size + text.size / 8]);
    if (!copy) return simdjson::MEMALLOC;
    const char *end = quote_wide_integers({text.data, text.size}, copy.get());
    return parser->dom.parse(copy.get(), static_cast<size_t>(end - copy.get())).get(parsed);
}

wr_status wr_json_parse(wr_json_parser *parser, wr_text text, wr_json_value *root, const char **problem) {
    element parsed;
    simdjson::error_code error = parser->dom.parse(text.data, text.size).get(parsed);
    /* The code for such an integer differs between simdjson's versions. */
    if (error && error != simdjson::MEMALLOC) error = parse_with_wide_integers(parser, text, parsed);
    if (error == simdjson::MEMALLOC) return WR_NO_MEMORY;
    if (error) {
        *problem = describe(error);
        return WR_BAD_RECORD;
    }
    convert(parsed, root);
    return WR_OK;
}

void wr_json_each(const wr_json_value *container, wr_json_visit_fn visit, void *user) {
    wr_json_each_sized(container, UINT64_MAX, visit, user);
}

void wr_json_each_sized(const wr_json_value *container, uint64_t sizes, wr_json_visit_fn visit, void *user) {
    element parent;
    memcpy(static_cast<void *>(&parent), container->container, sizeof parent);
    wr_json_value value;
    if (container->type == WR_JSON_OBJECT) {
        simdjson::dom::object members = parent.get_object().value_unsafe();
        for (auto member : members) {
            if (!(sizes >> member.key.size() % 64 & 1)) continue;
            convert(member.value, &value);
            visit(user, text_of(member.key), &value);
        }
    } else {
        simdjson::dom::array items = parent.get_array().value_unsafe();
        for (element item : items) {
            convert(item, &value);
            visit(user, wr_str(""), &value);
        }
    }
}

template <typename Number> static bool read_all(wr_text text, Number &number) {
    std::from_chars_result read = std::from_chars(text.data, text.data + text.size, number);
    return read.ec == std::errc() && read.ptr == text.data + text.size;
}

bool wr_json_read_number(wr_text text, wr_json_value *number) {
    number->type = WR_JSON_INTEGER;
    if (read_all(text, number->integer)) return true;
    number->type = WR_JSON_UNSIGNED;
    if (read_all(text, number->unsigned_integer)) return true;
    number->type = WR_JSON_REAL;
    return read_all(text, number->real) && std::isfinite(number->real);
}

wr_text wr_json_spell_real(double real, char room[WR_JSON_REAL_BYTES]) {
    return wr_span(room,
                   static_cast<size_t>(std::to_chars(room, room + WR_JSON_REAL_BYTES, real).ptr - room));
}
