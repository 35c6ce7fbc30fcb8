#include "apm/settings.h"

#include <stdlib.h>

static const app_settings defaults = {.slow_ms = 500};

/* An app's first entry is its slow threshold, and the others are its ignored actions. */
static const char entries_query[] =
    "SELECT app, value FROM apm.settings,"
    " unnest(ARRAY[slow_ms::text], ignored_actions) AS pair (threshold, action),"
    " LATERAL (VALUES (1, threshold), (2, action)) AS entry (place, value)"
    " WHERE app = ANY ($1) AND value IS NOT NULL ORDER BY app, place, value";
static const char changes_query[] = "SELECT app, updated_at FROM apm.settings WHERE updated_at >= $1";

static int compare_texts(const void *left, const void *right) {
    const wr_text *a = left, *b = right;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return a->size > 0 ? memcmp(a->data, b->data, a->size) : 0;
}

static wr_status combine(void **object, size_t *size, wr_text app, const wr_cache_entry *entries,
                         size_t count, void *) {
    (void)app;
    *size = sizeof(app_settings) + (count - 1) * sizeof(wr_text);
    app_settings *settings = *object = malloc(*size);
    if (!settings) return WR_NO_MEMORY;
    settings->slow_ms = strtod(entries[0].bytes.data, NULL);
    settings->ignored_count = count - 1;
    for (size_t i = 1; i < count; i++) settings->ignored_actions[i - 1] = entries[i].bytes;
    qsort(settings->ignored_actions, settings->ignored_count, sizeof(wr_text), compare_texts);
    return WR_OK;
}

static void free_settings(void *object, void *) {
    free(object);
}

wr_status create_settings_cache(wr_cache **out, const wr_config *config, wr_error *error) {
    const wr_cache_options options = {.version = WR_CACHE_VERSION,
                                      .name = "apm.settings",
                                      .combine = combine,
                                      .free_combined = free_settings};
    return wr_cache_create_sql(out, config, &options, entries_query, changes_query, error);
}

wr_status look_up_settings(wr_partition *out, wr_cache *cache, wr_text app, const app_settings **settings) {
    const wr_cache_value *value;
    wr_status status = wr_lookup(out, cache, app, &value);
    if (status == WR_OK) *settings = value->count > 0 ? value->object : &defaults;
    return status;
}

bool is_ignored(const app_settings *settings, wr_text action) {
    return bsearch(&action, settings->ignored_actions, settings->ignored_count, sizeof action, compare_texts);
}
