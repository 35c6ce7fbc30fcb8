/* From a record to Sidekiq's JSON. The processor emits each job as a message, which the store reads back. */
#ifndef SIDEKIQ_JOB_H
#define SIDEKIQ_JOB_H

#include "sidekiq/ids.h"

#include <windrow/store.h>

enum { MAX_QUEUE_BYTES = 255 };

typedef struct job_facts {
    uint8_t jid[JID_BYTES];
    bool has_id;
    uint32_t record; /* as in known_id */
    uint32_t sent_s;
    int64_t run_at_ms;
} job_facts;

typedef struct job {
    job_facts facts;
    int64_t offset;
    wr_text queue;
    wr_text json; /* all but `enqueued_at` and the closing brace */
} job;

wr_processor job_processor(void);

static inline job job_of(const wr_message *message) {
    job read = {.offset = message->offset, .queue = message->key};
    memcpy(&read.facts, message->value.data, sizeof read.facts);
    read.json = wr_span(message->value.data + sizeof read.facts, message->value.size - sizeof read.facts);
    return read;
}

#endif
