/* A batch may be far larger than the room in Redis, so it enters in steps. Each step stores, with its jobs,
 * the offset that it reached; whoever pushes those records again, after any failure, skips what lies below.
 */
#include "sidekiq/bridge.h"

#include "embedded.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

/* Redis checks the limits before a step, so a step's size is how far it can pass them. */
enum { STEP_JOBS = 1000, STEP_GROUPS = 32, STEP_BYTES = 1 << 20, STEPS_IN_MEMORY = 64, STEPS_IN_QUEUE = 10 };
enum { OVERHEAD_BYTES = 128 }; /* at most this much of Redis's memory for a job, beside its text */

static const char script[] = PUSH_LUA;

typedef struct group {
    wr_text queue;
    bool is_scheduled;
    size_t count;
    int64_t earliest_ms, latest_ms;
} group;

typedef struct step {
    int64_t now_us;
    int64_t from_offset, to_offset; /* how far the partition is pushed before and after it */
    size_t end;                     /* the batch's next job */
    size_t job_count, group_count, text_bytes;
    job jobs[STEP_JOBS];
    const group *group_of[STEP_JOBS];
    group groups[STEP_GROUPS];
} step;

/* NULL when the step has no room for another. */
static group *find_group(step *next, wr_text queue, bool is_scheduled) {
    for (group *one = next->groups; one < next->groups + next->group_count; one++)
        if (one->is_scheduled == is_scheduled && one->queue.size == queue.size &&
            memcmp(one->queue.data, queue.data, queue.size) == 0)
            return one;
    if (next->group_count == STEP_GROUPS) return NULL;
    next->groups[next->group_count] = (group){queue, is_scheduled, .earliest_ms = INT64_MAX};
    return &next->groups[next->group_count++];
}

/* After a refusal, one job is enough to learn whether there is room again. */
static void plan(step *next, const bridge *self, const lane *from, const wr_store_batch *batch) {
    size_t most_bytes = from->was_refused ? 0 : MIN(self->memory_limit / STEPS_IN_MEMORY, STEP_BYTES);
    size_t most_queued = self->max_queue_length ? MAX(self->max_queue_length / STEPS_IN_QUEUE, 1) : STEP_JOBS;
    next->now_us = wall_us();
    next->job_count = next->group_count = next->text_bytes = 0;
    for (; batch && next->end < batch->message_count; next->end++) {
        fate its_fate = (fate)from->fates.data[next->end];
        if (its_fate == FATE_SKIP || batch->messages[next->end].offset < next->from_offset) continue;
        job one = job_of(&batch->messages[next->end]);
        size_t bytes_with_it = next->text_bytes + one.json.size + OVERHEAD_BYTES;
        if (next->job_count == STEP_JOBS || (next->job_count && bytes_with_it > most_bytes)) return;
        group *own = find_group(next, one.queue,
                                its_fate == FATE_SCHEDULE || one.facts.run_at_ms > next->now_us / 1000);
        if (!own || (!own->is_scheduled && own->count == most_queued)) return;
        own->count++;
        own->earliest_ms = MIN(own->earliest_ms, one.facts.run_at_ms);
        own->latest_ms = MAX(own->latest_ms, one.facts.run_at_ms);
        next->text_bytes = bytes_with_it;
        next->group_of[next->job_count] = own;
        next->jobs[next->job_count++] = one;
    }
}

/* Makes a word of what was written to `scratch` from `start` on. */
static void end_word(bridge *self, size_t start) {
    command_add(&self->command, wr_span(self->scratch.data + start, self->scratch.size - start));
}

static void add_number(bridge *self, int64_t units, int decimals) {
    size_t start = self->scratch.size;
    append_decimal(&self->scratch, (uint64_t)units, decimals);
    end_word(self, start);
}

static void add_group(bridge *self, const step *next, const group *own, wr_text enqueued_at) {
    command_add(&self->command, own->queue);
    add_number(self, own->is_scheduled, 0);
    add_number(self, (int64_t)own->count * (own->is_scheduled ? 2 : 1), 0);
    size_t start = self->scratch.size;
    for (size_t i = 0; i < next->job_count; i++) {
        if (next->group_of[i] != own) continue;
        uint64_t for_ledger[2] = {htole64(next->jobs[i].offset)};
        memcpy(&for_ledger[1], next->jobs[i].facts.jid, sizeof *for_ledger);
        append(&self->scratch, wr_span(for_ledger, sizeof for_ledger));
    }
    end_word(self, start);
    add_number(self, own->earliest_ms, 0);
    add_number(self, own->latest_ms, 0);
    for (size_t i = 0; i < next->job_count; i++) {
        if (next->group_of[i] != own) continue;
        if (own->is_scheduled) add_number(self, next->jobs[i].facts.run_at_ms, 3);
        start = self->scratch.size;
        append(&self->scratch, next->jobs[i].json);
        if (!own->is_scheduled) append(&self->scratch, enqueued_at);
        append(&self->scratch, wr_str("}"));
        end_word(self, start);
    }
}

static wr_status send_step(bridge *self, const lane *from, const wr_store_swap *swap, const step *next,
                           bool is_last, wr_error *error) {
    /* Words point into `scratch`, so it must not move: this is more than they can take. */
    self->scratch.size = 0;
    extend(&self->scratch, next->text_bytes + (next->group_count + 1) * OVERHEAD_BYTES * 2);
    self->scratch.size = 0;
    append(&self->scratch, wr_str(",\"enqueued_at\":"));
    append_decimal(&self->scratch, (uint64_t)next->now_us, 6);
    wr_text enqueued_at = text_of(&self->scratch);

    const char *words[] = {"EVAL", script, "1", from->key, swap->expected_stamp};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) command_add(&self->command, wr_str(words[i]));
    command_add(&self->command, wr_str(is_last ? swap->checkpoint.stamp : ""));
    command_add(&self->command, is_last ? swap->checkpoint.state : wr_str(""));
    number_text from_offset = spell(next->from_offset), to_offset = spell(next->to_offset);
    command_add(&self->command, wr_str(swap->batch ? from_offset.text : ""));
    command_add(&self->command, wr_str(to_offset.text));
    add_number(self, self->max_memory, 0);
    add_number(self, self->max_queue_length, 0);
    add_number(self, next->now_us, 6);
    for (size_t i = 0; i < next->group_count; i++) add_group(self, next, &next->groups[i], enqueued_at);
    return redis_send(&self->redis, &self->command, error);
}

static wr_status read_verdict(bridge *self, const step *next, bool *is_owner, wr_error *error) {
    redisReply *const *answer = self->redis.reply->element;
    *is_owner = strcmp(answer[0]->str, "stamp") != 0;
    if (strcmp(answer[0]->str, "offset") == 0)
        return fail(error, WR_RETRY, "an earlier try reached Redis late");
    if (*is_owner && next->job_count) self->memory_limit = answer[1]->integer;
    if (strcmp(answer[0]->str, "memory") == 0)
        return fail(error, WR_BUSY, "Redis uses %lld bytes or more", answer[1]->integer);
    if (strcmp(answer[0]->str, "length") == 0)
        return fail(error, WR_BUSY, "the queue '%s' is full", answer[2]->str);
    return WR_OK;
}

static wr_status push_steps(bridge *self, lane *from, const wr_store_swap *swap, int64_t pushed,
                            bool *swapped, wr_error *error) {
    step next;
    next.end = 0;
    next.to_offset = pushed;
    for (bool is_last = false, is_owner = true; is_owner && !is_last; *swapped = is_owner && is_last) {
        const wr_store_batch *batch = swap->batch;
        next.from_offset = next.to_offset;
        plan(&next, self, from, batch);
        is_last = !batch || next.end == batch->message_count;
        if (batch)
            next.to_offset = is_last ? MAX(batch->next_offset, pushed) : batch->messages[next.end].offset;
        wr_status status = send_step(self, from, swap, &next, is_last, error);
        if (status == WR_OK) status = read_verdict(self, &next, &is_owner, error);
        if (next.job_count) from->was_refused = status == WR_BUSY;
        if (status == WR_BUSY) {
            if (self->refused_s == 0) say("paused, and the backlog stays in Kafka: %s", error->message);
            self->refused_s = steady_seconds();
        }
        TRY(status);
    }
    return WR_OK;
}

wr_status push(bridge *self, lane *from, const wr_store_swap *swap, bool *swapped, wr_error *error) {
    if (!swap->batch) return push_steps(self, from, swap, -1, swapped, error);
    TRY(redis_call(&self->redis, error, "HMGET", from->key, "stamp", "next_offset", NULL));
    const char *stamp = self->redis.reply->element[0]->str, *next_offset = self->redis.reply->element[1]->str;
    if (!stamp || strcmp(stamp, swap->expected_stamp) != 0) return WR_OK;
    int64_t pushed = next_offset ? strtoll(next_offset, NULL, 10) : -1;
    if (strcmp(from->fates_stamp, swap->checkpoint.stamp) != 0) {
        TRY(notebook_keep_letters(&self->notebook, swap, MAX(pushed, from->note.next_offset), error));
        TRY(decide_fates(self, from, swap->batch, pushed, error));
        copy_stamp(from->fates_stamp, swap->checkpoint.stamp);
    }
    return push_steps(self, from, swap, pushed, swapped, error);
}
