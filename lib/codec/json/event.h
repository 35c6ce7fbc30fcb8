/* Turns the fields of one event into updates. */
#ifndef WR_CODEC_JSON_EVENT_H
#define WR_CODEC_JSON_EVENT_H

#include "codec/json/plan.h"

/* `values` are those of the plan's paths. Fails as updates do. */
wr_status wr_json_event_apply(wr_partition *out, const wr_json_plan *plan, const wr_json_value *values);

#endif
