/* What a pipeline writes besides metrics: its processor's tables, messages and hook. One for each
 * pipeline, shared by its threads. Only the store's `prepare_outputs` changes it, before any record. */
#ifndef WR_PARTITION_OUTPUTS_H
#define WR_PARTITION_OUTPUTS_H

#include "base/arena.h"

#include <windrow/processor.h>

/* A column as declared, and what the database lets it hold. */
typedef struct wr_known_column {
    const char *name;
    wr_type type;
    wr_merge merge;
    bool is_required;
    int64_t least, most;     /* of an integer */
    double smallest, beyond; /* a real other than 0 has a magnitude from the one to below the other */
    size_t most_characters;  /* 0: any number */
    bool is_date;
    wr_text labels; /* of an enum, each followed by NUL */
} wr_known_column;

typedef struct wr_table_sql {
    const char *source, *statement; /* the rows as a query, and what writes them */
} wr_table_sql;

typedef struct wr_known_table {
    const char *schema, *name;
    wr_known_column *columns;
    size_t column_count, key_count;
    int64_t tombstone_ms;
    bool (*is_json)(wr_text text);
    bool has_first, has_latest;

    /* The store's. */
    const char *quoted_name;
    wr_table_sql upsert, deletion;
    bool takes_turns; /* the order of keys alone would not keep two flushes from a deadlock */
} wr_known_table;

typedef struct wr_outputs {
    wr_known_table *tables;
    size_t table_count;
    const char *setup_sql;
    bool emits;
    wr_status (*in_transaction)(wr_transaction *transaction, void *user);
    void *user;

    /* Called, from any thread, after messages were committed. May be NULL. */
    void (*wake_relay)(void *route);
    void *route;

    wr_arena memory;
} wr_outputs;

/* Fails with WR_MISUSE. */
wr_status wr_outputs_check(const wr_processor *processor, wr_error *error);

/* Copies what a checked processor declares. Free it after WR_NO_MEMORY too. */
wr_status wr_outputs_init(wr_outputs *outputs, const wr_processor *processor);
void wr_outputs_free(wr_outputs *outputs);

/* A copy that lasts as long as `outputs`, or NULL when out of memory. */
const char *wr_outputs_keep(wr_outputs *outputs, wr_text text);

#endif
