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
    size_t seated[WR_STANDINGS]; /* without the evicted */
    size_t free_count, evicted_count;
    bool hung_one_has_its_turn;
    wr_seat *first_free;
} census;

/* A client need not finish a job to show that it is slow. */
static void judge_by_age(const wr_seat *seat, int64_t now_ms) {
    if (now_ms - seat->since_ms >= WR_HUNG_JOB_MS)
        blame(seat->client, seat->job, WR_HUNG);
    else if (now_ms - seat->since_ms >= WR_SLOW_JOB_MS && seat->client->standing == WR_QUICK)
        blame(seat->client, seat->job, WR_SLOW);
}

static census take_census(wr_turns *turns, int64_t now_ms) {
    census counts = {0};
    wr_seat *end = turns->seats + wr_turns_seat_count(turns);
    for (wr_seat *seat = turns->seats; seat < end; seat++)
        if (seat->client) judge_by_age(seat, now_ms);
    for (wr_seat *seat = turns->seats; seat < end; seat++) {
        counts.hung_one_has_its_turn |= seat->came_as == WR_HUNG;
        if (seat->is_evicted)
            counts.evicted_count++;
        else if (seat->client)
            counts.seated[seat->client->standing]++;
        else if (counts.free_count++ == 0)
            counts.first_free = seat;
    }
    return counts;
}

static size_t quota_of(const wr_turns *turns, wr_standing standing) {
    return standing == WR_QUICK ? SIZE_MAX : standing == WR_SLOW ? turns->writers : 1;
}

/* The last seat is for a quick flush of a client that has none. */
static size_t free_seats_needed(const wr_client *client) {
    return client->seated > 0 || client->standing != WR_QUICK || client->is_upkeep ? 2 : 1;
}

/* The hung take turns among themselves, or a stream of newly hung ones would shut them out. */
static bool is_within_quota(const wr_turns *turns, const census *counts, const wr_client *client) {
    if (client->standing == WR_HUNG) return !counts->hung_one_has_its_turn;
    return counts->seated[client->standing] < quota_of(turns, client->standing);
}

static bool may_sit(const wr_turns *turns, const census *counts, const wr_client *client) {
    if (client->seated >= turns->writers) return false;
    return !turns->is_shared ||
           (counts->free_count >= free_seats_needed(client) && is_within_quota(turns, counts, client));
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
    *counts.first_free = (wr_seat){client, wr_job_queue_pop(&client->jobs), now_ms, client->standing, false};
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
        wr_standing standing = client->has_just_failed ? WR_FAILING : WR_SLOW;
        blame(client, job, took_ms >= WR_HUNG_JOB_MS ? WR_HUNG : standing);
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

/* The free seats that it would take to serve all who have none, and have room in their quota. */
static size_t count_wanted_seats(const wr_turns *turns, census counts) {
    size_t clients = 0, reserved = 0;
    for (const wr_client *client = turns->waiting; client; client = client->next) {
        if (client->seated > 0 || !is_within_quota(turns, &counts, client)) continue;
        clients++;
        reserved |= free_seats_needed(client) - 1;
        counts.seated[client->standing]++;
        counts.hung_one_has_its_turn |= client->standing == WR_HUNG;
    }
    return clients + reserved;
}

/* A job is never cut off under the standing that it came with, so a long one ends at some try. */
static bool is_surplus(const wr_turns *turns, const census *counts, const wr_seat *seat) {
    if (!seat->client || seat->is_evicted) return false;
    wr_standing standing = seat->client->standing;
    return standing != seat->came_as && counts->seated[standing] > quota_of(turns, standing);
}

wr_seat *wr_turns_evict(wr_turns *turns, int64_t now_ms) {
    census counts = take_census(turns, now_ms);
    if (!turns->is_shared || count_wanted_seats(turns, counts) <= counts.free_count + counts.evicted_count)
        return NULL;
    wr_seat *newest = NULL; /* it has the least work to lose */
    for (wr_seat *seat = turns->seats; seat < turns->seats + wr_turns_seat_count(turns); seat++)
        if (is_surplus(turns, &counts, seat) && now_ms - seat->since_ms >= WR_EVICT_AFTER_MS &&
            (!newest || seat->since_ms >= newest->since_ms))
            newest = seat;
    if (newest) newest->is_evicted = true;
    return newest;
}
