/* Reading a running pipeline: each worker makes snapshots, and the caller's thread merges them. */
#include "engine/internal.h"

#include "base/clock.h"
#include "base/error.h"
#include "partition/snapshot.h"

void wr_member_copy_open_windows(wr_member *member, wr_buffer *copy) {
    for (size_t i = 0; i < member->worker.lane_count; i++) {
        wr_partition *partition = &member->worker.lanes[i]->partition;
        wr_buffer snapshot = {0};
        if (wr_partition_settle(partition) != WR_OK ||
            wr_snapshot_write(&snapshot, partition, wr_span(NULL, 0)) != WR_OK)
            copy->failed = true;
        wr_buffer_append(copy, &snapshot.size, sizeof snapshot.size);
        wr_buffer_append(copy, snapshot.data, snapshot.size);
        wr_buffer_free(&snapshot);
    }
}

static bool is_awaited(const wr_member *member) {
    return member->copy_wanted && !member->report.has_ended;
}

/* With the lock held. */
static wr_status gather(wr_pipeline *pipeline, wr_buffer *copies, int64_t deadline_ms) {
    wr_member *end = pipeline->members + pipeline->member_count;
    for (wr_member *member = pipeline->members; member < end; member++) {
        member->copy_wanted = member->has_thread;
        wr_buffer_free(&member->copy);
        wr_member_wake(member);
    }
    for (wr_member *member = pipeline->members; member < end; member++) {
        while (is_awaited(member))
            if (!wr_engine_await_members(pipeline->engine, deadline_ms)) return WR_TIMEOUT;
        copies->failed |= member->copy.failed;
        wr_buffer_append(copies, member->copy.data, member->copy.size);
        wr_buffer_free(&member->copy);
    }
    return copies->failed ? WR_NO_MEMORY : WR_OK;
}

static wr_status merge(const wr_buffer *copies, wr_windows *windows) {
    wr_status status = WR_OK;
    wr_series_map levels = {0};
    for (size_t at = 0, size; status == WR_OK && at < copies->size; at += sizeof size + size) {
        wr_text saved;
        memcpy(&size, copies->data + at, sizeof size);
        status =
            wr_snapshot_read(wr_span(copies->data + at + sizeof size, size), windows, &levels, &saved, NULL);
    }
    wr_map_free(&levels);
    /* Closing the copies folds the finest into the coarser. */
    return status == WR_OK ? wr_windows_close_all(windows) : status;
}

wr_status wr_pipeline_read_open(wr_pipeline *pipeline, wr_row_fn visit, void *user, int timeout_ms) {
    wr_engine *engine = pipeline->engine;
    int64_t deadline_ms = wr_steady_ms() + timeout_ms;
    wr_buffer copies = {0};
    wr_status status = WR_TIMEOUT;
    pthread_mutex_lock(&engine->lock);
    while (pipeline->is_being_read && wr_engine_await_members(engine, deadline_ms)) continue;
    if (!pipeline->is_being_read) {
        pipeline->is_being_read = true;
        status = gather(pipeline, &copies, deadline_ms);
        pipeline->is_being_read = false;
        pthread_cond_broadcast(&engine->members_changed);
    }
    pthread_mutex_unlock(&engine->lock);

    wr_windows windows = {.sizes = pipeline->config->windows, .seed = (uint64_t)wr_clock_us(CLOCK_MONOTONIC)};
    if (status == WR_OK) status = merge(&copies, &windows);
    wr_buffer_free(&copies);
    for (const wr_window *window = windows.closed; window && status == WR_OK; window = window->next)
        wr_window_visit_rows(window, visit, user);
    wr_windows_free(&windows);
    return status;
}
