#include "ingest/key_table.h"

#include "common/program.h"

#include <ctype.h>
#include <stdlib.h>
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

enum { MIN_KEY_BYTES = 8, MAX_KEY_BYTES = 1024 };

typedef struct key_entry {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    app_id app; /* empty if it is in doubt */
    size_t number;
} key_entry;

/* OpenSSL 3's one-call form looks its algorithm up, under a lock, and allocates. */
static void digest_key(unsigned char digest[SHA256_DIGEST_LENGTH], wr_text key) {
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, key.data, key.size);
    SHA256_Final(digest, &state);
}

static bool is_api_key(wr_text key) {
    for (size_t i = 0; i < key.size; i++)
        if (!isgraph((unsigned char)key.data[i])) return false;
    return key.size >= MIN_KEY_BYTES && key.size <= MAX_KEY_BYTES;
}

static void note_problem(key_table *table, const char *place, size_t number, const char *problem) {
    if (!table->problem.message[0]) explain(&table->problem, "%s %zu: %s", place, number, problem);
}

void key_table_add(key_table *table, wr_text key, wr_text app, const char *place, size_t number) {
    if (!is_api_key(key)) {
        note_problem(table, place, number, "first must come an API key: 8 to 1024 visible ASCII characters");
        return;
    }
    if (!is_app_id(app)) {
        note_problem(table, place, number,
                     "after the key must come one app id: 1 to 100 letters, digits, dots, underscores and "
                     "hyphens");
        return;
    }
    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->entries = need_memory(reallocarray(table->entries, table->capacity, sizeof(key_entry)));
    }
    key_entry *entry = &table->entries[table->count++];
    *entry = (key_entry){.number = number};
    memcpy(entry->app.text, app.data, app.size);
    digest_key(entry->digest, key);
}

static int compare_digests(const void *one, const void *other) {
    return memcmp(one, other, SHA256_DIGEST_LENGTH);
}

void key_table_finish(key_table *table, const char *place) {
    if (table->count == 0) return;
    qsort(table->entries, table->count, sizeof(key_entry), compare_digests);
    key_entry *kept = table->entries;
    for (const key_entry *next = kept + 1; next < table->entries + table->count; next++) {
        if (compare_digests(kept, next) != 0) {
            *++kept = *next;
        } else if (strcmp(kept->app.text, next->app.text) != 0) {
            note_problem(table, place, next->number, "this key is also given to another app");
            kept->app = (app_id){0};
        }
    }
    table->count = kept + 1 - table->entries;
}

bool key_table_find(const key_table *table, wr_text key, app_id *app) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (table->count == 0) return false;
    digest_key(digest, key);
    const key_entry *entry = bsearch(digest, table->entries, table->count, sizeof *entry, compare_digests);
    if (!entry || !entry->app.text[0]) return false;
    *app = entry->app;
    return true;
}

bool key_tables_agree(const key_table *one, const key_table *other) {
    if (one->count != other->count) return false;
    for (size_t i = 0; i < one->count; i++)
        if (compare_digests(&one->entries[i], &other->entries[i]) != 0 ||
            strcmp(one->entries[i].app.text, other->entries[i].app.text) != 0)
            return false;
    return true;
}

void key_table_free(key_table *table) {
    free(table->entries);
    *table = (key_table){0};
}
