/* Finds where a record's events start and end, so that a bad one can fail alone. */
#ifndef WR_CODEC_JSON_SPLIT_H
#define WR_CODEC_JSON_SPLIT_H

#include "codec/json/parser.h"

/* `event` is NULL when the part is not JSON, and `problem` then says why. */
typedef wr_status (*wr_json_part_fn)(void *user, wr_text part, const wr_json_value *event,
                                     const char *problem);

/* Visits, parsed, each event of `text`: objects one after another, on one line each or on many, and
 * arrays of them. Stops at the visitor's first failure, or with WR_NO_MEMORY. */
wr_status wr_json_split(wr_json_parser *parser, wr_text text, wr_json_part_fn visit, void *user);

#endif
