#include "engine/memory_store.h"

#include "base/error.h"

#include <stdlib.h>

struct wr_stored_letter {
    struct wr_stored_letter *next;
    int32_t partition;
    wr_dead_letter letter;
    char bytes[];
};

static wr_status copy_snapshot(wr_buffer *to, wr_text from) {
    wr_buffer_truncate(to, 0);
    wr_buffer_append(to, from.data, from.size);
    return to->failed ? WR_NO_MEMORY : WR_OK;
}

static wr_status claim(wr_store *base, const wr_claim *claim, int32_t topic_partitions, wr_checkpoint *out,
                       wr_error *error) {
    (void)topic_partitions;
    const wr_checkpoint *checkpoint = &((wr_memory_store *)base)->checkpoints[claim->assignment.partition];
    *out = (wr_checkpoint){.sequence = checkpoint->sequence, .position = checkpoint->position};
    return copy_snapshot(&out->snapshot, wr_buffer_text(&checkpoint->snapshot)) == WR_OK
               ? WR_OK
               : wr_fail_no_memory(error);
}

static wr_status keep_letter(wr_memory_store *store, int32_t partition, const wr_dead_letter *letter) {
    struct wr_stored_letter *kept =
        wr_arena_allocate(&store->letter_memory,
                          sizeof *kept + letter->key.size + letter->payload.size + letter->reason.size + 3);
    if (!kept) return WR_NO_MEMORY;
    *kept = (struct wr_stored_letter){.partition = partition, .letter = *letter};
    wr_text *texts[] = {&kept->letter.key, &kept->letter.payload, &kept->letter.reason};
    char *at = kept->bytes;
    for (size_t i = 0; i < 3; i++) {
        texts[i]->data = memcpy(at, texts[i]->data, texts[i]->size);
        at += texts[i]->size;
        *at++ = '\0';
    }
    *store->letters_end = kept;
    store->letters_end = &kept->next;
    return WR_OK;
}

static wr_status keep_batch(wr_memory_store *store, int32_t partition, const wr_batch *batch) {
    for (const wr_batch_window *window = batch->windows; window < batch->windows + batch->window_count;
         window++)
        for (const wr_batch_row *row = window->rows; row < window->rows + window->row_count; row++)
            WR_TRY(wr_windows_merge(&store->rows, window->size_ms, window->start_ms,
                                    wr_entry_identity(row->entry), &row->entry->cell));
    for (size_t i = 0; i < batch->dead_letter_count; i++)
        WR_TRY(keep_letter(store, partition, &batch->dead_letters[i]));
    for (size_t i = 0; i < batch->keyed_row_count; i++) {
        const wr_merged_row *row = batch->keyed_rows[i];
        WR_TRY(wr_keyed_map_absorb(&store->keyed_rows, &batch->outputs->tables[row->table], row));
    }
    for (size_t i = 0; i < batch->message_count; i++)
        WR_TRY(wr_messages_add(&store->messages, &batch->messages[i], batch->messages[i].offset, NULL));
    wr_checkpoint *checkpoint = &store->checkpoints[partition];
    checkpoint->sequence = batch->sequence;
    checkpoint->position = batch->position;
    return copy_snapshot(&checkpoint->snapshot, batch->snapshot);
}

static wr_status commit(wr_store *base, const wr_claim *claim, const wr_batch *batch, bool *voided,
                        wr_error *error) {
    wr_memory_store *store = (wr_memory_store *)base;
    *voided = false;
    if (!store->ran_out_of_memory)
        store->ran_out_of_memory = keep_batch(store, claim->assignment.partition, batch) != WR_OK;
    return store->ran_out_of_memory ? wr_fail_no_memory(error) : WR_OK;
}

static wr_status touch(wr_store *base, wr_touch *touches, size_t count, wr_error *) {
    for (size_t i = 0; i < count; i++)
        ((wr_memory_store *)base)->checkpoints[touches[i].claim.assignment.partition].position.watermark_ms =
            touches[i].watermark_ms;
    return WR_OK;
}

wr_status wr_memory_store_init(wr_memory_store *store, int32_t partitions) {
    static const wr_store_ops ops = {.claim = claim, .commit = commit, .touch = touch};
    *store = (wr_memory_store){.store.ops = &ops,
                               .checkpoints = calloc((size_t)partitions, sizeof(wr_checkpoint)),
                               .letters_end = &store->letters};
    if (!store->checkpoints) return WR_NO_MEMORY;
    store->partitions = partitions;
    for (int32_t i = 0; i < partitions; i++)
        store->checkpoints[i].position = (wr_position){.next_offset = -1, .last_offset = -1};
    return WR_OK;
}

void wr_memory_store_visit_letters(const wr_memory_store *store, wr_dead_letter_fn visit, void *user) {
    for (const struct wr_stored_letter *kept = store->letters; kept; kept = kept->next)
        visit(user, kept->partition, &kept->letter);
}

void wr_memory_store_free(wr_memory_store *store) {
    for (int32_t i = 0; i < store->partitions; i++) wr_buffer_free(&store->checkpoints[i].snapshot);
    free(store->checkpoints);
    wr_windows_free(&store->rows);
    wr_keyed_map_free(&store->keyed_rows);
    wr_buffer_free(&store->messages.bytes);
    wr_arena_free(&store->letter_memory);
}
