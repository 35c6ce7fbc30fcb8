#include "base/config.h"
#include "base/error.h"
#include "codec/json/event.h"
#include "codec/json/split.h"
#include "codec/json/survey.h"

#include <pthread.h>
#include <stdlib.h>
#include <windrow/formats.h>

enum {
    KEPT_PARSER_BYTES = 1024 * 1024, /* a parser grown for a larger record is let go */
    REGISTRY_HEADER_BYTES = 5,       /* Schema Registry framing: a zero, then the schema's id */
};

typedef struct json_processor json_processor;

/* What one thread needs to read events, whichever of its partitions they come from. */
typedef struct reader {
    struct reader *next;
    json_processor *processor;
    wr_partition *out; /* of the record in hand */
    wr_json_parser *parser;
    wr_json_value values[];
} reader;

struct json_processor {
    wr_json_plan plan;
    wr_json_survey survey;
    wr_logger logger;
    bool has_key;
    pthread_key_t own_reader;
    _Atomic(reader *) readers;
    atomic_size_t partitions;
};

static reader *create_reader(json_processor *self) {
    reader *created = calloc(1, sizeof *created + self->plan.path_count * sizeof *created->values);
    if (!created || pthread_setspecific(self->own_reader, created) != 0) {
        free(created);
        return NULL;
    }
    created->processor = self;
    created->next = atomic_exchange(&self->readers, created);
    return created;
}

static wr_status apply_event(reader *self, const wr_json_value *event) {
    json_processor *processor = self->processor;
    wr_json_plan_find(&processor->plan, event, self->values);
    if (wr_json_survey_is_open(&processor->survey))
        wr_json_survey_add(&processor->survey, self->out, event, self->values);
    return wr_json_event_apply(self->out, &processor->plan, self->values);
}

static wr_status judge_part(reader *self, const wr_json_value *event, const char *problem) {
    if (!event) return wr_reject(self->out, "invalid JSON: %s", problem);
    if (event->type != WR_JSON_OBJECT) return wr_reject(self->out, "an event must be a JSON object");
    return apply_event(self, event);
}

static wr_status read_part(void *user, wr_text part, const wr_json_value *event, const char *problem) {
    reader *self = user;
    if (judge_part(self, event, problem) == WR_NO_MEMORY) return WR_NO_MEMORY;
    return wr_end_part(self->out, part);
}

static wr_status read_record(wr_partition *out, const wr_record *record, void *state) {
    json_processor *self = state;
    wr_text text = record->value;
    if (text.size == 0) {
        wr_ignore(out);
        return WR_OK;
    }
    if (text.size > REGISTRY_HEADER_BYTES && text.data[0] == '\0' &&
        (text.data[REGISTRY_HEADER_BYTES] == '{' || text.data[REGISTRY_HEADER_BYTES] == '['))
        text = wr_span(text.data + REGISTRY_HEADER_BYTES, text.size - REGISTRY_HEADER_BYTES);

    reader *own = pthread_getspecific(self->own_reader);
    if (!own) own = create_reader(self);
    if (own && !own->parser) own->parser = wr_json_parser_create();
    if (!own || !own->parser) return WR_NO_MEMORY;
    own->out = out;
    wr_status status = wr_json_split(own->parser, text, read_part, own);
    if (text.size > KEPT_PARSER_BYTES || status == WR_NO_MEMORY) {
        wr_json_parser_destroy(own->parser);
        own->parser = NULL;
    }
    return status;
}

static wr_status count_assigned(void **state, const wr_assignment *, void *user) {
    json_processor *self = user;
    atomic_fetch_add(&self->partitions, 1);
    *state = self;
    return WR_OK;
}

/* A run that is shorter than the survey hears of its missing fields as its last partition goes. */
static void count_released(void *state) {
    json_processor *self = state;
    if (atomic_fetch_sub(&self->partitions, 1) == 1) wr_json_survey_close(&self->survey, &self->logger);
}

static wr_status set_up(json_processor *self, const wr_config *config, wr_error *error) {
    self->logger = config->logger;
    WR_TRY(wr_json_plan_compile(&self->plan, config, error));
    self->has_key = pthread_key_create(&self->own_reader, NULL) == 0;
    if (!self->has_key || !wr_json_survey_init(&self->survey, &self->plan)) return wr_fail_no_memory(error);
    return WR_OK;
}

wr_status wr_json_processor_create(wr_processor *out, const wr_config *config, wr_error *error) {
    *out = (wr_processor){.version = WR_PROCESSOR_VERSION,
                          .user = calloc(1, sizeof(json_processor)),
                          .record = read_record,
                          .assigned = count_assigned,
                          .revoked = count_released,
                          .lost = count_released};
    wr_status status = out->user ? set_up(out->user, config, error) : wr_fail_no_memory(error);
    if (status != WR_OK) wr_json_processor_destroy(out);
    return status;
}

void wr_json_processor_destroy(wr_processor *processor) {
    if (!processor) return;
    json_processor *self = processor->user;
    *processor = (wr_processor){0};
    if (!self) return;
    for (reader *each = self->readers, *next; each; each = next) {
        next = each->next;
        wr_json_parser_destroy(each->parser);
        free(each);
    }
    if (self->has_key) pthread_key_delete(self->own_reader);
    wr_json_survey_free(&self->survey);
    wr_json_plan_free(&self->plan);
    free(self);
}
