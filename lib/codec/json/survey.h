/* Watches the first events for fields that never appear: most are misspelt settings. Any thread. */
#ifndef WR_CODEC_JSON_SURVEY_H
#define WR_CODEC_JSON_SURVEY_H

#include "base/log.h"
#include "codec/json/plan.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct wr_json_survey {
    atomic_bool open;
    pthread_mutex_t lock; /* for all below */
    const wr_json_plan *plan;
    size_t events, comparisons;
    struct wr_json_unseen *unseen;
    size_t unseen_count;
} wr_json_survey;

/* False when out of memory. */
bool wr_json_survey_init(wr_json_survey *survey, const wr_json_plan *plan);
void wr_json_survey_free(wr_json_survey *survey);

static inline bool wr_json_survey_is_open(wr_json_survey *survey) {
    return atomic_load_explicit(&survey->open, memory_order_relaxed);
}

/* Notes an event, whose `values` the plan has found. The last event of the survey warns through `out`. */
void wr_json_survey_add(wr_json_survey *survey, wr_partition *out, const wr_json_value *event,
                        const wr_json_value *values);

/* Ends the survey early, if it has seen an event. */
void wr_json_survey_close(wr_json_survey *survey, const wr_logger *logger);

#endif
