/* A field's value, taken as a number, a text or a time. */
#ifndef WR_CODEC_JSON_VALUE_H
#define WR_CODEC_JSON_VALUE_H

#include "base/same.h"
#include "codec/json/date.h"
#include "codec/json/parser.h"

#include <windrow/processor.h>

typedef struct wr_json_room {
    char bytes[WR_JSON_REAL_BYTES];
} wr_json_room;

static inline bool wr_json_is_absent(const wr_json_value *value) {
    return value->type <= WR_JSON_NULL;
}

static inline bool wr_json_is_number(const wr_json_value *value) {
    return value->type >= WR_JSON_INTEGER && value->type <= WR_JSON_REAL;
}

static inline bool wr_json_is_container(const wr_json_value *value) {
    return value->type >= WR_JSON_ARRAY;
}

/* The number that a string holds: WR_JSON_NULL for "" and "-", the string itself for anything else. */
wr_json_value wr_json_unquote(const wr_json_value *string);

/* Spells a string, number or boolean. Equal numbers spell alike: 200.0 is "200". */
wr_text wr_json_spell(const wr_json_value *value, wr_json_room *room);

/* Rejects the event, with a reason that shows the field and its value. */
wr_status wr_json_reject(wr_partition *out, wr_text field, const wr_json_value *value, const char *complaint);

/* Sets the event's time, or rejects the event. `pattern` may be NULL. */
wr_status wr_json_set_time(wr_partition *out, wr_text field, const wr_json_value *value,
                           const wr_date_pattern *pattern, locale_t locale);

#endif
