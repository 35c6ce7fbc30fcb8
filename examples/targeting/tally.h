/* Impressions or clicks on their way to Kafka: a counter for each page and content. */
#ifndef EXAMPLES_TARGETING_TALLY_H
#define EXAMPLES_TARGETING_TALLY_H

#include <stdatomic.h>
#include <windrow/windrow.h>

/* Each has a producer of its own, whose totals are then about this kind alone. */
typedef struct tally {
    const char *name;
    wr_producer *producer;
    atomic_uint_fast64_t counted, refused;
    uint64_t reported; /* of the lost */
} tally;

typedef struct tally_totals {
    uint64_t counted, sent, lost; /* the rest is under way */
} tally_totals;

/* Exits if Kafka or the topic is not there. */
void tally_open(tally *out, const char *name, const wr_config *config);

/* Never waits. Any thread. */
void tally_add(tally *events, wr_text page, wr_text content, int64_t now_ms);
tally_totals tally_read(tally *events);

/* Logs what was lost since the last call. Returns false once Kafka will take nothing more. */
bool tally_report_losses(tally *events);

/* Flushes until the deadline, in steady_seconds, and logs the totals. Returns whether Kafka has all that
 * was still under way. */
bool tally_close(tally *events, double deadline);

#endif
