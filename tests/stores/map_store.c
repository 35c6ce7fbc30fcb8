#include "stores/map_store.h"

#include <stdio.h>

static wr_status load(void *connection, const wr_assignment *partition, wr_store_checkpoint *out,
                      wr_error *) {
    const map_store *store = connection;
    int32_t at = partition->partition;
    out->stamp = store->checkpoints[at].stamp;
    out->state = wr_span(store->checkpoints[at].state, store->checkpoints[at].state_size);
    return WR_OK;
}

static void add_row(void *connection, const wr_row *row) {
    ((map_store *)connection)->sum += (int64_t)row->whole_low;
}

static wr_status swap(void *connection, const wr_store_swap *request, bool *swapped, wr_error *) {
    map_store *store = connection;
    int32_t at = request->partition.partition;
    if (store->before_swap != WR_OK) return store->before_swap;
    if (request->checkpoint.state.size > MAP_STATE_BYTES) return WR_FAILED;
    *swapped = strcmp(store->checkpoints[at].stamp, request->expected_stamp) == 0;
    if (!*swapped) return WR_OK;
    snprintf(store->checkpoints[at].stamp, WR_STAMP_BYTES, "%s", request->checkpoint.stamp);
    memcpy(store->checkpoints[at].state, request->checkpoint.state.data, request->checkpoint.state.size);
    store->checkpoints[at].state_size = request->checkpoint.state.size;
    if (request->batch) {
        wr_store_rows_visit(request->batch->rows, add_row, store);
        store->dead_letters += (int64_t)request->batch->dead_letter_count;
        store->messages += (int64_t)request->batch->message_count;
    }
    return store->after_swap;
}

void map_store_init(map_store *store) {
    *store = (map_store){.driver = {.version = WR_STORE_VERSION, .user = store, .load = load, .swap = swap}};
}
