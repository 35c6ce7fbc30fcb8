/* The test driver: a worker whose source, clock and writer are the user's own calls. */
#include "base/error.h"
#include "engine/checks.h"
#include "engine/memory_store.h"
#include "engine/worker.h"

#include <stdlib.h>

enum { RECORDS_PER_STEP = 1024 };

typedef struct driven_feed {
    wr_feed feed;
    int64_t next_offset;
    bool is_assigned;
} driven_feed;

struct wr_driver {
    wr_source source;
    wr_config *config;
    wr_processor processor;
    wr_shared shared;
    wr_memory_store store;
    wr_worker worker;
    int64_t now_ms, steady_ms;
    wr_job *done;
    const wr_tag *headers; /* of the record being fed */
    size_t header_count;
    unsigned records_since_step;
    wr_error error;
    int32_t partitions;
    driven_feed feeds[];
};

static int64_t wall_ms(void *user) {
    return ((wr_driver *)user)->now_ms;
}

static int64_t steady_us(void *user) {
    return ((wr_driver *)user)->steady_ms * 1000;
}

/* With no rival owner and no hostile input, every run may as well be the same. */
static bool fixed_bytes(void *, void *bytes, size_t size) {
    memset(bytes, 0x5A, size);
    return true;
}

static void run_at_once(void *user, wr_job *job) {
    wr_driver *driver = user;
    wr_job_run(job, &driver->store.store);
    job->next = driver->done;
    driver->done = job;
}

static wr_job *collect(void *user) {
    wr_driver *driver = user;
    wr_job *job = driver->done;
    if (job) driver->done = job->next;
    return job;
}

static uint64_t no_connections_lost(void *) {
    return 0;
}

/* Events come from the user's calls, so the source itself has nothing to do. */
static bool poll_nothing(wr_source *, int, bool) {
    return false;
}

static void ignore_offset(wr_source *, wr_feed *, int64_t) {
}

static void ignore_feed(wr_source *, wr_feed *) {
}

static void ignore(wr_source *) {
}

static int64_t known_end(wr_source *, const wr_feed *feed) {
    return ((const driven_feed *)feed)->next_offset;
}

static wr_text find_header(void *source, const char *name) {
    const wr_driver *driver = source;
    for (size_t i = driver->header_count; i-- > 0;)
        if (wr_text_equal(driver->headers[i].name, wr_str(name))) return driver->headers[i].value;
    return wr_span(NULL, 0);
}

static wr_status fill(wr_driver *driver, const wr_config *config) {
    static const wr_source_ops ops = {poll_nothing, ignore_offset, ignore_feed, ignore,
                                      ignore,       ignore_offset, known_end};
    driver->source.ops = &ops;
    driver->source.find_header = find_header;
    WR_TRY(wr_outputs_init(&driver->shared.outputs, &driver->processor));
    WR_TRY(wr_config_copy(&driver->config, config));
    if (!config->pipeline) WR_TRY(wr_config_set(driver->config, "pipeline", "test", NULL));
    WR_TRY(wr_memory_store_init(&driver->store, driver->partitions));
    const char *topic = driver->config->topics.count ? driver->config->topics.items[0] : "test";
    for (int32_t i = 0; i < driver->partitions; i++)
        driver->feeds[i].feed = (wr_feed){topic, i, driver->partitions, NULL};
    wr_host host = {driver, wall_ms, steady_us, fixed_bytes, run_at_once, collect, no_connections_lost};
    return wr_worker_init(&driver->worker, driver->config, &driver->processor, &host, &driver->source,
                          &driver->shared, (size_t)config->memory_bytes);
}

wr_status wr_driver_create(wr_driver **out, const wr_config *config, const wr_processor *processor,
                           int32_t partitions, int64_t now_ms, wr_error *error) {
    *out = NULL;
    WR_TRY(wr_check_pipeline(config, processor, error));
    if (partitions < 1) return wr_fail(error, WR_MISUSE, "a topic needs at least one partition");
    if (now_ms < WR_EARLIEST_MS || now_ms >= WR_LATEST_MS)
        return wr_fail(error, WR_MISUSE, "the clock must be in milliseconds, between 1973 and 2200");
    wr_driver *driver = calloc(1, sizeof *driver + (size_t)partitions * sizeof *driver->feeds);
    if (!driver) return wr_fail_no_memory(error);
    driver->processor = *processor;
    driver->partitions = partitions;
    driver->now_ms = now_ms;
    driver->steady_ms = 1;
    if (fill(driver, config) != WR_OK) {
        wr_driver_destroy(driver);
        return wr_fail_no_memory(error);
    }
    *out = driver;
    return WR_OK;
}

void wr_driver_destroy(wr_driver *driver) {
    if (!driver) return;
    wr_worker_free(&driver->worker);
    wr_memory_store_free(&driver->store);
    wr_outputs_free(&driver->shared.outputs);
    wr_config_destroy(driver->config);
    free(driver);
}

static wr_status verdict(wr_driver *driver) {
    const wr_crew *crew = &driver->worker.crew;
    if (driver->store.ran_out_of_memory)
        return wr_fail(&driver->error, WR_FAILED, "the store ran out of memory");
    if (crew->first_stop.message[0])
        return wr_fail(&driver->error, WR_FAILED, "%s", crew->first_stop.message);
    if (!driver->shared.may_commit &&
        driver->shared.early_rejects >= (uint64_t)driver->config->max_initial_rejects)
        return wr_fail_all_rejected(&driver->error, driver->shared.early_rejects,
                                    crew->context.first_reject.message);
    return WR_OK;
}

static wr_status do_what_is_due(wr_driver *driver) {
    driver->records_since_step = 0;
    do {
        driver->worker.needs_tending = true;
        wr_worker_step(&driver->worker, 0);
    } while (driver->done);
    return verdict(driver);
}

static driven_feed *find_feed(wr_driver *driver, int32_t partition, bool assigned) {
    if (partition < 0 || partition >= driver->partitions)
        wr_fail(&driver->error, WR_MISUSE, "there is no partition %d", partition);
    else if (driver->feeds[partition].is_assigned != assigned)
        wr_fail(&driver->error, WR_MISUSE, "partition %d is %s assigned", partition,
                assigned ? "not" : "already");
    else
        return &driver->feeds[partition];
    return NULL;
}

wr_status wr_driver_assign(wr_driver *driver, int32_t partition) {
    driven_feed *driven = find_feed(driver, partition, false);
    if (!driven) return WR_MISUSE;
    const wr_source_listener *listener = &driver->source.listener;
    listener->assigned(listener->user, &driven->feed);
    if (!driven->feed.reader) return wr_fail_no_memory(&driver->error);
    listener->assigned(listener->user, NULL);
    driven->is_assigned = true;
    return do_what_is_due(driver);
}

wr_status wr_driver_revoke(wr_driver *driver, int32_t partition) {
    driven_feed *driven = find_feed(driver, partition, true);
    if (!driven) return WR_MISUSE;
    const wr_source_listener *listener = &driver->source.listener;
    listener->revoking(listener->user, &driven->feed);
    listener->revoking(listener->user, NULL);
    driven->is_assigned = false;
    /* Retries take time, but the user's clock stays where it is. */
    const wr_stats *stats = &driver->worker.crew.context.stats;
    uint64_t lost_before = stats->lost_partitions;
    wr_status status;
    while (status = do_what_is_due(driver), driver->worker.is_revoking) driver->steady_ms += 100;
    if (status != WR_OK || stats->lost_partitions == lost_before) return status;
    return wr_fail(&driver->error, WR_TIMEOUT, "partition %d was not stored in time, and is lost", partition);
}

static wr_status fail_waiting(wr_driver *driver, int32_t partition) {
    return wr_fail(&driver->error, WR_RETRY, "partition %d waits after a passing failure", partition);
}

wr_status wr_driver_feed(wr_driver *driver, int32_t partition, const wr_record *record) {
    driven_feed *driven = find_feed(driver, partition, true);
    if (!driven) return WR_MISUSE;
    WR_TRY(verdict(driver));
    const wr_lane *lane = driven->feed.reader;
    const wr_source_listener *listener = &driver->source.listener;
    wr_record placed = {record->key, record->value, driven->next_offset, record->timestamp_ms};
    bool goes_on = lane->is_reading && listener->record(listener->user, &driven->feed, &placed);
    bool was_taken = lane->partition.position.next_offset > driven->next_offset;
    driven->next_offset += was_taken;
    if (!goes_on || !was_taken || ++driver->records_since_step >= RECORDS_PER_STEP)
        WR_TRY(do_what_is_due(driver));
    return was_taken ? WR_OK : fail_waiting(driver, partition);
}

wr_status wr_driver_feed_with_headers(wr_driver *driver, int32_t partition, const wr_record *record,
                                      const wr_tag *headers, size_t header_count) {
    driver->headers = headers;
    driver->header_count = header_count;
    wr_status status = wr_driver_feed(driver, partition, record);
    driver->header_count = 0;
    return status;
}

wr_status wr_driver_advance(wr_driver *driver, int64_t by_ms) {
    if (by_ms < 0 || by_ms >= WR_LATEST_MS - driver->now_ms)
        return wr_fail(&driver->error, WR_MISUSE, "the clock moves forward, up to the year 2200");
    WR_TRY(do_what_is_due(driver));
    driver->now_ms += by_ms;
    driver->steady_ms += by_ms;
    WR_TRY(do_what_is_due(driver));
    for (size_t i = 0; i < driver->worker.lane_count; i++) {
        wr_lane *lane = driver->worker.lanes[i];
        if (lane->is_reading) wr_partition_catch_up(&lane->partition, driver->now_ms);
    }
    return do_what_is_due(driver);
}

static wr_status check_spilt(wr_driver *driver) {
    for (size_t i = 0; i < driver->worker.lane_count; i++) {
        const wr_lane *lane = driver->worker.lanes[i];
        if (lane->wants_spill || wr_lane_is_busy(lane)) return fail_waiting(driver, lane->feed->partition);
    }
    return WR_OK;
}

wr_status wr_driver_spill(wr_driver *driver) {
    for (size_t i = 0; i < driver->worker.lane_count; i++) driver->worker.lanes[i]->wants_spill = true;
    WR_TRY(do_what_is_due(driver));
    if (driver->shared.may_commit) return check_spilt(driver);
    if (driver->shared.early_rejects == 0) return WR_OK;
    return wr_fail_all_rejected(&driver->error, driver->shared.early_rejects,
                                driver->worker.crew.context.first_reject.message);
}

const char *wr_driver_error(const wr_driver *driver) {
    return driver->error.message;
}

void wr_driver_rows(const wr_driver *driver, wr_row_fn visit, void *user) {
    for (size_t i = 0; i < driver->store.rows.open_count; i++)
        wr_window_visit_rows(driver->store.rows.open[i], visit, user);
}

void wr_driver_dead_letters(const wr_driver *driver, wr_dead_letter_fn visit, void *user) {
    wr_memory_store_visit_letters(&driver->store, visit, user);
}

wr_status wr_driver_keyed_rows(wr_driver *driver, wr_keyed_row_fn visit, void *user) {
    wr_arena memory = {0};
    const wr_merged_row *const *rows = wr_keyed_map_list(&driver->store.keyed_rows, &memory);
    for (size_t i = 0; rows && i < driver->store.keyed_rows.count; i++)
        if (rows[i]->is_live) wr_merged_row_visit(rows[i], &driver->shared.outputs, visit, user);
    wr_arena_free(&memory);
    return rows ? WR_OK : WR_NO_MEMORY;
}

wr_status wr_driver_messages(const wr_driver *driver, wr_message_fn visit, void *user) {
    wr_arena memory = {0};
    const wr_message *messages = wr_messages_list(&driver->store.messages, &memory);
    for (size_t i = 0; messages && i < driver->store.messages.count; i++) visit(user, &messages[i]);
    wr_arena_free(&memory);
    return messages ? WR_OK : WR_NO_MEMORY;
}

void wr_driver_stats(wr_driver *driver, wr_stats *out) {
    do_what_is_due(driver);
    wr_worker_stats(&driver->worker, out);
}
