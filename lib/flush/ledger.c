#include "flush/ledger.h"

#include <math.h>

static void change_rate(wr_ledger *ledger, int64_t rate) {
    /* What was written under a higher rate must not take longer to pay off than it would have. */
    if (rate < ledger->rate) ledger->owed_rows *= (double)rate / (double)ledger->rate;
    ledger->rate = rate;
}

void wr_ledger_visit(wr_ledger *ledger, int64_t now_ms, wr_pace *pace) {
    double rows_a_ms = (double)ledger->rate / 1000, passed_ms = fmax((double)(now_ms - ledger->as_of_ms), 0);
    ledger->owed_rows = fmax(ledger->owed_rows - passed_ms * rows_a_ms, -WR_CREDIT_MS * rows_a_ms);
    ledger->as_of_ms = now_ms;
    if (pace->setting != WR_UNCHANGED && pace->setting != ledger->setting)
        change_rate(ledger, ledger->setting = pace->setting);
    if (pace->new_rate != WR_UNCHANGED) change_rate(ledger, pace->new_rate);

    pace->rate = ledger->rate;
    pace->wait_ms = 0;
    if (ledger->rate == 0) return;
    pace->wait_ms = (int64_t)ceil(fmax(ledger->owed_rows, 0) * 1000 / (double)ledger->rate);
    if (pace->wait_ms <= WR_HORIZON_MS || pace->is_written) ledger->owed_rows += (double)pace->rows;
}
