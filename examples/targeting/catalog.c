#include "targeting/catalog.h"

#include "common/postgres.h"
#include "common/program.h"
#include "common/run.h"
#include "targeting/fields.h"
#include "targeting/page_lookup.h"

#include <stdlib.h>
#include <time.h>

/* Changes come by polling. Refreshing catches only those that left updated_at alone. */
enum { USER_REFRESH_MS = 60 * 60 * 1000, PRELOAD_WAIT_MS = 1000 };

#define CHANGES_SQL(table) "SELECT id, updated_at FROM " table " WHERE updated_at >= $1"

int64_t epoch_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static wr_status parse_json(json_t **out, wr_text text) {
    json_error_t error;
    *out = json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL, &error);
    return *out ? WR_OK : json_error_code(&error) == json_error_out_of_memory ? WR_NO_MEMORY : WR_BAD_RECORD;
}

static wr_status combine_page(void **object, size_t *size, wr_text key, const wr_cache_entry *entries,
                              size_t count, void *segments) {
    (void)key;
    bool in_period[MAX_RULES] = {0};
    wr_text text = {0};
    for (const wr_cache_entry *entry = entries; entry < entries + count; entry++) {
        if (*entry->bytes.data == '{')
            text = entry->bytes;
        else
            in_period[strtoul(entry->bytes.data, NULL, 10) % MAX_RULES] = true;
    }
    json_auto_t *record = NULL;
    wr_status status = parse_json(&record, text);
    if (status != WR_OK) return status;
    *object = tree_create(segments, record, in_period);
    *size = text.size; /* a tree is smaller than its JSON */
    return *object ? WR_OK : WR_NO_MEMORY;
}

static void free_page(void *page, void *) {
    tree_destroy(page);
}

static wr_status parse_user(void **object, size_t *size, wr_text key, wr_text text, void *) {
    (void)key;
    json_auto_t *attributes = NULL;
    wr_status status = parse_json(&attributes, text);
    if (status != WR_OK) return status;
    *object = user_create(attributes, size);
    return *object ? WR_OK : WR_NO_MEMORY;
}

static void free_user(void *who, void *segments) {
    user_destroy(segments, who);
}

static void require_schema(const wr_config *config) {
    postgres database = {.config = config};
    char *found = postgres_value(&database, "SELECT to_regclass('targeting.pages')", NULL);
    if (!found) die(EXIT_FAILURE, "there are no pages; has the command 'load' run on this database?");
    free(found);
    postgres_close(&database);
}

void catalog_open(catalog *out, const wr_config *config) {
    require_schema(config);
    size_t eighth = (size_t)wr_config_get_number(config, "memory") / 8;
    *out = (catalog){.segments = SEGMENT_TABLE((long long)eighth)};
    wr_cache_options pages = {
        WR_CACHE_VERSION,       "pages", &out->segments, .combine = combine_page, .free_combined = free_page,
        .max_bytes = 2 * eighth};
    wr_cache_options users = {WR_CACHE_VERSION,
                              "users",
                              &out->segments,
                              .parse = parse_user,
                              .free_parsed = free_user,
                              .max_bytes = 5 * eighth,
                              .refresh_ms = USER_REFRESH_MS};
    static const char user_query[] =
        "SELECT id, attributes FROM targeting.users WHERE id = ANY($1) AND attributes IS NOT NULL";
    wr_error error;
    check(
        wr_cache_create_sql(&out->pages, config, &pages, page_query, CHANGES_SQL("targeting.pages"), &error),
        &error);
    check(
        wr_cache_create_sql(&out->users, config, &users, user_query, CHANGES_SQL("targeting.users"), &error),
        &error);
}

void catalog_close(catalog *all) {
    wr_cache_destroy(all->pages);
    wr_cache_destroy(all->users);
}

/* A thousand at a time, so that the misses of requests never queue behind more. */
static bool preload_batch(wr_cache *cache, wr_cache_reader *reader, const PGresult *ids) {
    int count = PQntuples(ids);
    for (int i = 0; i < count; i++) wr_cache_prefetch(reader, wr_str(PQgetvalue(ids, i, 0)));
    wr_status status = WR_OK;
    for (int i = 0; i < count && (status == WR_OK || (status == WR_RETRY && !await_stop(0)));) {
        const wr_cache_value *value;
        status = wr_cache_get(reader, wr_str(PQgetvalue(ids, i, 0)), epoch_ms(), PRELOAD_WAIT_MS, &value);
        wr_cache_release(reader);
        if (status == WR_BAD_RECORD) status = WR_OK; /* the others are still worth having */
        i += status == WR_OK;
    }
    wr_cache_stats stats;
    wr_cache_read_stats(cache, &stats);
    return count > 0 && status == WR_OK && stats.evictions == 0 && !await_stop(0);
}

static size_t preload(wr_cache *cache, postgres *database, const char *ids_after) {
    wr_cache_reader *reader;
    check(wr_cache_reader_create(&reader, cache, NULL, NULL), NULL);
    size_t count = 0;
    PGresult *ids = NULL;
    do {
        const char *last = ids ? PQgetvalue(ids, PQntuples(ids) - 1, 0) : "";
        PGresult *next = postgres_try(database, ids_after, PARAMETERS(last));
        PQclear(ids);
        ids = next;
        count += (size_t)PQntuples(ids);
    } while (preload_batch(cache, reader, ids));
    PQclear(ids);
    wr_cache_reader_destroy(reader);
    return count;
}

#define IDS_SQL(table, column)                                                                               \
    "SELECT id FROM " table " WHERE id > $1 AND " column " IS NOT NULL ORDER BY id LIMIT 1000"

/* After a failure here, requests load what they need. */
void catalog_preload(catalog *all, const wr_config *config) {
    postgres database = {.config = config};
    size_t pages = preload(all->pages, &database, IDS_SQL("targeting.pages", "record"));
    size_t users = preload(all->users, &database, IDS_SQL("targeting.users", "attributes"));
    postgres_close(&database);
    say("preloaded pages: %zu, users: %zu", pages, users);
}

catalog_reader catalog_reader_open(catalog *all, void (*loaded)(void *argument), void *argument) {
    catalog_reader reader;
    check(wr_cache_reader_create(&reader.pages, all->pages, loaded, argument), NULL);
    check(wr_cache_reader_create(&reader.users, all->users, loaded, argument), NULL);
    return reader;
}

void catalog_reader_close(catalog_reader *reader) {
    wr_cache_reader_destroy(reader->pages);
    wr_cache_reader_destroy(reader->users);
}

static bool could_be_id(wr_text id) {
    return id.size > 0 && id.size <= MAX_ID_BYTES;
}

wr_status catalog_page(catalog_reader *reader, wr_text id, int64_t now_ms, const tree **page) {
    *page = NULL;
    if (!could_be_id(id)) return WR_OK;
    const wr_cache_value *value;
    wr_status status = look_up_page(reader->pages, id, now_ms, &value);
    if (status == WR_OK) *page = value->object;
    return status;
}

wr_status catalog_user(catalog_reader *reader, wr_text id, int64_t now_ms, user **who) {
    *who = NULL;
    if (!could_be_id(id)) return WR_OK;
    const wr_cache_value *value;
    wr_status status = wr_cache_get(reader->users, id, now_ms, 0, &value);
    if (status == WR_OK && value->count > 0) *who = value->entries->object;
    return status;
}

void catalog_release(catalog_reader *reader) {
    wr_cache_release(reader->pages);
    wr_cache_release(reader->users);
}
