/* One partition's open windows and position. No I/O and no clock.
 *
 * Updates are first staged. That makes a record atomic, since undoing it is cutting the stage back,
 * and it lets many lookups wait for memory together. Staged updates of a finished record count as
 * applied: they are settled into the windows before anything reads those. */
#ifndef WR_PARTITION_PARTITION_H
#define WR_PARTITION_PARTITION_H

#include "partition/batch.h"
#include "partition/effects.h"
#include "partition/spellings.h"
#include "partition/windows.h"

enum { WR_NS_PER_MS = 1000000 };
#define WR_EARLIEST_MS INT64_C(94694400000) /* 1973: a later time in seconds, read as ms, lies before */
#define WR_LATEST_MS INT64_C(7289654400000) /* the end of 2200 */
#define WR_LEVEL_LIFE_NS (INT64_C(86400000) * WR_NS_PER_MS)

/* What the partitions of one worker share. */
typedef struct wr_context {
    const wr_config *config;
    const wr_processor *processor;
    const wr_outputs *outputs;
    uint64_t seed;
    int64_t now_ms;
    wr_stats stats;
    size_t open_bytes; /* all that the partitions hold */
    size_t spelling_bytes, spelling_budget;
    bool has_accepted; /* a record made sense */
    wr_error first_reject;
    void (*wake)(void *user); /* ends the worker's poll, from any thread; NULL where it has no thread */
    void *wake_user;

    /* For the record in hand. */
    wr_text (*find_header)(void *source, const char *name); /* may be NULL */
    void *header_source;
    wr_arena arena;
    wr_error reason;
    char hex_key[WR_MAX_KEY_BYTES];
    wr_series_map levels_set; /* in the first `levels_seen` of its updates */
    size_t levels_seen;
} wr_context;

typedef struct wr_staged {
    wr_sample sample;
    wr_spelt_series *spelt; /* a remembered series, or NULL for the identity at `identity_at` */
    size_t identity_at;
    uint32_t identity_size;
    uint8_t kind, level;
} wr_staged;

/* A dead letter in the partition's buffer; its key, payload and reason follow it. */
typedef struct wr_letter_header {
    int64_t offset, timestamp_ms;
    size_t key_size, payload_size, reason_size;
} wr_letter_header;

/* What a later folder keeps for one partition. It is released when the partition is freed. */
typedef struct wr_attachment {
    struct wr_attachment *next;
    void (*release)(struct wr_attachment *attachment);
} wr_attachment;

struct wr_partition {
    wr_context *context;

    /* The record in hand. */
    const wr_record *record;
    wr_status failure;               /* of the current part */
    int64_t time_ns, record_time_ns; /* 0: the record's timestamp is impossible */
    wr_text key;
    wr_text stored_key; /* `data` is NULL until an update needs it */
    uint64_t key_seed, record_key_seed;
    size_t record_start, part_start; /* in `staged` */
    size_t record_letters_start;
    uint64_t parts_rejected, parts_ignored;

    wr_buffer staged; /* of wr_staged */
    wr_buffer identities;
    size_t settled; /* bytes of `staged` that are in the windows already */
    wr_spellings spellings;

    wr_windows windows;
    wr_series_map levels;
    int64_t newest_event_ms, levels_swept_ms;
    wr_buffer letters;
    wr_effects *effects; /* NULL until there is one, and again after a seal */
    wr_position position;
    uint64_t unsealed_records, unsealed_letters;
    size_t counted_bytes; /* in the context */

    wr_assignment assignment;
    int32_t topic_partitions;
    void *state;
    wr_attachment *attachments;
    bool awaits_load; /* the record in hand failed only for want of a value that is on its way */
};

void wr_partition_init(wr_partition *partition, wr_context *context, const wr_assignment *assignment,
                       int32_t topic_partitions);
void wr_partition_free(wr_partition *partition);

/* Tells a record from another that has taken its offset. Stored, so it must never change. */
uint64_t wr_fingerprint(const wr_record *record);

/* Runs the processor. After WR_OK the record is applied, or is a dead letter. After anything else it
 * has left no trace, and the context's `reason` may say more. */
wr_status wr_partition_apply(wr_partition *partition, const wr_record *record);

/* Moves staged updates into the windows. Those that find no memory stay staged. */
wr_status wr_partition_settle(wr_partition *partition);

/* All up to this moment has been read. */
void wr_partition_catch_up(wr_partition *partition, int64_t wall_ms);

/* Only while nothing is staged. */
void wr_partition_forget_spellings(wr_partition *partition);

/* Brings the context's `open_bytes` up to date. */
void wr_partition_count_bytes(wr_partition *partition);

/* How many keyed rows and messages the next seal takes. */
static inline size_t wr_partition_pending_rows(const wr_partition *partition) {
    return partition->effects ? partition->effects->rows.count + partition->effects->messages.count : 0;
}

static inline wr_text wr_staged_identity(const wr_partition *partition, const wr_staged *staged) {
    return staged->spelt ? wr_spelt_identity(staged->spelt)
                         : wr_span(partition->identities.data + staged->identity_at, staged->identity_size);
}

static inline void wr_sample_set_real(wr_sample *sample, double value, double weight) {
    double total = value * weight;
    sample->value = value;
    sample->is_whole = total > -0x1p63 && total < 0x1p63 && total == (double)(int64_t)total;
    sample->whole = sample->is_whole ? (int64_t)total : 0;
}

#endif
