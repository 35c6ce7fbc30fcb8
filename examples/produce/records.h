/* Splits input into records: its lines, the elements of its JSON arrays, or its pretty-printed objects. */
#ifndef EXAMPLES_PRODUCE_RECORDS_H
#define EXAMPLES_PRODUCE_RECORDS_H

#include "common/json.h"

typedef enum layout { LAYOUT_UNKNOWN, LAYOUT_LINES, LAYOUT_ARRAY } layout;

typedef struct records {
    input in;
    layout layout;
    uint64_t line; /* where the latest record, or the problem, is */
    char json_problem[JSON_ERROR_TEXT_LENGTH + 32];
} records;

/* Lends the next record until the next call. False at the end, or when `in.problem` is set. */
bool next_record(records *from, wr_text *out);

#endif
