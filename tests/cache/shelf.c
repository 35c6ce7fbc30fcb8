#include "cache/shelf.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct shelf shelf;
wr_cache *cache;
wr_cache_reader *reader;
atomic_int wakes;

wr_text key_of(int number) {
    static thread_local char text[16];
    snprintf(text, sizeof text, "%d", number);
    return wr_str(text);
}

static wr_status load(wr_cache_batch *batch, const wr_text *keys, size_t count, void *, wr_error *) {
    shelf.keys_asked += (int)count;
    if (shelf.is_away) return WR_RETRY;
    for (int row = 0; row < SHELF_ROWS; row++)
        for (size_t i = 0; i < count; i++) {
            char text[32];
            snprintf(text, sizeof text, "%.*s", (int)keys[i].size, keys[i].data);
            long key = strtol(text, NULL, 10);
            if (key < 0) return WR_BAD_RECORD;
            const shelf_row *found = key < SHELF_KEYS ? &shelf.rows[key][row] : NULL;
            if (!found || !found->amount) continue;
            snprintf(text, sizeof text, "%" PRId64, found->amount);
            wr_cache_add(batch, keys[i], wr_str(text), found->start_ms, found->end_ms);
        }
    if (shelf.after_reading) shelf.after_reading();
    return WR_OK;
}

static wr_status make_number(void **object, size_t *size, int64_t number) {
    int64_t *made = *object = malloc(*size = sizeof number);
    if (!made) return WR_NO_MEMORY;
    *made = number;
    shelf.objects++;
    return WR_OK;
}

static void free_number(void *object, void *) {
    shelf.objects--;
    free(object);
}

static wr_status parse(void **object, size_t *size, wr_text key, wr_text bytes, void *) {
    (void)key;
    int64_t amount = strtoll(bytes.data, NULL, 10);
    return amount < 0 ? WR_BAD_RECORD : make_number(object, size, amount);
}

static wr_status add_up(void **object, size_t *size, wr_text key, const wr_cache_entry *entries, size_t count,
                        void *) {
    (void)key;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) total += *(const int64_t *)entries[i].object;
    shelf.combined++;
    return make_number(object, size, total);
}

static void count_warning(void *, wr_log_level level, const char *message) {
    (void)message;
    shelf.warnings += level <= WR_LOG_WARNING;
}

static void count_wake(void *) {
    wakes++;
}

wr_status try_open_cache(wr_cache_options options) {
    options.version = WR_CACHE_VERSION;
    options.load = load;
    options.parse = parse;
    options.combine = add_up;
    options.free_parsed = options.free_combined = free_number;
    wr_config *config;
    wr_status status = wr_config_create(&config);
    if (status != WR_OK) return status;
    wr_config_set_log(config, count_warning, NULL);
    status = wr_cache_create(&cache, config, &options, NULL);
    wr_config_destroy(config);
    if (status != WR_OK) return status;
    wr_cache_tend(cache, START_MS);
    return wr_cache_reader_create(&reader, cache, count_wake, NULL);
}

void open_cache(wr_cache_options options) {
    memset(&shelf, 0, sizeof shelf);
    wakes = 0;
    assert_ok(try_open_cache(options));
}

int close_cache(void **state) {
    stop_driver(state);
    wr_cache_reader_destroy(reader);
    wr_cache_destroy(cache);
    reader = NULL;
    cache = NULL;
    return shelf.objects;
}

void put(int key, int row, int64_t amount, int64_t start_ms, int64_t end_ms) {
    shelf.rows[key][row].start_ms = start_ms;
    shelf.rows[key][row].end_ms = end_ms;
    shelf.rows[key][row].amount = amount;
}

void put_for_ever(int key, int64_t amount) {
    put(key, 0, amount, WR_NO_START, WR_NO_END);
}

int64_t expected_total(int key, int64_t at_ms) {
    int64_t total = 0;
    for (const shelf_row *row = shelf.rows[key]; row < shelf.rows[key] + SHELF_ROWS; row++)
        if (at_ms >= row->start_ms && at_ms < row->end_ms) total += row->amount;
    return total;
}

int64_t total_of(const wr_cache_value *value) {
    return value->count ? *(const int64_t *)value->object : 0;
}

int64_t total_at(int key, int64_t at_ms) {
    const wr_cache_value *value;
    assert_ok(wr_cache_get(reader, key_of(key), at_ms, 30000, &value));
    int64_t total = total_of(value);
    wr_cache_release(reader);
    return total;
}

wr_status try_get(int key, int wait_ms) {
    const wr_cache_value *value;
    wr_status status = wr_cache_get(reader, key_of(key), START_MS, wait_ms, &value);
    wr_cache_release(reader);
    return status;
}

wr_cache_stats cache_stats(void) {
    wr_cache_stats now;
    wr_cache_read_stats(cache, &now);
    return now;
}
