/* A store of your own, in place of Postgres. It keeps one checkpoint for each partition, and must be able to
 * replace it and store a batch in one atomic step. On that compare-and-swap the library builds claims,
 * fencing and safe retries. docs/stores.md has an example. */
#ifndef WINDROW_STORE_H
#define WINDROW_STORE_H

#include <windrow/driver.h>
#include <windrow/outbox.h>

enum { WR_STAMP_BYTES = 64 };

/* Both parts are opaque: keep them, and give them back as they were. */
typedef struct wr_store_checkpoint {
    const char *stamp; /* ASCII, shorter than WR_STAMP_BYTES; "" stands for no checkpoint */
    wr_text state;     /* any bytes */
} wr_store_checkpoint;

typedef struct wr_store_rows wr_store_rows;

/* The effect of a partition's records from the previous batch up to `next_offset`. */
typedef struct wr_store_batch {
    int64_t next_offset;
    const wr_store_rows *rows;
    const wr_dead_letter *dead_letters;
    size_t dead_letter_count;
    const wr_message *messages; /* as emitted, in order: with this store the library relays none */
    size_t message_count;
} wr_store_batch;

typedef struct wr_store_swap {
    wr_assignment partition;
    const char *expected_stamp;
    wr_store_checkpoint checkpoint;
    const wr_store_batch *batch; /* NULL when only the checkpoint changes */
} wr_store_swap;

#define WR_STORE_VERSION 1

/* Only `version`, `load` and `swap` are required. The engine opens a connection for each of its writers and
 * one more, and uses each from one thread at a time. Arguments are lent for the call.
 *
 * A call makes one attempt, and must end within a deadline of the store's own. After a failure, which fills
 * `error` and may leave the outcome unknown, the library logs it and tries again; at the engine's start it
 * ends the run. WR_BUSY from `swap` means "not now": it is tried again soon and silently, while the backlog
 * stays in Kafka. */
typedef struct wr_store_driver {
    int version;
    void *user; /* each connection, unless `open` makes another */

    /* `cancel_fd` becomes readable when the connection's waits should end early. */
    wr_status (*open)(void **connection, void *user, int cancel_fd, wr_error *error);
    void (*close)(void *connection);

    /* Lends the checkpoint until the connection's next call. Leaves `*out` alone if there is none. */
    wr_status (*load)(void *connection, const wr_assignment *partition, wr_store_checkpoint *out,
                      wr_error *error);

    /* In one atomic step: if the stored stamp is `expected_stamp`, stores the checkpoint and the batch, and
     * sets `*swapped`. With any other stamp it stores nothing, and succeeds. */
    wr_status (*swap)(void *connection, const wr_store_swap *swap, bool *swapped, wr_error *error);

    /* Called before each claim with the offset at which reading would go on, which it may change: -1 is the
     * oldest record, and where a partition without a checkpoint starts. Records below a checkpoint that are
     * read again count again. */
    wr_status (*claiming)(void *connection, const wr_assignment *partition, int64_t *next_offset,
                          wr_error *error);

    /* Called for each pipeline, every `maintenance_interval`. */
    wr_status (*maintain)(void *connection, const char *pipeline, wr_error *error);
} wr_store_driver;

/* Makes engines and pipelines created from `config` use this store. The driver must outlive them. Fails with
 * WR_MISUSE for a wrong version or a missing callback. */
WR_API WR_CHECKED wr_status wr_config_set_store(wr_config *config, const wr_store_driver *driver,
                                                wr_error *error);

/* For `swap`: calls `visit` for each row of its batch. A series and window may come again, in this batch or
 * another: the store merges them, or its readers do. */
WR_API void wr_store_rows_visit(const wr_store_rows *rows, wr_row_fn visit, void *user);

#endif
