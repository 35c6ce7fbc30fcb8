/* The simulated user's processor. It fails on cue, and checks the order of its callbacks. */
#include "base/error.h"
#include "simulation/world.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct partition_state {
    sim_member *member;
    uint64_t digest;
    int64_t last_accepted, flushed_below;
    bool cannot_save;
} partition_state;

wr_kind kind_of(sim_metric metric) {
    static const wr_kind kinds[METRIC_COUNT] = {WR_COUNTER, WR_COUNTER,   WR_GAUGE,
                                                WR_GAUGE,   WR_HISTOGRAM, WR_DISTINCT};
    return kinds[metric];
}

uint64_t next_digest(uint64_t digest, int64_t offset) {
    return digest * 1000003 + (uint64_t)offset + 1;
}

static wr_status luck(sim_member *member) {
    if (strikes(member->world, PASSING_FAILURE, 12)) return WR_RETRY;
    if (!strikes(member->world, LASTING_FAILURE, 100)) return WR_OK;
    member->needs_operator = true;
    return WR_FAILED;
}

static wr_status update(wr_partition *out, const sim_part *part) {
    const char letters[] = {'m', (char)('0' + part->metric)};
    wr_text name = wr_span(letters, sizeof letters);
    wr_value value = {.integer = part->value,
                      .member = wr_span(&part->value, sizeof part->value),
                      .level = part->metric == LEVEL ? WR_LEVEL_CHANGE : WR_LEVEL_NONE};
    if (part->metric != SPELT_COUNTER) return wr_update(out, kind_of(part->metric), name, NULL, 0, &value);
    wr_spelling spelling = {name, wr_str("")};
    wr_series *series = wr_series_find(out, &spelling);
    if (!series) WR_TRY(wr_series_define(out, &series, &spelling, WR_COUNTER, name, NULL, 0));
    return wr_series_update(out, series, &value);
}

/* Every failure comes after updates, which must then be undone. */
static wr_status on_record(wr_partition *out, const wr_record *record, void *opaque) {
    partition_state *state = opaque;
    if (record->offset <= state->last_accepted)
        report(state->member->world, "offset %" PRId64 " was applied again", record->offset);
    const sim_part *parts = (const sim_part *)record->value.data;
    for (const sim_part *part = parts; part < parts + record->value.size / sizeof *parts; part++) {
        if (part->time_ms != record->timestamp_ms) wr_set_time(out, part->time_ms, WR_MILLISECONDS);
        update(out, part);
        if (part->spoils_record) return wr_reject(out, "a bad record");
        if (part->spoils_part) wr_reject(out, "a bad part");
        WR_TRY(wr_end_part(out, wr_span(part, sizeof *part)));
    }
    WR_TRY(luck(state->member));
    state->digest = next_digest(state->digest, record->offset);
    state->last_accepted = record->offset;
    return WR_OK;
}

static wr_status on_assigned(void **out, const wr_assignment *, void *user) {
    sim_member *member = user;
    WR_TRY(luck(member));
    partition_state *state = malloc(sizeof *state);
    if (!state) return WR_NO_MEMORY;
    *state = (partition_state){.member = member, .last_accepted = -1};
    *out = state;
    member->states++;
    return WR_OK;
}

static void on_lost(void *opaque) {
    partition_state *state = opaque;
    state->member->states--;
    free(state);
}

static void on_revoked(void *opaque) {
    partition_state *state = opaque;
    if (state->last_accepted >= state->flushed_below)
        report(state->member->world, "`revoked` came before offset %" PRId64 " was flushed",
               state->last_accepted);
    on_lost(state);
}

static wr_status on_save(wr_saver *saver, void *opaque) {
    partition_state *state = opaque;
    if (state->cannot_save) report(state->member->world, "`save` was tried again after a lasting failure");
    WR_TRY(wr_save(saver, &state->digest, sizeof state->digest));
    wr_status status = luck(state->member);
    state->cannot_save = status == WR_FAILED;
    return status;
}

static wr_status on_restore(wr_text saved, void *opaque) {
    partition_state *state = opaque;
    memcpy(&state->digest, saved.data, sizeof state->digest);
    return luck(state->member);
}

static void on_flushed(const wr_flush *flush, void *opaque) {
    if (flush->next_offset >= 0) ((partition_state *)opaque)->flushed_below = flush->next_offset;
}

wr_processor processor_of(sim_member *member) {
    return (wr_processor){.version = WR_PROCESSOR_VERSION,
                          .user = member,
                          .record = on_record,
                          .assigned = on_assigned,
                          .revoked = on_revoked,
                          .lost = on_lost,
                          .save = member->world->has_state ? on_save : NULL,
                          .restore = member->world->has_state ? on_restore : NULL,
                          .flushed = on_flushed};
}
