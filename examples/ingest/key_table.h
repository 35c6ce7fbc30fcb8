/* API keys and their apps. Only a key's SHA-256 is kept and compared, so the time that a look-up takes
 * says nothing about any key. */
#ifndef EXAMPLES_INGEST_KEY_TABLE_H
#define EXAMPLES_INGEST_KEY_TABLE_H

#include "common/apps.h"

typedef struct app_id {
    char text[MAX_APP_ID_BYTES + 1];
} app_id;

/* All zeros is empty. */
typedef struct key_table {
    struct key_entry *entries;
    size_t count, capacity;
    wr_error problem; /* the first; it names a place and never quotes what stands there */
} key_table;

/* A bad entry is left out and noted. `place` is "line" or "row". */
void key_table_add(key_table *table, wr_text key, wr_text app, const char *place, size_t number);

/* Makes the table ready for look-ups. A key that was given to two apps works for neither. */
void key_table_finish(key_table *table, const char *place);

bool key_table_find(const key_table *table, wr_text key, app_id *app);
bool key_tables_agree(const key_table *one, const key_table *other);
void key_table_free(key_table *table);

#endif
