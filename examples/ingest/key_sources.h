/* Where keys come from. Each fills an empty table. It returns false, with the table's `problem` set, if the
 * source could not be read to its end. */
#ifndef EXAMPLES_INGEST_KEY_SOURCES_H
#define EXAMPLES_INGEST_KEY_SOURCES_H

#include "ingest/key_table.h"

bool read_key_file(key_table *table, const wr_config *config);  /* `ingest.keys` */
bool read_key_query(key_table *table, const wr_config *config); /* `ingest.keys_query` */

#endif
