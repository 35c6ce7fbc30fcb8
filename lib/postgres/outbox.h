/* The outbox: a flush's side, and the relay's. The relay's calls are a store's, as flush/store.h has it. */
#ifndef WR_POSTGRES_OUTBOX_H
#define WR_POSTGRES_OUTBOX_H

#include "flush/store.h"

struct wr_pg;

/* In the flush's transaction. `sequence` is the batch's for a hook's messages, and 0 for its records'. */
wr_status wr_pg_add_messages(struct wr_pg *pg, const wr_assignment *source, const wr_message *messages,
                             size_t count, int64_t sequence);

/* A topic with messages waiting. */
typedef struct wr_backlog {
    const char *topic;
    int64_t first_place, last_place;
    bool is_leased; /* to the caller, until it settles or for some seconds */
} wr_backlog;

/* Visits each, and leases those that are free. `busy` is topics not to lease, parted by spaces. The visitor
 * may use the store. */
wr_status wr_outbox_lease(wr_store *store, const char *pipeline, wr_text busy,
                          wr_status (*visit)(void *user, const wr_backlog *backlog), void *user,
                          wr_error *error);

/* Visits the oldest messages, whose `offset` is their place in the outbox, until told false. */
wr_status wr_outbox_read(wr_store *store, const char *pipeline, const char *topic, size_t most,
                         bool (*visit)(void *user, const wr_message *message), void *user, wr_error *error);

/* WR_OK is delivered, and WR_BAD_RECORD too large. With any other status the message stays. */
typedef struct wr_fate {
    int64_t place;
    wr_status status;
    void *parcel; /* the caller's */
} wr_fate;

/* Also ends the lease. */
wr_status wr_outbox_settle(wr_store *store, const char *pipeline, const char *topic, const wr_fate *fates,
                           size_t count, wr_error *error);

#endif
