/* simdjson, for C. */
#ifndef WR_CODEC_JSON_PARSER_H
#define WR_CODEC_JSON_PARSER_H

#include <windrow/base.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WR_JSON_MAX_DEPTH = 64, WR_JSON_REAL_BYTES = 32 };

typedef struct wr_json_parser wr_json_parser;

typedef enum wr_json_type {
    WR_JSON_MISSING,
    WR_JSON_NULL,
    WR_JSON_BOOLEAN,
    WR_JSON_INTEGER,
    WR_JSON_UNSIGNED, /* only from 2^63 up */
    WR_JSON_REAL,
    WR_JSON_STRING,
    WR_JSON_ARRAY,
    WR_JSON_OBJECT,
} wr_json_type;

/* Lasts until its parser parses again. */
typedef struct wr_json_value {
    wr_json_type type;
    union {
        bool boolean;
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        wr_text string;
        uint64_t container[2];
    };
} wr_json_value;

/* An array's elements have empty names. */
typedef void (*wr_json_visit_fn)(void *user, wr_text name, const wr_json_value *value);

/* NULL when out of memory. */
wr_json_parser *wr_json_parser_create(void);
void wr_json_parser_destroy(wr_json_parser *parser);

/* Fails with WR_NO_MEMORY, or with WR_BAD_RECORD and a static `problem`. */
wr_status wr_json_parse(wr_json_parser *parser, wr_text text, wr_json_value *root, const char **problem);

/* Visits the members of an object or the elements of an array. */
void wr_json_each(const wr_json_value *container, wr_json_visit_fn visit, void *user);

/* Passes over each member unless `sizes` has the bit of its name's size, modulo 64. */
void wr_json_each_sized(const wr_json_value *container, uint64_t sizes, wr_json_visit_fn visit, void *user);

/* Reads a finite decimal number that fills the text, in any locale. */
bool wr_json_read_number(wr_text text, wr_json_value *number);

/* Writes the shortest text that reads back as `real`, in any locale. */
wr_text wr_json_spell_real(double real, char room[WR_JSON_REAL_BYTES]);

#ifdef __cplusplus
}
#endif

#endif
