/* Which lane spills when open windows fill the worker's share of memory. */
#include "engine/worker.h"
#include "partition/seal.h"

static size_t spillable_bytes(const wr_lane *lane) {
    return lane->partition.windows.bytes + lane->partition.letters.size +
           wr_effects_bytes(lane->partition.effects);
}

static size_t held_bytes(const wr_crew *crew) {
    return crew->context.open_bytes + crew->stored_series_bytes;
}

static size_t ordering_bytes(const wr_lane *lane) {
    const wr_windows *windows = &lane->partition.windows;
    size_t rows = 0;
    for (size_t i = 0; i < windows->open_count; i++) rows += windows->open[i]->map.count;
    return rows * WR_ORDERING_BYTES_PER_ROW;
}

/* The last eighth is for reading on while the spilt batch is stored. Ordering that batch may take as much
 * again beyond the share, and no more: one lane of small series would need half a share. */
static bool is_crowded(const wr_crew *crew, const wr_lane *largest) {
    size_t eighth = crew->memory_share / 8;
    return held_bytes(crew) > 7 * eighth || held_bytes(crew) + ordering_bytes(largest) > 9 * eighth;
}

bool wr_worker_must_spill(const wr_worker *worker) {
    const wr_crew *crew = &worker->crew;
    return held_bytes(crew) > crew->memory_share / 2 && crew->sealed_bytes == 0 &&
           crew->context.open_bytes > worker->open_bytes_judged + crew->memory_share / 64;
}

void wr_worker_choose_spill(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    worker->open_bytes_judged = crew->context.open_bytes;
    if (held_bytes(crew) <= crew->memory_share / 2 || crew->sealed_bytes > 0) return;
    wr_lane *largest = NULL;
    size_t total = 0;
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        total += spillable_bytes(lane);
        if (!largest || spillable_bytes(lane) > spillable_bytes(largest)) largest = lane;
    }
    /* Remembered levels cannot be spilt. If they fill the share, tiny spills would only add rows. */
    if (largest && total > crew->memory_share / 16 && is_crowded(crew, largest)) largest->wants_spill = true;
}
