/* Pages and users, in two reference caches. */
#ifndef EXAMPLES_TARGETING_CATALOG_H
#define EXAMPLES_TARGETING_CATALOG_H

#include "targeting/tree.h"

#include <windrow/cache.h>

typedef struct catalog {
    segment_table segments;
    wr_cache *pages, *users;
} catalog;

/* One thread's access. */
typedef struct catalog_reader {
    wr_cache_reader *pages, *users;
} catalog_reader;

/* Shares the setting `memory` between pages, users and their memos. Exits unless a load has run. */
void catalog_open(catalog *out, const wr_config *config);
void catalog_close(catalog *all);

/* Fills the caches until they are full or a signal comes. For the main thread. */
void catalog_preload(catalog *all, const wr_config *config);

/* `loaded` is as for wr_cache_reader_create. */
catalog_reader catalog_reader_open(catalog *all, void (*loaded)(void *argument), void *argument);
void catalog_reader_close(catalog_reader *reader);

/* The time by which rules start and end. */
int64_t epoch_ms(void);

/* These never wait, and fail as wr_cache_get does. What is unknown is NULL. They lend until the release. */
wr_status catalog_page(catalog_reader *reader, wr_text id, int64_t now_ms, const tree **page);
wr_status catalog_user(catalog_reader *reader, wr_text id, int64_t now_ms, user **who);
void catalog_release(catalog_reader *reader);

#endif
