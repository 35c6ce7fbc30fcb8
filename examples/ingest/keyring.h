/* The keys in force: those of the file, and those of the query. */
#ifndef EXAMPLES_INGEST_KEYRING_H
#define EXAMPLES_INGEST_KEYRING_H

#include "ingest/key_table.h"

typedef struct keyring keyring;

/* Exits if there is no source, or one has any problem. `config` must outlive the keyring. */
keyring *keyring_open(const wr_config *config);
void keyring_close(keyring *keys);

/* Reads the sources again, and says what changed. One that cannot be read keeps its keys. One thread. */
void keyring_refresh(keyring *keys);

/* Any thread. */
bool keyring_find(keyring *keys, wr_text key, app_id *app);

#endif
