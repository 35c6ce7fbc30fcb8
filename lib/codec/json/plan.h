/* The json.* settings, compiled: which fields to find in an event, and what each is for. */
#ifndef WR_CODEC_JSON_PLAN_H
#define WR_CODEC_JSON_PLAN_H

#include "codec/json/value.h"

#include <windrow/config.h>

#define WR_JSON_EVENTS "events"

typedef struct wr_json_path wr_json_path;

/* A member's name that leads from one path to a longer one. It may hold dots. */
typedef struct wr_json_step {
    wr_text name;
    const wr_json_path *to;
} wr_json_step;

/* A field that a setting names, or an object on the way to one. */
struct wr_json_path {
    wr_text text;
    size_t index;        /* among the plan's paths, and so among an event's values */
    const char *setting; /* the first to name it; NULL if it is only on the way */
    wr_json_step *steps;
    size_t step_count;
    uint64_t step_sizes; /* a bit for each name's size modulo 64, to pass over most members unread */
};

typedef struct wr_json_filter {
    const wr_json_path *field;
    wr_text wanted;
    wr_json_room room;
    wr_text wanted_number; /* as a number equal to `wanted` is spelt; else `wanted` again */
} wr_json_filter;

typedef struct wr_json_metric {
    const wr_json_path *field;
    wr_kind kind;
} wr_json_metric;

typedef struct wr_json_plan {
    wr_json_path *paths; /* the first is the event itself */
    size_t path_count;
    const wr_json_path *time, *key; /* NULL for the record's */
    bool keyless;
    wr_date_pattern *time_pattern; /* or NULL */
    locale_t locale;
    wr_json_filter *filters;
    size_t filter_count;
    const wr_json_path *tags[WR_MAX_TAGS];
    size_t tag_count;
    wr_json_metric *metrics;
    size_t metric_count;
    char *texts; /* holds every text above */
} wr_json_plan;

/* Fails with WR_MISUSE or WR_NO_MEMORY. Free the plan either way. */
wr_status wr_json_plan_compile(wr_json_plan *plan, const wr_config *config, wr_error *error);
void wr_json_plan_free(wr_json_plan *plan);

/* Sets the value of every path in one pass. Of several that spell a path, the last not null wins. */
void wr_json_plan_find(const wr_json_plan *plan, const wr_json_value *event, wr_json_value *values);

#endif
