/* How far a partition lags, and when a pipeline's lag is an alarm. No I/O and no clock. */
#ifndef WR_ENGINE_BACKLOG_H
#define WR_ENGINE_BACKLOG_H

#include "base/config.h"

#include <windrow/engine.h>

/* What a worker knows of one partition. Times are the wall clock's. */
typedef struct wr_sighting {
    wr_partition_stats stats; /* without the lag; its end is the last that a fetch saw */
    bool is_at_end;           /* and the worker keeps up, so that is no stale news */
    int64_t stored_offset;
    int64_t blocked_since_ms; /* 0 unless its store fails or hangs */
    int64_t last_record_ms;   /* 0 before the first */
    uint64_t recent_records;
} wr_sighting;

/* That, and what the pipeline learns by asking Kafka. */
typedef struct wr_meter {
    const void *owner; /* NULL unless this process has the partition */
    wr_sighting seen;
    int64_t seen_ms, assigned_ms;
    int64_t first_offset, end_offset; /* where reading will start, and the log's end; -1 until known */
    int64_t caught_up_ms;             /* all that the log held then has been read */
    int64_t mark_offset, mark_ms;     /* an end that reading has yet to pass, and when it was asked for */
} wr_meter;

/* False while only Kafka can tell the partition's end. */
bool wr_meter_is_current(const wr_meter *meter, int64_t now_ms);
void wr_meter_note_sighting(wr_meter *meter, wr_sighting seen, int64_t now_ms);
void wr_meter_note_end(wr_meter *meter, int64_t end_offset, int64_t asked_ms);
wr_partition_stats wr_meter_read(const wr_meter *meter, int64_t now_ms);

enum { WR_RAISE_AFTER_MS = 1000, WR_CLEAR_AFTER_MS = 2000 };

typedef struct wr_alarm_state {
    bool is_raised;
    int64_t turning_since_ms; /* 0 unless the lag speaks for the other state */
} wr_alarm_state;

/* True if the alarm was raised or cleared. Lag that is not `complete` can raise it but not clear it. */
bool wr_alarm_judge(wr_alarm_state *state, const wr_config *config, uint64_t lag_records, uint64_t lag_ms,
                    bool is_complete, int64_t steady_ms);

#endif
