/* Which lane spills when open windows fill the worker's share of memory. */
#include "engine/worker.h"

static size_t spillable_bytes(const wr_lane *lane) {
    return lane->partition.windows.bytes + lane->partition.letters.size;
}

/* The last eighth is for ordering the spilt batch, and for reading on while it is stored. */
static bool is_crowded(const wr_crew *crew) {
    return crew->context.open_bytes + crew->stored_series_bytes > crew->memory_share / 8 * 7;
}

bool wr_worker_must_spill(const wr_worker *worker) {
    const wr_crew *crew = &worker->crew;
    return is_crowded(crew) && crew->sealed_bytes == 0 &&
           crew->context.open_bytes > worker->open_bytes_judged + crew->memory_share / 64;
}

void wr_worker_choose_spill(wr_worker *worker) {
    wr_crew *crew = &worker->crew;
    worker->open_bytes_judged = crew->context.open_bytes;
    if (!is_crowded(crew) || crew->sealed_bytes > 0) return;
    wr_lane *largest = NULL;
    size_t total = 0;
    for (size_t i = 0; i < worker->lane_count; i++) {
        wr_lane *lane = worker->lanes[i];
        total += spillable_bytes(lane);
        if (!largest || spillable_bytes(lane) > spillable_bytes(largest)) largest = lane;
    }
    /* Remembered levels cannot be spilt. If they fill the share, tiny spills would only add rows. */
    if (largest && total > crew->memory_share / 16) largest->wants_spill = true;
}
