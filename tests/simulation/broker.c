/* Kafka: the logs, the consumer group, and each member's source. */
#include "simulation/world.h"
#include "support/allocations.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HOUR_MS = 3600000, REJOIN_AFTER_MS = 500 };
#define DECADE_MS (INT64_C(87600) * HOUR_MS)

static sim_part make_part(sim_world *world) {
    sim_part part = {.time_ms = world->now_ms};
    part.metric = (int16_t)pick(world, 0, METRIC_COUNT - 1);
    part.value = (int16_t)pick(world, -20, 20);
    part.spoils_part = strikes(world, BAD_PART, 8);
    part.spoils_record = strikes(world, BAD_RECORD, 12);
    int64_t distance_ms = pick(world, 1, pick(world, 0, 3) ? 10000 : 3 * HOUR_MS);
    if (strikes(world, LATE_DATA, 5))
        part.time_ms -= distance_ms;
    else if (strikes(world, FUTURE_DATA, 8)) /* the model does not know that levels expire after a day */
        part.time_ms += part.metric != LEVEL && pick(world, 0, 2) == 0 ? DECADE_MS : distance_ms;
    return part;
}

void broker_produce(sim_world *world, int32_t partition) {
    sim_log *log = &world->logs[partition];
    if (log->count == MOST_RECORDS) return;
    sim_record *record = &log->records[log->count++];
    record->offset = log->end++;
    record->key = (int)pick(world, 0, KEYS - 1);
    record->part_count = (int)pick(world, 1, MOST_PARTS);
    for (int i = 0; i < record->part_count; i++) record->parts[i] = make_part(world);
    record->timestamp_ms = pick(world, 0, 7) ? world->now_ms : -1;
    if (strikes(world, OFFSET_GAP, 4)) log->end += pick(world, 1, 3);
    trace(world, "partition %d gains offset %" PRId64, partition, record->offset);
}

/* Only what even the replica has applied: to lose more is an error that needs an operator. */
void broker_delete_applied_records(sim_world *world, int32_t partition) {
    sim_log *log = &world->logs[partition];
    const sim_transaction *safe = world->replica.checkpoints[partition].latest;
    if (!safe) return;
    if (safe->position.next_offset > log->low && strikes(world, RETENTION, 10))
        log->low = pick(world, 0, 1) ? safe->position.next_offset : safe->position.last_offset;
    if (!strikes(world, COMPACTION, 10)) return;
    for (size_t i = 0; i < log->count; i++)
        log->records[i].is_compacted |= log->records[i].offset == safe->position.last_offset;
}

void broker_rebalance(sim_world *world) {
    sim_member *group[MOST_MEMBERS];
    int size = 0;
    for (int i = 0; i < MOST_MEMBERS; i++)
        if (world->members[i].is_in_group) group[size++] = &world->members[i];
    for (int32_t i = 0; i < world->partitions; i++) {
        sim_member **assignee = &world->assignees[i];
        if (*assignee && (*assignee)->is_in_group && pick(world, 0, 1)) continue;
        *assignee = size ? group[pick(world, 0, size - 1)] : NULL;
    }
}

void broker_expel(sim_member *member) {
    member->is_in_group = false;
    broker_rebalance(member->world);
}

static bool is_held_in_group(const sim_world *world, int32_t partition) {
    for (int i = 0; i < MOST_MEMBERS; i++)
        if (world->members[i].is_in_group && world->members[i].feeds[partition]) return true;
    return false;
}

static void revoke_feeds(sim_member *member) {
    const wr_source_listener *listener = &member->source.listener;
    for (int32_t i = 0; i < member->world->partitions; i++) {
        sim_feed *feed = member->feeds[i];
        if (!feed || (member->world->assignees[i] == member && !member->must_rejoin)) continue;
        trace(member->world, "member %d must give up partition %d", member->number, i);
        member->is_revoking = feed->is_revoked = true;
        listener->revoking(listener->user, &feed->feed);
    }
    if (member->is_revoking) listener->revoking(listener->user, NULL);
}

static void assign_feeds(sim_member *member) {
    sim_world *world = member->world;
    const wr_source_listener *listener = &member->source.listener;
    bool has_gained = false;
    for (int32_t i = 0; i < world->partitions; i++) {
        if (world->assignees[i] != member || is_held_in_group(world, i)) continue;
        trace(world, "member %d is assigned partition %d", member->number, i);
        bool was_spared = spare_allocations(true);
        sim_feed *feed = member->feeds[i] = calloc(1, sizeof *feed);
        spare_allocations(was_spared);
        feed->feed = (wr_feed){"topic", i, world->partitions, NULL};
        listener->assigned(listener->user, &feed->feed);
        has_gained = true;
    }
    if (has_gained) listener->assigned(listener->user, NULL);
}

/* An expelled member reads on until it notices. */
static void serve_group(sim_member *member) {
    sim_world *world = member->world;
    if (member->is_revoking || (!member->is_in_group && world->now_ms < member->join_ms)) return;
    revoke_feeds(member);
    if (member->is_revoking) return;
    if (member->must_rejoin) {
        member->must_rejoin = false;
        member->join_ms = world->now_ms + REJOIN_AFTER_MS;
        broker_expel(member);
        return;
    }
    if (!member->is_in_group) {
        member->is_in_group = true;
        broker_rebalance(world);
    }
    assign_feeds(member);
}

static bool deliver(sim_member *member, sim_feed *feed, const sim_record *record) {
    static const char *const keys[KEYS] = {"k0", "k1"};
    const wr_source_listener *listener = &member->source.listener;
    feed->next_offset = record->offset + 1;
    feed->has_told_end = false;
    wr_text value = wr_span(record->parts, (size_t)record->part_count * sizeof(sim_part));
    return listener->record(
        listener->user, &feed->feed,
        &(wr_record){wr_str(keys[record->key]), value, record->offset, record->timestamp_ms});
}

static bool serve_feed(sim_member *member, sim_feed *feed) {
    sim_world *world = member->world;
    const wr_source_listener *listener = &member->source.listener;
    const sim_log *log = &world->logs[feed->feed.partition];
    if (feed->next_offset < 0) feed->next_offset = log->low;
    if (world->now_ms < world->broker_down_until_ms) {
        if (pick(world, 0, 3) == 0) listener->interrupted(listener->user, &feed->feed);
        return true;
    }
    if (feed->next_offset < log->low || feed->next_offset > log->end) {
        listener->out_of_range(listener->user, &feed->feed, log->low, log->end);
        return true;
    }
    if (feed->next_offset == log->end && feed->has_told_end) return true;
    int64_t allowance = pick(world, 1, pick(world, 0, 1) ? 8 : MOST_RECORDS);
    for (const sim_record *record = log->records; record < log->records + log->count; record++) {
        if (record->offset < feed->next_offset || record->is_compacted) continue;
        if (allowance-- == 0) return true;
        if (!deliver(member, feed, record)) return false;
        if (!feed->is_started) return true;
    }
    feed->next_offset = log->end;
    feed->has_told_end = true;
    listener->end_of_log(listener->user, &feed->feed, log->end);
    return true;
}

static bool poll_source(wr_source *source, int timeout_ms, bool with_records) {
    (void)timeout_ms;
    sim_member *member = (sim_member *)source;
    sim_world *world = member->world;
    if (world->now_ms >= world->broker_down_until_ms) serve_group(member);
    int64_t first = pick(world, 0, MOST_PARTITIONS - 1);
    for (int i = 0; i < MOST_PARTITIONS && with_records; i++) {
        sim_feed *feed = member->feeds[(first + i) % MOST_PARTITIONS];
        if (feed && feed->is_started && !serve_feed(member, feed)) return false;
    }
    return true;
}

static void start(wr_source *, wr_feed *feed, int64_t offset) {
    sim_feed *ours = (sim_feed *)feed;
    ours->next_offset = offset;
    ours->is_started = true;
    ours->has_told_end = false;
}

static void stop(wr_source *, wr_feed *feed) {
    ((sim_feed *)feed)->is_started = false;
}

static void drop_feed(sim_member *member, sim_feed **feed) {
    if ((*feed)->feed.reader || (*feed)->is_started)
        report(member->world, "a feed was given up while in use");
    free(*feed);
    *feed = NULL;
}

static void release(wr_source *source) {
    sim_member *member = (sim_member *)source;
    for (int i = 0; i < MOST_PARTITIONS; i++)
        if (member->feeds[i] && member->feeds[i]->is_revoked) drop_feed(member, &member->feeds[i]);
    member->is_revoking = false;
}

static void rejoin(wr_source *source) {
    ((sim_member *)source)->must_rejoin = true;
}

static void mirror(wr_source *source, wr_feed *feed, int64_t next_offset) {
    sim_member *member = (sim_member *)source;
    if (!member->saw_rollback &&
        next_offset > database_next_offset(&member->world->database, feed->partition))
        report(member->world, "offset %" PRId64 " was mirrored, but is not stored", next_offset);
}

static int64_t known_end(wr_source *source, const wr_feed *feed) {
    return ((sim_member *)source)->world->logs[feed->partition].end;
}

void broker_connect(sim_member *member) {
    static const wr_source_ops ops = {poll_source, start, stop, release, rejoin, mirror, known_end};
    member->source.ops = &ops;
}

void broker_disconnect(sim_member *member) {
    for (int i = 0; i < MOST_PARTITIONS; i++)
        if (member->feeds[i]) drop_feed(member, &member->feeds[i]);
    broker_expel(member);
}
