/* A partition's life, and the frame around each record. */
#include "partition/partition.h"

#include "base/error.h"

#include <stdio.h>

enum {
    SETTLE_AT_UPDATES = 64,
    MOST_LETTER_BYTES_A_RECORD = 32 << 20,
    FINGERPRINT_BYTES = 240,
    MOST_PAYLOAD_BYTES = WR_MAX_RECORD_BYTES,
    MOST_LETTER_KEY_BYTES = 4 * WR_MAX_KEY_BYTES
};

void wr_partition_init(wr_partition *partition, wr_context *context, const wr_assignment *assignment,
                       int32_t topic_partitions) {
    const wr_config *config = context->config;
    *partition = (wr_partition){
        .context = context,
        .windows = {.sizes = config->windows,
                    .seed = context->seed,
                    .max_series_per_key = config->max_series_per_key},
        .position = {.next_offset = -1, .last_offset = -1},
        .assignment = *assignment,
        .topic_partitions = topic_partitions,
        .state = context->processor->user,
    };
}

void wr_partition_forget_spellings(wr_partition *partition) {
    partition->context->spelling_bytes -= wr_spellings_bytes(&partition->spellings);
    wr_spellings_free(&partition->spellings);
}

void wr_partition_free(wr_partition *partition) {
    for (wr_attachment *attachment; (attachment = partition->attachments);) {
        partition->attachments = attachment->next;
        attachment->release(attachment);
    }
    wr_partition_forget_spellings(partition);
    wr_buffer_free(&partition->staged);
    wr_buffer_free(&partition->identities);
    wr_buffer_free(&partition->letters);
    wr_windows_free(&partition->windows);
    wr_map_free(&partition->levels);
    wr_effects_destroy(partition->effects);
    partition->effects = NULL;
    partition->settled = 0;
    wr_partition_count_bytes(partition);
}

void wr_partition_count_bytes(wr_partition *partition) {
    size_t bytes = partition->windows.bytes + partition->levels.bytes + partition->letters.capacity +
                   partition->staged.capacity + partition->identities.capacity +
                   wr_spellings_bytes(&partition->spellings) + wr_effects_bytes(partition->effects);
    partition->context->open_bytes += bytes - partition->counted_bytes;
    partition->counted_bytes = bytes;
}

static inline uint64_t fingerprint(const wr_record *record, uint64_t key_hash) {
    wr_text start = wr_span(record->value.data,
                            record->value.size < FINGERPRINT_BYTES ? record->value.size : FINGERPRINT_BYTES);
    return wr_text_hash(start,
                        key_hash + (uint64_t)record->timestamp_ms + ((uint64_t)record->value.size << 42));
}

uint64_t wr_fingerprint(const wr_record *record) {
    return fingerprint(record, wr_text_hash(record->key, 0));
}

wr_status wr_reject(wr_partition *out, const char *format, ...) {
    if (out->failure != WR_OK) return out->failure;
    WR_FORMAT_ARGUMENTS(out->context->reason.message, format);
    return out->failure = WR_BAD_RECORD;
}

/* A reason may quote any bytes, and may have been cut inside a character. */
static wr_text storable_reason(wr_error *reason) {
    char *text = reason->message;
    size_t size = strlen(text);
    bool was_cut = size == sizeof reason->message - 1;
    for (size_t at = 0; (at += wr_text_storable_size(wr_span(text + at, size - at))) < size;) {
        if (was_cut && size - at < 4)
            size = at;
        else
            text[at] = '?';
    }
    text[size] = '\0';
    return wr_span(text, size);
}

static size_t at_most(size_t size, size_t limit) {
    return size < limit ? size : limit;
}

static wr_status add_letter(wr_partition *partition, wr_text payload) {
    wr_context *context = partition->context;
    const wr_record *record = partition->record;
    wr_text reason = storable_reason(&context->reason);
    wr_letter_header header = {record->offset, record->timestamp_ms,
                               at_most(record->key.size, MOST_LETTER_KEY_BYTES),
                               at_most(payload.size, MOST_PAYLOAD_BYTES), reason.size};
    wr_buffer_append(&partition->letters, &header, sizeof header);
    wr_buffer_append(&partition->letters, record->key.data, header.key_size);
    wr_buffer_append(&partition->letters, payload.data, header.payload_size);
    wr_buffer_append(&partition->letters, reason.data, reason.size);
    if (!context->first_reject.message[0]) context->first_reject = context->reason;
    partition->parts_rejected++;
    return partition->letters.failed ? WR_NO_MEMORY : WR_OK;
}

static inline void begin_part(wr_partition *partition) {
    partition->part_start = partition->staged.size;
    partition->time_ns = partition->record_time_ns;
    if (partition->key.data != partition->record->key.data ||
        partition->key.size != partition->record->key.size)
        partition->stored_key.data = NULL;
    partition->key = partition->record->key;
    partition->key_seed = partition->record_key_seed;
}

static void forget_levels_set(wr_context *context) {
    wr_map_free(&context->levels_set);
    context->levels_seen = 0;
}

__attribute__((noinline)) static wr_status end_unusual_part(wr_partition *out, wr_text part) {
    if (out->effects) wr_effects_end_part(out->effects, out->failure != WR_OK);
    if (out->failure != WR_OK) {
        wr_buffer_truncate(&out->staged, out->part_start);
        /* Each letter repeats the key and a reason, so short bad lines could swell a record a hundredfold. */
        if (out->failure == WR_BAD_RECORD &&
            out->letters.size - out->record_letters_start > MOST_LETTER_BYTES_A_RECORD)
            return wr_fail(
                &out->context->reason, WR_BAD_RECORD,
                "so many parts are malformed that their dead letters would pass the limit of 32 MiB");
        if (out->failure == WR_BAD_RECORD) out->failure = add_letter(out, part);
    }
    begin_part(out);
    return out->failure;
}

wr_status wr_end_part(wr_partition *out, wr_text part) {
    if (__builtin_expect(out->effects || out->failure != WR_OK || out->key.data != out->record->key.data, 0))
        return end_unusual_part(out, part);
    out->part_start = out->staged.size;
    out->time_ns = out->record_time_ns;
    return WR_OK;
}

void wr_ignore(wr_partition *out) {
    out->parts_ignored++;
}

void wr_warn(wr_partition *out, const char *format, ...) {
    wr_error warning;
    WR_FORMAT_ARGUMENTS(warning.message, format);
    wr_log(&out->context->config->logger, WR_LOG_WARNING, "%s[%d]: %s", out->assignment.topic,
           out->assignment.partition, warning.message);
}

/* Undoes a record that failed; a malformed one becomes a dead letter. */
static wr_status undo_record(wr_partition *partition, wr_status returned) {
    size_t letters_start = partition->record_letters_start;
    wr_status status =
        returned == WR_OK || wr_status_passes(partition->failure) ? partition->failure : returned;
    if (partition->failure == WR_MISUSE)
        status = WR_MISUSE;
    else if (partition->failure != WR_BAD_RECORD)
        wr_fail(&partition->context->reason, status, "the processor reported %s", wr_status_text(status));
    if (partition->effects) wr_effects_end_record(partition->effects, true);
    wr_buffer_truncate(&partition->staged, partition->record_start);
    wr_buffer_truncate(&partition->identities, partition->identities.size);
    wr_buffer_truncate(&partition->letters, letters_start);
    partition->parts_rejected = partition->parts_ignored = 0;
    if (status == WR_BAD_RECORD) status = add_letter(partition, partition->record->value);
    if (status != WR_OK) wr_buffer_truncate(&partition->letters, letters_start);
    return status;
}

/* Changes that find no memory stay staged, for a later record or the seal. */
static void keep_effects(wr_partition *partition) {
    wr_context *context = partition->context;
    context->has_accepted |= wr_effects_end_record(partition->effects, false);
    wr_effects_settle(partition->effects, context->outputs, context->seed);
    wr_partition_count_bytes(partition);
}

wr_status wr_partition_apply(wr_partition *partition, const wr_record *record) {
    wr_context *context = partition->context;
    /* Identities count too: records that are rejected leave theirs behind. */
    if (partition->staged.size >= SETTLE_AT_UPDATES * sizeof(wr_staged) ||
        partition->identities.size > WR_MAX_SERIES_BYTES)
        WR_TRY(wr_partition_settle(partition));

    int64_t time_ms = record->timestamp_ms == -1 ? context->now_ms : record->timestamp_ms;
    uint64_t key_hash = wr_text_hash(record->key, 0);
    partition->record_letters_start = partition->letters.size;
    partition->record = record;
    partition->failure = WR_OK;
    partition->record_time_ns =
        time_ms >= WR_EARLIEST_MS && time_ms < WR_LATEST_MS ? time_ms * WR_NS_PER_MS : 0;
    partition->record_key_seed = key_hash ^ context->seed;
    partition->record_start = partition->staged.size;
    partition->parts_rejected = partition->parts_ignored = 0;
    partition->stored_key.data = NULL;
    begin_part(partition);

    wr_status status = record->value.size <= WR_MAX_RECORD_BYTES
                           ? context->processor->record(partition, record, partition->state)
                           : wr_reject(partition, "the record's size is %zu, over the limit of %d",
                                       record->value.size, WR_MAX_RECORD_BYTES);
    if (context->arena.blocks) wr_arena_reset(&context->arena);
    if (context->levels_seen || context->levels_set.slots) forget_levels_set(context);
    if (__builtin_expect(status != WR_OK || partition->failure != WR_OK, 0))
        WR_TRY(undo_record(partition, status));

    if (__builtin_expect(partition->effects != NULL, 0)) keep_effects(partition);
    if (partition->parts_rejected) {
        context->stats.rejects += partition->parts_rejected;
        partition->unsealed_letters += partition->parts_rejected;
        wr_partition_count_bytes(partition);
    }
    if (!context->has_accepted)
        context->has_accepted = partition->staged.size > partition->record_start ||
                                (!partition->parts_rejected && record->value.size > 0);
    context->stats.records++;
    context->stats.ignored += partition->parts_ignored;
    partition->unsealed_records++;
    partition->position.next_offset = record->offset + 1;
    partition->position.last_offset = record->offset;
    partition->position.last_fingerprint = fingerprint(record, key_hash);
    return WR_OK;
}
