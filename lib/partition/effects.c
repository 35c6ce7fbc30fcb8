/* The life of a partition's effects, and its messages. */
#include "partition/effects.h"

#include "base/error.h"
#include "partition/partition.h"

#include <stdlib.h>

enum { MOST_TOPIC_BYTES = 249 };

wr_effects *wr_effects_of(wr_partition *partition) {
    if (!partition->effects && !(partition->effects = calloc(1, sizeof *partition->effects)))
        partition->failure = WR_NO_MEMORY;
    return partition->effects;
}

static void cut_back(wr_effects *effects, const wr_effects_mark *mark) {
    wr_buffer_truncate(&effects->changes, mark->change_bytes);
    wr_buffer_truncate(&effects->messages.bytes, mark->message_bytes);
    effects->messages.count = mark->message_count;
}

void wr_effects_end_part(wr_effects *effects, bool undo) {
    if (undo) cut_back(effects, &effects->part_start);
    effects->part_start =
        (wr_effects_mark){effects->changes.size, effects->messages.bytes.size, effects->messages.count};
    effects->untied_from = effects->changes.size;
    effects->has_rank = false;
}

bool wr_effects_end_record(wr_effects *effects, bool undo) {
    wr_effects_mark start = effects->record_start;
    if (undo) cut_back(effects, &start);
    wr_effects_end_part(effects, false);
    effects->record_start = effects->part_start;
    return effects->changes.size > start.change_bytes || effects->messages.count > start.message_count;
}

size_t wr_effects_bytes(const wr_effects *effects) {
    if (!effects) return 0;
    return wr_keyed_map_bytes(&effects->rows) + wr_messages_bytes(&effects->messages) +
           effects->changes.capacity;
}

void wr_effects_destroy(wr_effects *effects) {
    if (!effects) return;
    wr_keyed_map_free(&effects->rows);
    wr_buffer_free(&effects->messages.bytes);
    wr_buffer_free(&effects->changes);
    free(effects);
}

/* The topic with its NUL, the key, the value and the id follow it. */
typedef struct message_header {
    int64_t offset;
    uint32_t key_size, value_size;
    uint16_t topic_size, id_size;
    bool has_key, has_value;
} message_header;

/* 0 for a name that Kafka would refuse. */
static size_t topic_size(const char *topic) {
    if (!topic || strcmp(topic, ".") == 0 || strcmp(topic, "..") == 0) return 0;
    size_t size = 0;
    for (char c; (c = topic[size]); size++)
        if (!((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
              c == '-' || c == '.'))
            return 0;
    return size <= MOST_TOPIC_BYTES ? size : 0;
}

wr_status wr_messages_add(wr_messages *messages, const wr_message *message, int64_t offset,
                          wr_error *reason) {
    size_t name_size = topic_size(message->topic), size = message->key.size + message->value.size;
    if (name_size == 0)
        return wr_fail(reason, WR_BAD_RECORD,
                       "a message's topic must be 1 to %d letters, digits, dots, dashes or underscores",
                       MOST_TOPIC_BYTES);
    if (size > WR_MAX_RECORD_BYTES)
        return wr_fail(reason, WR_BAD_RECORD, "a message's size is %zu, over the limit of %d", size,
                       WR_MAX_RECORD_BYTES);
    if (message->id.size > WR_MAX_ID_BYTES || (message->id.size && !wr_text_is_storable(message->id)))
        return wr_fail(reason, WR_BAD_RECORD, "a message's id must be at most %d bytes of UTF-8, without NUL",
                       WR_MAX_ID_BYTES);
    message_header header = {offset,
                             message->key.data ? (uint32_t)message->key.size : 0,
                             message->value.data ? (uint32_t)message->value.size : 0,
                             (uint16_t)(name_size + 1),
                             (uint16_t)message->id.size,
                             message->key.data != NULL,
                             message->value.data != NULL};
    wr_buffer *bytes = &messages->bytes;
    if (!wr_buffer_reserve(bytes, sizeof header + header.topic_size + size + header.id_size))
        return wr_fail_no_memory(reason);
    wr_buffer_append(bytes, &header, sizeof header);
    wr_buffer_append(bytes, message->topic, header.topic_size);
    if (header.has_key) wr_buffer_append(bytes, message->key.data, header.key_size);
    if (header.has_value) wr_buffer_append(bytes, message->value.data, header.value_size);
    wr_buffer_append(bytes, message->id.data, header.id_size);
    messages->count++;
    return WR_OK;
}

const wr_message *wr_messages_list(const wr_messages *messages, wr_arena *memory) {
    wr_message *list = wr_arena_allocate(memory, messages->count * sizeof *list);
    const char *at = messages->bytes.data;
    for (size_t i = 0; list && i < messages->count; i++) {
        message_header header;
        memcpy(&header, at, sizeof header);
        const char *topic = at + sizeof header, *key = topic + header.topic_size,
                   *value = key + header.key_size, *id = value + header.value_size;
        list[i] = (wr_message){topic, wr_span(header.has_key ? key : NULL, header.key_size),
                               wr_span(header.has_value ? value : NULL, header.value_size),
                               wr_span(id, header.id_size), header.offset};
        at = id + header.id_size;
    }
    return list;
}

wr_status wr_emit(wr_partition *out, const wr_message *message) {
    wr_context *context = out->context;
    if (out->failure != WR_OK) return out->failure;
    if (!context->processor->emits)
        return out->failure = wr_fail(&context->reason, WR_MISUSE, "wr_emit needs a processor with `emits`");
    if (!wr_effects_of(out)) return WR_NO_MEMORY;
    return out->failure =
               wr_messages_add(&out->effects->messages, message, out->record->offset, &context->reason);
}

wr_text wr_header(wr_partition *out, const char *name) {
    const wr_context *context = out->context;
    return context->find_header ? context->find_header(context->header_source, name) : wr_span(NULL, 0);
}
