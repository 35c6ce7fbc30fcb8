/* A stamp spells a checkpoint's owner and sequence, so comparing stamps is the whole fencing rule. The state
 * is the position, as little-endian words, and then the snapshot. */
#include "engine/own_store.h"

#include "base/error.h"
#include "partition/windows.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { STATE_VERSION = 1 };
enum { VERSION, SEQUENCE, NEXT_OFFSET, LAST_OFFSET, LAST_FINGERPRINT, WATERMARK, WORD_COUNT };

typedef struct own_store {
    wr_store base;
    const wr_store_driver *driver;
    void *connection;
} own_store;

struct wr_store_rows {
    const wr_batch *batch;
};

typedef struct stamp {
    char text[WR_STAMP_BYTES];
} stamp;

typedef struct checkpoint {
    stamp stamp;
    int64_t sequence;
    wr_position position;
    wr_text snapshot; /* lent by the driver, or by a batch */
} checkpoint;

static stamp stamp_of(const wr_claim *claim, int64_t sequence) {
    uint64_t owner[2];
    memcpy(owner, claim->owner, sizeof owner);
    stamp made;
    snprintf(made.text, sizeof made.text, "%016" PRIx64 "%016" PRIx64 ":%" PRId64, owner[0], owner[1],
             sequence);
    return made;
}

static bool is_held(const checkpoint *stored, const wr_claim *claim, int64_t sequence) {
    return strcmp(stored->stamp.text, stamp_of(claim, sequence).text) == 0;
}

/* A store that has failed may come back with less than it had. */
static wr_status note_outcome(own_store *store, wr_status status) {
    if (status != WR_OK && status != WR_BUSY) store->base.connections_lost++;
    return status;
}

/* So that a driver always has somewhere to write, and a failure always has a message. */
static wr_error *ready(wr_error *error, wr_error *spare) {
    if (!error) error = spare;
    wr_fail(error, WR_OK, "the store failed and gave no reason");
    return error;
}
#define READY(error) ready(error, &(wr_error){{0}})

static wr_status load(own_store *store, const wr_assignment *partition, checkpoint *out, wr_error *error) {
    wr_store_checkpoint found = {.stamp = ""};
    *out = (checkpoint){.position = {.next_offset = -1, .last_offset = -1}};
    WR_TRY(note_outcome(store, store->driver->load(store->connection, partition, &found, READY(error))));
    if (!found.stamp[0]) return WR_OK;

    uint64_t words[WORD_COUNT] = {0};
    if (found.state.size >= sizeof words) memcpy(words, found.state.data, sizeof words);
    for (size_t i = 0; i < WORD_COUNT; i++) words[i] = le64toh(words[i]);
    if (words[VERSION] != STATE_VERSION || strlen(found.stamp) >= WR_STAMP_BYTES)
        return wr_fail(error, WR_FAILED, "the store's checkpoint of %s[%d] is damaged, or of a newer version",
                       partition->topic, partition->partition);
    memcpy(out->stamp.text, found.stamp, strlen(found.stamp));
    out->sequence = (int64_t)words[SEQUENCE];
    out->position = (wr_position){(int64_t)words[NEXT_OFFSET], (int64_t)words[LAST_OFFSET],
                                  words[LAST_FINGERPRINT], (int64_t)words[WATERMARK]};
    out->snapshot = wr_span(found.state.data + sizeof words, found.state.size - sizeof words);
    return WR_OK;
}

/* Puts `next`, under this claim, in place of the checkpoint that has the stamp `expected`. */
static wr_status swap(own_store *store, const wr_claim *claim, stamp expected, const checkpoint *next,
                      const wr_store_batch *batch, bool *swapped, wr_error *error) {
    const uint64_t words[WORD_COUNT] = {
        [VERSION] = htole64(STATE_VERSION),
        [SEQUENCE] = htole64(next->sequence),
        [NEXT_OFFSET] = htole64(next->position.next_offset),
        [LAST_OFFSET] = htole64(next->position.last_offset),
        [LAST_FINGERPRINT] = htole64(next->position.last_fingerprint),
        [WATERMARK] = htole64(next->position.watermark_ms),
    };
    wr_buffer state = {0};
    wr_buffer_append(&state, words, sizeof words);
    wr_buffer_append(&state, next->snapshot.data, next->snapshot.size);
    stamp own = stamp_of(claim, next->sequence);
    wr_store_swap request = {claim->assignment, expected.text, {own.text, wr_buffer_text(&state)}, batch};
    *swapped = false;
    wr_status status =
        state.failed
            ? wr_fail_no_memory(error)
            : note_outcome(store, store->driver->swap(store->connection, &request, swapped, READY(error)));
    wr_buffer_free(&state);
    return status;
}

static wr_status let_driver_choose_start(own_store *store, const wr_assignment *partition,
                                         wr_position *position, wr_error *error) {
    if (!store->driver->claiming) return WR_OK;
    int64_t offset = position->next_offset;
    WR_TRY(note_outcome(store, store->driver->claiming(store->connection, partition, &offset, READY(error))));
    if (offset != position->next_offset)
        *position = (wr_position){offset, .last_offset = -1, .watermark_ms = position->watermark_ms};
    return WR_OK;
}

static wr_status claim(wr_store *base, const wr_claim *claim, int32_t topic_partitions, wr_checkpoint *out,
                       wr_error *error) {
    (void)topic_partitions;
    own_store *store = (own_store *)base;
    /* The first partition is a cheap witness of commits; the supervisor looks at all of them. */
    checkpoint first, stored;
    *out = (wr_checkpoint){0};
    WR_TRY(
        load(store, &(wr_assignment){claim->assignment.pipeline, claim->assignment.topic, 0}, &first, error));
    WR_TRY(load(store, &claim->assignment, &stored, error));
    wr_buffer_append(&out->snapshot, stored.snapshot.data, stored.snapshot.size);
    if (out->snapshot.failed) return wr_fail_no_memory(error);
    stored.snapshot = wr_buffer_text(&out->snapshot);
    WR_TRY(let_driver_choose_start(store, &claim->assignment, &stored.position, error));

    bool swapped;
    WR_TRY(swap(store, claim, stored.stamp, &stored, NULL, &swapped, error));
    if (!swapped) return wr_fail(error, WR_BUSY, "the last owner was still writing");
    out->sequence = stored.sequence;
    out->position = stored.position;
    out->pipeline_has_commits = stored.sequence > 0 || first.sequence > 0;
    return WR_OK;
}

static wr_status commit(wr_store *base, const wr_claim *claim, const wr_batch *batch, bool *voided,
                        wr_error *error) {
    own_store *store = (own_store *)base;
    wr_store_batch shown = {
        .next_offset = batch->position.next_offset,
        .rows = &(wr_store_rows){batch},
        .dead_letters = batch->dead_letters,
        .dead_letter_count = batch->dead_letter_count,
        .messages = batch->messages,
        .message_count = batch->message_count,
    };
    checkpoint next = {.sequence = batch->sequence, .position = batch->position, .snapshot = batch->snapshot};
    bool swapped;
    *voided = false;
    WR_TRY(swap(store, claim, stamp_of(claim, batch->sequence - 1), &next, &shown, &swapped, error));
    if (swapped) return WR_OK;
    checkpoint stored; /* an earlier try may have committed */
    WR_TRY(load(store, &claim->assignment, &stored, error));
    *voided = !is_held(&stored, claim, batch->sequence);
    return WR_OK;
}

static wr_status touch(wr_store *base, wr_touch *touches, size_t count, wr_error *error) {
    own_store *store = (own_store *)base;
    for (wr_touch *one = touches; one < touches + count; one++) {
        checkpoint stored;
        WR_TRY(load(store, &one->claim.assignment, &stored, error));
        bool holds = is_held(&stored, &one->claim, one->sequence);
        if (holds && one->watermark_ms > stored.position.watermark_ms) {
            stored.position.watermark_ms = one->watermark_ms;
            WR_TRY(swap(store, &one->claim, stored.stamp, &stored, NULL, &holds, error));
        }
        one->voided = !holds;
    }
    return WR_OK;
}

static wr_status progress(wr_store *base, const char *pipeline, wr_progress *partitions, size_t count,
                          wr_error *error) {
    for (wr_progress *one = partitions; one < partitions + count; one++) {
        checkpoint stored;
        WR_TRY(
            load((own_store *)base, &(wr_assignment){pipeline, one->topic, one->partition}, &stored, error));
        one->sequence = stored.sequence;
        one->next_offset = stored.position.next_offset;
    }
    return WR_OK;
}

static wr_status prepare(wr_store *base, const wr_config *pipeline, wr_error *error) {
    if (pipeline->store_driver == ((own_store *)base)->driver) return WR_OK;
    return wr_fail(error, WR_MISUSE, "the pipeline '%s' and its engine must be given the same store",
                   pipeline->pipeline);
}

static wr_status maintain(wr_store *base, const wr_config *pipeline, int64_t now_ms, bool *more,
                          wr_error *error) {
    (void)now_ms;
    own_store *store = (own_store *)base;
    *more = false;
    if (!store->driver->maintain) return WR_OK;
    return note_outcome(store, store->driver->maintain(store->connection, pipeline->pipeline, READY(error)));
}

static void destroy(wr_store *base) {
    own_store *store = (own_store *)base;
    if (store->driver->close) store->driver->close(store->connection);
    free(store);
}

wr_status wr_own_store_create(wr_store **out, const wr_store_driver *driver, int cancel_fd, wr_error *error) {
    static const wr_store_ops ops = {.prepare = prepare,
                                     .claim = claim,
                                     .commit = commit,
                                     .touch = touch,
                                     .progress = progress,
                                     .maintain = maintain,
                                     .destroy = destroy};
    own_store *store = malloc(sizeof *store);
    if (!store) return wr_fail_no_memory(error);
    *store = (own_store){.base.ops = &ops, .driver = driver, .connection = driver->user};
    wr_status status =
        driver->open ? driver->open(&store->connection, driver->user, cancel_fd, READY(error)) : WR_OK;
    if (status == WR_OK)
        *out = &store->base;
    else
        free(store);
    return status;
}

wr_status wr_config_set_store(wr_config *config, const wr_store_driver *driver, wr_error *error) {
    if (driver->version != WR_STORE_VERSION)
        return wr_fail(error, WR_MISUSE, "the store's version must be WR_STORE_VERSION");
    if (!driver->load || !driver->swap) return wr_fail(error, WR_MISUSE, "a store needs `load` and `swap`");
    config->store_driver = driver;
    return WR_OK;
}

void wr_store_rows_visit(const wr_store_rows *rows, wr_row_fn visit, void *user) {
    for (size_t i = 0; i < rows->batch->window_count; i++) {
        const wr_batch_window *window = &rows->batch->windows[i];
        for (size_t j = 0; j < window->row_count; j++)
            wr_entry_visit_row(window->rows[j].entry, window->start_ms, window->size_ms, visit, user);
    }
}
