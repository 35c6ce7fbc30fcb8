/* A partition's keyed rows and messages. It has these only once its processor writes one, so that a
 * record of plain metrics pays for one test of a pointer. */
#ifndef WR_PARTITION_EFFECTS_H
#define WR_PARTITION_EFFECTS_H

#include "base/buffer.h"
#include "partition/keyed_map.h"

typedef struct wr_messages {
    wr_buffer bytes;
    size_t count;
} wr_messages;

/* Fails with WR_BAD_RECORD or WR_NO_MEMORY, and then adds nothing. */
wr_status wr_messages_add(wr_messages *messages, const wr_message *message, int64_t offset, wr_error *reason);
/* NULL when out of memory. */
const wr_message *wr_messages_list(const wr_messages *messages, wr_arena *memory);

static inline size_t wr_messages_bytes(const wr_messages *messages) {
    return messages->bytes.capacity + messages->count * sizeof(wr_message);
}

/* What undoing cuts back to. */
typedef struct wr_effects_mark {
    size_t change_bytes, message_bytes, message_count;
} wr_effects_mark;

typedef struct wr_effects {
    wr_keyed_map rows;
    wr_messages messages;

    wr_buffer changes; /* staged; those of a finished record stay only while memory is short */
    size_t settled_bytes;
    wr_merged_row *last_settled;
    wr_effects_mark record_start, part_start;
    size_t untied_from;
    uint64_t rank;
    bool has_rank;
} wr_effects;

/* NULL when out of memory, which then is the record's failure. */
wr_effects *wr_effects_of(wr_partition *partition);

void wr_effects_end_part(wr_effects *effects, bool undo);
/* Returns whether the record left anything. */
bool wr_effects_end_record(wr_effects *effects, bool undo);

/* Merges staged changes into the rows. Between records only. */
wr_status wr_effects_settle(wr_effects *effects, const wr_outputs *outputs, uint64_t seed);

/* These accept NULL. The first counts what a seal would take away. */
size_t wr_effects_bytes(const wr_effects *effects);
void wr_effects_destroy(wr_effects *effects);

#endif
