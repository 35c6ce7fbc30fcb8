/* Which of a batch's jobs are to be pushed. */
#include "sidekiq/bridge.h"

#include <stdlib.h>

enum { PREFETCH_DISTANCE = 16, MOST_TRIES = 8 };

static int compare_queues(const void *name, const void *noted) {
    return strcmp(name, ((const queue_note *)noted)->queue);
}

static fate fate_by_note(const note *last, const job *one) {
    if (one->offset >= last->next_offset) return FATE_PUSH;
    char name[MAX_QUEUE_BYTES + 1] = "";
    memcpy(name, one->queue.data, one->queue.size);
    const queue_note *queue = bsearch(name, last->queues, last->queue_count, sizeof *queue, compare_queues);
    if (!queue) return FATE_SKIP;
    if (one->offset >= queue->queued) return FATE_PUSH;
    if (one->offset < queue->scheduled || one->facts.run_at_ms < queue->due_ms) return FATE_SKIP;
    bool was_waiting =
        one->facts.run_at_ms > queue->due_ms || memcmp(one->facts.jid, queue->due_jid, JID_BYTES) >= 0;
    return was_waiting ? FATE_SCHEDULE : FATE_SKIP;
}

/* Leaves the ids that are new in `scratch`. */
static void judge(bridge *self, lane *from, const wr_store_batch *batch, int64_t pushed) {
    uint32_t now_s = (uint32_t)(wall_us() / 1000000);
    ids_reserve(&self->ids, batch->message_count, now_s);
    self->scratch.size = from->fates.size = 0;
    char *fates = extend(&from->fates, batch->message_count);
    for (size_t i = 0; i < batch->message_count; i++) {
        if (i + PREFETCH_DISTANCE < batch->message_count) {
            job ahead = job_of(&batch->messages[i + PREFETCH_DISTANCE]);
            ids_prefetch(&self->ids, ahead.facts.jid);
        }
        job one = job_of(&batch->messages[i]);
        fates[i] = (char)(one.offset < pushed ? FATE_SKIP : fate_by_note(&from->note, &one));
        if (fates[i] == FATE_SKIP || !one.facts.has_id) continue;
        known_id id = {.record = one.facts.record, .sent_s = one.facts.sent_s, .chosen_s = now_s};
        memcpy(id.jid, one.facts.jid, JID_BYTES);
        id_verdict verdict = ids_judge(&self->ids, &id);
        if (verdict == ID_NEW) append(&self->scratch, wr_span(&id, sizeof id));
        if (verdict == ID_REPEATED) fates[i] = FATE_SKIP;
    }
}

wr_status decide_fates(bridge *self, lane *from, const wr_store_batch *batch, int64_t pushed,
                       wr_error *error) {
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        TRY(notebook_read_ids(&self->notebook, &self->ids, error));
        judge(self, from, batch, pushed);
        if (self->scratch.size == 0) return WR_OK;
        bool added = false;
        wr_status status = notebook_add_ids(&self->notebook, text_of(&self->scratch), &added, error);
        if (added) return WR_OK;
        const known_id *chosen = (const known_id *)self->scratch.data;
        for (size_t i = 0; i < self->scratch.size / sizeof *chosen; i++) ids_forget(&self->ids, &chosen[i]);
        TRY(status);
    }
    return fail(error, WR_BUSY, "other bridges are choosing ids");
}
