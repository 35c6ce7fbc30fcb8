#include "engine/turns.h"

void wr_job_queue_push(wr_job_queue *queue, wr_job *job) {
    job->next = NULL;
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
}

wr_job *wr_job_queue_pop(wr_job_queue *queue) {
    wr_job *job = queue->first;
    if (job) queue->first = job->next;
    return job;
}

void wr_turns_add(wr_turns *turns, wr_client *client, wr_job *job) {
    if (!client->jobs.first) {
        /* Time spent idle earns no claim on the future. */
        if (client->used_ms < turns->used_ms) client->used_ms = turns->used_ms;
        client->next = turns->waiting;
        turns->waiting = client;
    }
    wr_job_queue_push(&client->jobs, job);
}

static void end_wait(wr_turns *turns, const wr_client *client) {
    wr_client **link = &turns->waiting;
    while (*link != client) link = &(*link)->next;
    *link = client->next;
}

wr_job_queue wr_turns_withdraw(wr_turns *turns, wr_client *client) {
    wr_job_queue jobs = client->jobs;
    if (jobs.first) end_wait(turns, client);
    client->jobs = (wr_job_queue){0};
    return jobs;
}

static void blame(wr_client *client, const wr_job *job, wr_standing standing) {
    client->standing = client->is_upkeep ? WR_SLOW_UPKEEP : standing;
    client->blamed_kind = job->kind;
}

typedef struct census {
    size_t seated[WR_STANDINGS], free_count;
    wr_seat *first_free;
} census;

/* A client need not finish a job to show that it is slow. */
static census take_census(wr_turns *turns, int64_t now_ms) {
    census counts = {0};
    wr_seat *end = turns->seats + wr_turns_seat_count(turns);
    for (wr_seat *seat = turns->seats; seat < end; seat++)
        if (seat->client && seat->client->standing == WR_QUICK && now_ms - seat->since_ms >= WR_SLOW_JOB_MS)
            blame(seat->client, seat->job, WR_SLOW);
    for (wr_seat *seat = turns->seats; seat < end; seat++) {
        if (seat->client)
            counts.seated[seat->client->standing]++;
        else if (counts.free_count++ == 0)
            counts.first_free = seat;
    }
    return counts;
}

static bool may_sit(const wr_turns *turns, const census *counts, const wr_client *client) {
    if (client->seated >= turns->writers) return false;
    if (!turns->is_shared) return true;
    /* The last seat is for a quick flush of a client that has none. */
    if (counts->free_count <= 1 && (client->seated > 0 || client->standing != WR_QUICK || client->is_upkeep))
        return false;
    return client->standing == WR_QUICK ||
           counts->seated[client->standing] < (client->standing == WR_SLOW ? turns->writers : 1);
}

static wr_client *next_client(const wr_turns *turns, const census *counts) {
    wr_client *next = NULL;
    for (wr_client *client = turns->waiting; client; client = client->next)
        if (may_sit(turns, counts, client) && (!next || client->used_ms <= next->used_ms)) next = client;
    return next;
}

wr_seat *wr_turns_seat_next(wr_turns *turns, int64_t now_ms) {
    census counts = take_census(turns, now_ms);
    wr_client *client = counts.first_free ? next_client(turns, &counts) : NULL;
    if (!client) return NULL;
    *counts.first_free =
        (wr_seat){client, wr_job_queue_pop(&client->jobs), now_ms, client->standing == WR_QUICK, false};
    if (!client->jobs.first) end_wait(turns, client);
    if (turns->used_ms < client->used_ms) turns->used_ms = client->used_ms;
    client->seated++;
    client->used_ms++;
    return counts.first_free;
}

void wr_turns_leave(wr_seat *seat, int64_t now_ms) {
    wr_client *client = seat->client;
    const wr_job *job = seat->job;
    int64_t took_ms = now_ms - seat->since_ms;
    if (job->status != WR_OK) {
        blame(client, job, client->has_just_failed ? WR_FAILING : WR_SLOW);
        client->has_just_failed = true;
    } else if (job->kind == WR_JOB_COMMIT || job->kind == client->blamed_kind ||
               client->standing == WR_QUICK) {
        /* Small jobs go well even for a pipeline whose table is locked, so they clear no blame. */
        client->has_just_failed = false;
        client->standing = WR_QUICK;
        if (took_ms >= WR_SLOW_JOB_MS) blame(client, job, WR_SLOW);
    }
    client->used_ms += took_ms;
    client->seated--;
    *seat = (wr_seat){0};
}

wr_seat *wr_turns_evict(wr_turns *turns, int64_t now_ms) {
    census counts = take_census(turns, now_ms);
    if (counts.free_count > 0 || counts.seated[WR_QUICK] > 0 || !next_client(turns, &counts)) return NULL;
    wr_seat *newest = NULL; /* it has the least work to lose */
    for (wr_seat *seat = turns->seats; seat < turns->seats + wr_turns_seat_count(turns); seat++) {
        if (seat->is_evicted) return NULL;
        if (seat->came_as_quick && (!newest || seat->since_ms >= newest->since_ms)) newest = seat;
    }
    if (!newest || now_ms - newest->since_ms < WR_EVICT_AFTER_MS) return NULL;
    newest->is_evicted = true;
    return newest;
}
