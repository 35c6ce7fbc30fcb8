#include "codec/json/survey.h"

#include "base/nearest.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SURVEYED_EVENTS = 1000,
    MAX_COMPARISONS = 200000, /* so that events with a million names do not stall a worker */
    PATH_BYTES = 256,
};

typedef struct wr_json_unseen {
    const wr_json_path *field;
    wr_nearest nearest;
    char nearest_path[PATH_BYTES];
} unseen_field;

typedef struct walk {
    wr_json_survey *survey;
    char path[PATH_BYTES];
    size_t prefix_size;
} walk;

bool wr_json_survey_init(wr_json_survey *survey, const wr_json_plan *plan) {
    survey->unseen = calloc(plan->path_count, sizeof *survey->unseen);
    if (!survey->unseen) return false;
    pthread_mutex_init(&survey->lock, NULL);
    survey->plan = plan;
    for (const wr_json_path *path = plan->paths; path < plan->paths + plan->path_count; path++)
        if (path->setting)
            survey->unseen[survey->unseen_count++] =
                (unseen_field){.field = path, .nearest = wr_nearest_to(path->text)};
    survey->open = survey->unseen_count > 0;
    return true;
}

void wr_json_survey_free(wr_json_survey *survey) {
    if (survey->unseen) pthread_mutex_destroy(&survey->lock);
    free(survey->unseen);
}

static void offer_member(void *user, wr_text name, const wr_json_value *value) {
    walk *self = user;
    wr_json_survey *survey = self->survey;
    size_t prefix_size = self->prefix_size, size = prefix_size + name.size;
    if (size >= PATH_BYTES || survey->comparisons >= MAX_COMPARISONS) return;
    memcpy(self->path + prefix_size, name.data, name.size);
    if (value->type == WR_JSON_OBJECT) {
        self->path[size] = '.';
        self->prefix_size = size + 1;
        wr_json_each(value, offer_member, self);
        self->prefix_size = prefix_size;
        return;
    }
    self->path[size] = '\0';
    survey->comparisons += survey->unseen_count;
    for (unseen_field *each = survey->unseen; each < survey->unseen + survey->unseen_count; each++) {
        bool nearer = wr_nearest_offer(&each->nearest, wr_span(self->path, size));
        /* The bare name too, for a setting that leaves out the way to it. */
        if (prefix_size && wr_nearest_offer(&each->nearest, name)) nearer = true;
        if (nearer) memcpy(each->nearest_path, self->path, size + 1);
    }
}

static void report(wr_json_survey *survey, wr_partition *out, const wr_logger *logger) {
    for (const unseen_field *each = survey->unseen; each < survey->unseen + survey->unseen_count; each++) {
        char hint[PATH_BYTES + 64] = "", message[sizeof hint + WR_MAX_NAME_BYTES + 128];
        if (each->nearest_path[0])
            snprintf(hint, sizeof hint, "; the nearest name that does is \"%s\"", each->nearest_path);
        snprintf(message, sizeof message, "the field \"%.*s\" (%s) never appears in the first %zu event%s%s",
                 (int)each->field->text.size, each->field->text.data, each->field->setting, survey->events,
                 survey->events == 1 ? "" : "s", hint);
        if (out)
            wr_warn(out, "%s", message);
        else
            wr_log(logger, WR_LOG_WARNING, "%s", message);
    }
    survey->open = false;
}

void wr_json_survey_add(wr_json_survey *survey, wr_partition *out, const wr_json_value *event,
                        const wr_json_value *values) {
    pthread_mutex_lock(&survey->lock);
    if (survey->open) {
        size_t kept = 0;
        for (size_t i = 0; i < survey->unseen_count; i++)
            if (values[survey->unseen[i].field->index].type == WR_JSON_MISSING)
                survey->unseen[kept++] = survey->unseen[i];
        survey->unseen_count = kept;
        wr_json_each(event, offer_member, &(walk){.survey = survey});
        if (++survey->events == SURVEYED_EVENTS || kept == 0) report(survey, out, NULL);
    }
    pthread_mutex_unlock(&survey->lock);
}

void wr_json_survey_close(wr_json_survey *survey, const wr_logger *logger) {
    pthread_mutex_lock(&survey->lock);
    if (survey->open && survey->events > 0) report(survey, NULL, logger);
    pthread_mutex_unlock(&survey->lock);
}
