/* A pipeline's write budget, as a debt of rows that time pays off. A batch may be written once the debt
 * before it is paid. Postgres keeps the same account for all processes, in sql/80_budgets.sql. */
#ifndef WR_FLUSH_LEDGER_H
#define WR_FLUSH_LEDGER_H

#include <windrow/base.h>

enum {
    WR_BATCHES_A_SECOND = 8,
    /* Time that went unused is kept this long, so that a batch that came late is made up for. */
    WR_CREDIT_MS = 200,
    /* No slot is given further ahead, so that a new rate applies soon and a crash wastes little. */
    WR_HORIZON_MS = 1000,
    WR_UNCHANGED = -1,
};

/* One visit to the ledger. Rates are rows a second, and 0 is no limit. */
typedef struct wr_pace {
    int64_t setting;  /* of a process that starts: it becomes the rate if it differs from the last one's */
    int64_t new_rate; /* both may be WR_UNCHANGED */
    int64_t rows;
    bool is_written; /* already, so the rows are owed however long the wait */

    int64_t rate, wait_ms; /* out. Past the horizon the rows were not booked: ask again */
} wr_pace;

static inline wr_pace wr_pace_for(int64_t rows) {
    return (wr_pace){.setting = WR_UNCHANGED, .new_rate = WR_UNCHANGED, .rows = rows};
}

/* All zero is no budget. */
typedef struct wr_ledger {
    int64_t setting, rate;
    double owed_rows;
    int64_t as_of_ms;
} wr_ledger;

void wr_ledger_visit(wr_ledger *ledger, int64_t now_ms, wr_pace *pace);

#endif
