#include "simulation/database.h"

#include "base/error.h"
#include "support/allocations.h"

static void *allocate(sim_database *database, size_t size) {
    return wr_arena_allocate(&database->memory, size + 1);
}

static wr_text copy_text(sim_database *database, wr_text text) {
    char *copy = allocate(database, text.size);
    if (text.size) memcpy(copy, text.data, text.size);
    return wr_span(copy, text.size);
}

static sim_row copy_row(sim_database *database, const wr_batch_window *window, const wr_batch_row *row) {
    sim_row copy = {window->start_ms, window->size_ms, {.id = row->id}, .cell = row->entry->cell};
    if (!wr_kind_has_sketch(wr_entry_kind(row->entry))) return copy;
    wr_buffer sketch = {0};
    wr_sketch_encode(copy.cell.sketch, &sketch);
    copy.sketch = copy_text(database, wr_buffer_text(&sketch));
    copy.cell.sketch = NULL;
    wr_buffer_free(&sketch);
    return copy;
}

static sim_transaction *receive(sim_store *store, const wr_claim *claim, const wr_batch *batch) {
    sim_database *database = store->database;
    bool was_spared = spare_allocations(true); /* the server has memory of its own */
    size_t rows = 0;
    for (size_t i = 0; i < batch->window_count; i++) rows += batch->windows[i].row_count;
    sim_transaction *copy = allocate(database, sizeof *copy);
    *copy = (sim_transaction){.claim = *claim,
                              .sizes = store->sizes,
                              .sequence = batch->sequence,
                              .position = batch->position,
                              .new_series_count = batch->new_series_count,
                              .letter_count = batch->dead_letter_count};
    copy->snapshot = copy_text(database, batch->snapshot);
    copy->rows = allocate(database, rows * sizeof(sim_row));
    for (size_t i = 0; i < batch->window_count; i++)
        for (size_t j = 0; j < batch->windows[i].row_count; j++)
            copy->rows[copy->row_count++] =
                copy_row(database, &batch->windows[i], &batch->windows[i].rows[j]);
    copy->new_series = allocate(database, copy->new_series_count * sizeof(sim_series));
    for (size_t i = 0; i < copy->new_series_count; i++) {
        const wr_batch_row *row = &batch->new_series[i];
        copy->new_series[i] = (sim_series){row->id, copy_text(database, wr_entry_identity(row->entry))};
    }
    copy->letters = allocate(database, copy->letter_count * sizeof(wr_dead_letter));
    for (size_t i = 0; i < copy->letter_count; i++)
        copy->letters[i] = (wr_dead_letter){.offset = batch->dead_letters[i].offset,
                                            .payload = copy_text(database, batch->dead_letters[i].payload)};
    spare_allocations(was_spared);
    return copy;
}

static const sim_series *find_series(const sim_tables *tables, const wr_series_id *id) {
    for (size_t i = 0; i < tables->series_count; i++)
        if (memcmp(&tables->series[i].id, id, sizeof *id) == 0) return &tables->series[i];
    return NULL;
}

static sim_checkpoint *checkpoint_of(sim_database *database, const wr_claim *claim) {
    return &database->tables.checkpoints[claim->assignment.partition];
}

static int64_t sequence_of(const sim_checkpoint *checkpoint) {
    return checkpoint->latest ? checkpoint->latest->sequence : 0;
}

static bool is_at(sim_database *database, const wr_claim *claim, int64_t sequence) {
    const sim_checkpoint *checkpoint = checkpoint_of(database, claim);
    return (database->flaw == NO_OWNER_CHECK ||
            memcmp(checkpoint->owner, claim->owner, sizeof claim->owner) == 0) &&
           (database->flaw == NO_SEQUENCE_CHECK || sequence_of(checkpoint) == sequence);
}

/* False if the claim is void. */
static bool execute(sim_database *database, sim_transaction *transaction) {
    sim_tables *tables = &database->tables;
    const wr_claim *claim = &transaction->claim;
    sim_checkpoint *checkpoint = checkpoint_of(database, claim);
    if (transaction->sequence == 0) {
        memcpy(checkpoint->owner, claim->owner, sizeof claim->owner);
        return true;
    }
    if (!is_at(database, claim, transaction->sequence - 1))
        return is_at(database, claim, transaction->sequence);
    for (size_t i = 0; i < transaction->new_series_count; i++)
        if (!find_series(tables, &transaction->new_series[i].id) && tables->series_count < MOST_SERIES)
            tables->series[tables->series_count++] = transaction->new_series[i];
    for (size_t i = 0; i < transaction->row_count; i++) {
        const sim_series *series = find_series(tables, &transaction->rows[i].series.id);
        if (series) transaction->rows[i].series = *series;
    }
    transaction->previous = checkpoint->latest;
    checkpoint->latest = transaction;
    checkpoint->watermark_ms = transaction->position.watermark_ms;
    return true;
}

static wr_status reply(sim_store *store, wr_error *error) {
    if (store->fate == CALL_SUCCEEDS) return WR_OK;
    store->store.connections_lost++;
    return wr_fail(error, WR_RETRY, "the connection was lost");
}

static bool arrives(const sim_store *store) {
    return store->fate == CALL_SUCCEEDS || store->fate == CALL_LOSES_REPLY;
}

static wr_status commit(wr_store *base, const wr_claim *claim, const wr_batch *batch, bool *voided,
                        wr_error *error) {
    sim_store *store = (sim_store *)base;
    if (store->fate == CALL_STRAGGLES) store->database->straggler = receive(store, claim, batch);
    bool is_void = arrives(store) && !execute(store->database, receive(store, claim, batch));
    WR_TRY(reply(store, error));
    *voided = is_void;
    return WR_OK;
}

static wr_status claim(wr_store *base, const wr_claim *claim, int32_t topic_partitions, wr_checkpoint *out,
                       wr_error *error) {
    (void)topic_partitions;
    sim_database *database = ((sim_store *)base)->database;
    *out = (wr_checkpoint){.position = {.next_offset = -1, .last_offset = -1}};
    WR_TRY(commit(base, claim, &(wr_batch){0}, &(bool){false}, error));
    const sim_checkpoint *checkpoint = checkpoint_of(database, claim);
    const sim_transaction *latest = checkpoint->latest;
    if (latest) out->position = latest->position;
    if (latest && database->flaw != NO_SNAPSHOT)
        wr_buffer_append(&out->snapshot, latest->snapshot.data, latest->snapshot.size);
    out->sequence = sequence_of(checkpoint);
    out->position.watermark_ms = checkpoint->watermark_ms;
    out->pipeline_has_commits = database_has_commits(database);
    return out->snapshot.failed ? wr_fail_no_memory(error) : WR_OK;
}

static wr_status touch(wr_store *base, wr_touch *touches, size_t count, wr_error *error) {
    sim_store *store = (sim_store *)base;
    for (wr_touch *one = touches; one < touches + count && arrives(store); one++) {
        sim_checkpoint *checkpoint = checkpoint_of(store->database, &one->claim);
        one->voided = !is_at(store->database, &one->claim, one->sequence);
        if (!one->voided && one->watermark_ms > checkpoint->watermark_ms)
            checkpoint->watermark_ms = one->watermark_ms;
    }
    return reply(store, error);
}

static wr_status pace(wr_store *base, const char *pipeline, wr_pace *visit, wr_error *error) {
    (void)pipeline;
    sim_store *store = (sim_store *)base;
    if (arrives(store)) wr_ledger_visit(&store->database->tables.budget, store->now_ms, visit);
    return reply(store, error);
}

sim_store database_connect(sim_database *database, wr_window_sizes sizes) {
    static const wr_store_ops ops = {.claim = claim, .commit = commit, .touch = touch, .pace = pace};
    return (sim_store){{.ops = &ops}, database, sizes, CALL_SUCCEEDS, 0};
}

void database_admit_straggler(sim_database *database) {
    if (database->straggler) execute(database, database->straggler);
    database->straggler = NULL;
}

int64_t database_next_offset(const sim_database *database, int32_t partition) {
    const sim_transaction *latest = database->tables.checkpoints[partition].latest;
    return latest ? latest->position.next_offset : -1;
}

bool database_has_commits(const sim_database *database) {
    for (size_t i = 0; i < MOST_PARTITIONS; i++)
        if (database->tables.checkpoints[i].latest) return true;
    return false;
}

void database_free(sim_database *database) {
    wr_arena_free(&database->memory);
}
