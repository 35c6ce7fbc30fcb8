/* Records that wait, in order, behind one whose reference data is being loaded. */
#ifndef WR_FLUSH_HOLDING_H
#define WR_FLUSH_HOLDING_H

#include "base/buffer.h"
#include "flush/source.h"

#include <stdatomic.h>

/* What lends reference data to a lane's records. */
typedef struct wr_lender {
    struct wr_lender *next;
    /* The processor has returned. Unless the record `comes_again`, what it waited for may be forgotten. */
    void (*take_back)(struct wr_lender *lender, bool comes_again);
    void (*look_ahead)(struct wr_lender *lender, const wr_record *record);
} wr_lender;

typedef struct wr_holding {
    wr_buffer records;
    size_t first;        /* in `records` */
    int64_t next_offset; /* after the last record held */
    int64_t end_of_log;  /* if that came after it, else 0 */
    int64_t retry_ms;
    atomic_bool is_ready; /* the first record is worth another try. Set from any thread */
    wr_lender *lenders;   /* to the record in hand */
    wr_lender *awaited;
} wr_holding;

static inline bool wr_holding_has_records(const wr_holding *holding) {
    return holding->records.size > 0;
}

typedef struct wr_held_record {
    wr_record record;
    wr_text headers; /* as in flush/headers.h */
} wr_held_record;

/* Copies the source's record in hand. False when out of memory: then drop all that is held. */
bool wr_holding_push(wr_holding *holding, wr_source *source, const wr_record *record);
/* Lends the record at `*place`, which starts as `first`, and moves that on to the next. */
wr_held_record wr_holding_next(const wr_holding *holding, size_t *place);

struct wr_lane;

/* reading.c: whether wr_lane_resume has work to do at once. */
bool wr_lane_can_resume(const struct wr_lane *lane);
/* Applies some held records, if their wait is over. */
void wr_lane_resume(struct wr_lane *lane);

#endif
