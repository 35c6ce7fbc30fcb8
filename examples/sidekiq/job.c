#include "sidekiq/job.h"

#include "job.pb-c.h"
#include "sidekiq/arguments.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { NEVER_RETRY = -1 };
#define YEAR_1973_MS 94694400000
#define YEAR_2200_MS 7258118400000
#define PUT(to, literal) append(to, wr_span(literal, sizeof(literal) - 1))

typedef Windrow__Sidekiq__Job request;

typedef struct writer {
    uint64_t partition_hash;
    bytes queue, class_name, locale, time_zone; /* as JSON */
    bytes message;
} writer;

/* False if the name is not UTF-8. */
static bool quote(bytes *to, const char *name) {
    to->size = 0;
    const char *end = name;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\') end++;
    if (!*end) {
        PUT(to, "\"");
        append(to, wr_span(name, (size_t)(end - name)));
        PUT(to, "\"");
        return true;
    }
    json_t *string = json_string(name);
    if (!string) return false;
    char *quoted = need_memory(json_dumps(string, JSON_ENCODE_ANY));
    append(to, wr_str(quoted));
    free(quoted);
    json_decref(string);
    return true;
}

static bool quote_or_null(bytes *to, const char *name) {
    if (*name) return quote(to, name);
    to->size = 0;
    PUT(to, "null");
    return true;
}

static wr_status check_fields(wr_partition *out, const request *wanted, const char *queue) {
    if (!*wanted->class_name) return wr_reject(out, "the job has no class_name");
    if (strlen(queue) > MAX_QUEUE_BYTES) return wr_reject(out, "queue is over %d bytes", MAX_QUEUE_BYTES);
    if (wanted->retries < NEVER_RETRY) return wr_reject(out, "retries must be -1 or more");
    if (wanted->run_at_ms && (wanted->run_at_ms < YEAR_1973_MS || wanted->run_at_ms > YEAR_2200_MS))
        return wr_reject(out, "run_at_ms %" PRId64 " is not between 1973 and 2200: is it in milliseconds?",
                         wanted->run_at_ms);
    return WR_OK;
}

/* protobuf-c ends a string at a NUL, so that two ids would become one, or a class another. Read as a message
 * without fields, the record shows them whole, each after its length. */
static wr_status check_for_nul(wr_partition *out, const wr_record *record) {
    if (!memchr(record->value.data, '\0', record->value.size)) return WR_OK;
    ProtobufCMessageDescriptor without_fields = windrow__sidekiq__job__descriptor;
    without_fields.n_fields = without_fields.n_field_ranges = 0;
    without_fields.fields = NULL; /* protobuf-c tries the first, whatever their number */
    const ProtobufCMessage *raw;
    TRY(wr_unpack(out, record, &without_fields, (void *)&raw));
    for (unsigned i = 0; i < raw->n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *sent = &raw->unknown_fields[i];
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(&windrow__sidekiq__job__descriptor, sent->tag);
        if (!field || field->type != PROTOBUF_C_TYPE_STRING) continue;
        size_t start = 1;
        while (sent->data[start - 1] & 0x80) start++;
        if (memchr(sent->data + start, '\0', sent->len - start))
            return wr_reject(out, "%s must not contain a NUL", field->name);
    }
    return WR_OK;
}

static void append_hex(bytes *to, const uint8_t *from, size_t size) {
    char *at = extend(to, 2 * size);
    for (size_t i = 0; i < size; i++) {
        *at++ = "0123456789abcdef"[from[i] >> 4];
        *at++ = "0123456789abcdef"[from[i] & 15];
    }
}

/* In the shape of a random UUID. */
static void append_uuid(bytes *to, XXH128_canonical_t hash) {
    static const size_t groups[] = {4, 2, 2, 2, 6};
    hash.digest[6] = 0x40 | (hash.digest[6] & 0x0F);
    hash.digest[8] = 0x80 | (hash.digest[8] & 0x3F);
    for (size_t i = 0, at = 0; i < sizeof groups / sizeof *groups; at += groups[i++]) {
        if (i) PUT(to, "-");
        append_hex(to, hash.digest + at, groups[i]);
    }
}

static void append_active_job(writer *state, const char *arguments, XXH128_canonical_t hash, time_t sent_s) {
    bytes *to = &state->message;
    char sent[32];
    strftime(sent, sizeof sent, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&sent_s, &(struct tm){0}));
    PUT(to, "\"ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper\",\"wrapped\":");
    append(to, text_of(&state->class_name));
    PUT(to, ",\"args\":[{\"job_class\":");
    append(to, text_of(&state->class_name));
    PUT(to, ",\"job_id\":\"");
    append_uuid(to, hash);
    PUT(to, "\",\"provider_job_id\":null,\"queue_name\":");
    append(to, text_of(&state->queue));
    PUT(to, ",\"priority\":null,\"arguments\":");
    append_active_job_arguments(to, arguments);
    PUT(to, ",\"executions\":0,\"exception_executions\":{},\"locale\":");
    append(to, text_of(&state->locale));
    PUT(to, ",\"timezone\":");
    append(to, text_of(&state->time_zone));
    PUT(to, ",\"enqueued_at\":\"");
    append(to, wr_str(sent));
    PUT(to, "\"}]");
}

/* Times are seconds with a decimal point, which Sidekiq 6, 7 and 8 all read. The jid comes first, so that it
 * orders scheduled jobs of the same time, and `created_at` last: push.lua finds them there. */
static void append_json(writer *state, const request *wanted, const char *arguments, XXH128_canonical_t hash,
                        int64_t sent_ms) {
    bytes *to = &state->message;
    PUT(to, "{\"jid\":\"");
    append_hex(to, hash.digest, JID_BYTES);
    PUT(to, "\",\"retry\":");
    if (wanted->retries > 0)
        append_decimal(to, (uint64_t)wanted->retries, 0);
    else
        append(to, wr_str(wanted->retries == NEVER_RETRY ? "false" : "true"));
    PUT(to, ",\"queue\":");
    append(to, text_of(&state->queue));
    PUT(to, ",\"class\":");
    if (wanted->active_job) {
        append_active_job(state, arguments, hash, sent_ms / 1000);
    } else {
        append(to, text_of(&state->class_name));
        PUT(to, ",\"args\":");
        append(to, wr_str(arguments));
    }
    PUT(to, ",\"created_at\":");
    append_decimal(to, (uint64_t)sent_ms, 3);
}

static wr_status write_job(wr_partition *out, const wr_record *record, void *argument) {
    writer *state = argument;
    const request *wanted;
    TRY(wr_unpack(out, record, &windrow__sidekiq__job__descriptor, (void *)&wanted));
    const char *queue = *wanted->queue ? wanted->queue : "default";
    const char *arguments = *wanted->args_json ? wanted->args_json : "[]";
    TRY(check_for_nul(out, record));
    TRY(check_fields(out, wanted, queue));
    TRY(check_arguments(out, arguments));
    if (!quote(&state->queue, queue) || !quote(&state->class_name, wanted->class_name))
        return wr_reject(out, "class_name and queue must be UTF-8");
    if (wanted->active_job && !(quote_or_null(&state->locale, wanted->locale) &&
                                quote_or_null(&state->time_zone, wanted->time_zone)))
        return wr_reject(out, "locale and time_zone must be UTF-8");

    /* The jid comes from the id, or else from the record's place, so a job pushed again keeps it. */
    wr_text id = *wanted->id ? wr_str(wanted->id) : wr_header(out, WR_ID_HEADER);
    const int64_t place[] = {record->offset, record->timestamp_ms};
    XXH128_hash_t of_place = XXH3_128bits_withSeed(place, sizeof place, state->partition_hash);
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, id.size ? XXH3_128bits(id.data, id.size) : of_place);
    int64_t sent_ms = record->timestamp_ms > 0 ? record->timestamp_ms : wall_us() / 1000;
    job_facts facts = {.has_id = id.size > 0,
                       .record = (uint32_t)of_place.low64,
                       .sent_s = (uint32_t)(sent_ms / 1000),
                       .run_at_ms = wanted->run_at_ms};
    memcpy(facts.jid, hash.digest, JID_BYTES);

    state->message.size = 0;
    append(&state->message, wr_span(&facts, sizeof facts));
    append_json(state, wanted, arguments, hash, sent_ms);
    return wr_emit(
        out, &(wr_message){.topic = "sidekiq", .key = wr_str(queue), .value = text_of(&state->message)});
}

static wr_status begin(void **argument, const wr_assignment *partition, void *) {
    writer *state = *argument = calloc(1, sizeof *state);
    if (!state) return WR_NO_MEMORY;
    state->partition_hash =
        XXH3_64bits_withSeed(partition->topic, strlen(partition->topic), (uint64_t)partition->partition);
    return WR_OK;
}

static void end(void *argument) {
    writer *state = argument;
    free(state->queue.data);
    free(state->class_name.data);
    free(state->locale.data);
    free(state->time_zone.data);
    free(state->message.data);
    free(state);
}

/* jansson reports a failed allocation as bad input, which would make a good job a dead letter. */
static void *allocate_or_exit(size_t size) {
    return need_memory(malloc(size));
}

wr_processor job_processor(void) {
    json_set_alloc_funcs(allocate_or_exit, free);
    return (wr_processor){.version = WR_PROCESSOR_VERSION,
                          .record = write_job,
                          .assigned = begin,
                          .revoked = end,
                          .lost = end,
                          .emits = true};
}
