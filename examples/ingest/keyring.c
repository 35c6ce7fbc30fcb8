#include "ingest/keyring.h"

#include "common/program.h"
#include "ingest/key_sources.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

enum { SETTLE_MS = 100 };

typedef struct key_source {
    const char *name;
    bool (*read)(key_table *table, const wr_config *config);
    key_table table;
    wr_error reported;
} key_source;

struct keyring {
    const wr_config *config;
    pthread_rwlock_t lock; /* guards the tables */
    key_source sources[2];
    size_t source_count;
};

static void say_count(const key_source *source) {
    say("%s gives %zu key%s", source->name, source->table.count, source->table.count == 1 ? "" : "s");
}

static void add_source(keyring *keys, key_source fresh) {
    key_source *source = &keys->sources[keys->source_count++];
    *source = fresh;
    if (!source->read(&source->table, keys->config) || source->table.problem.message[0])
        die(EXIT_FAILURE, "%s: %s", source->name, source->table.problem.message);
    say_count(source);
}

keyring *keyring_open(const wr_config *config) {
    keyring *keys = need_memory(malloc(sizeof *keys));
    *keys = (keyring){.config = config, .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    const char *path = wr_config_get(config, "ingest.keys", 0);
    if (path) add_source(keys, (key_source){.name = path, .read = read_key_file});
    if (wr_config_get(config, "ingest.keys_query", 0))
        add_source(keys, (key_source){.name = "the query for keys", .read = read_key_query});
    if (keys->source_count == 0) die(EXIT_USAGE, "--keys FILE or --keys-query SQL is required; see --help");
    return keys;
}

void keyring_close(keyring *keys) {
    for (size_t i = 0; i < keys->source_count; i++) key_table_free(&keys->sources[i].table);
    free(keys);
}

/* A file that is being written may end within an app id, and so name another app. */
static bool has_settled(const keyring *keys, const key_table *seen) {
    poll(NULL, 0, SETTLE_MS);
    key_table again = {0};
    bool agrees = read_key_file(&again, keys->config) && key_tables_agree(seen, &again);
    key_table_free(&again);
    return agrees;
}

static void refresh_source(keyring *keys, key_source *source) {
    key_table fresh = {0};
    bool is_whole = source->read(&fresh, keys->config);
    if (fresh.problem.message[0] && strcmp(fresh.problem.message, source->reported.message) != 0)
        say("warning: %s: %s (%s)", source->name, fresh.problem.message,
            is_whole ? "such entries are left out" : "its earlier keys stay in force");
    source->reported = fresh.problem;

    if (is_whole && !key_tables_agree(&fresh, &source->table) &&
        (source->read != read_key_file || has_settled(keys, &fresh))) {
        key_table old = source->table;
        pthread_rwlock_wrlock(&keys->lock);
        source->table = fresh;
        pthread_rwlock_unlock(&keys->lock);
        fresh = old;
        say_count(source);
    }
    key_table_free(&fresh);
}

void keyring_refresh(keyring *keys) {
    for (size_t i = 0; i < keys->source_count; i++) refresh_source(keys, &keys->sources[i]);
}

bool keyring_find(keyring *keys, wr_text key, app_id *app) {
    bool found = false;
    pthread_rwlock_rdlock(&keys->lock);
    for (size_t i = 0; i < keys->source_count && !found; i++)
        found = key_table_find(&keys->sources[i].table, key, app);
    pthread_rwlock_unlock(&keys->lock);
    return found;
}
