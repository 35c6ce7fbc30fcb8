/* The engine runs pipelines on its own threads, which block all signals. Several engines may share a
 * process. */
#ifndef WINDROW_ENGINE_H
#define WINDROW_ENGINE_H

#include <windrow/config.h>
#include <windrow/processor.h>

typedef struct wr_engine wr_engine;
typedef struct wr_pipeline wr_pipeline;

/* Totals since the start, in this process. */
#define WR_STATS_TOTALS(X)                                                                                   \
    X(records) /* read and applied or rejected */                                                            \
    X(updates)                                                                                               \
    X(rejects)          /* records and parts that became dead letters */                                     \
    X(ignored)          /* see wr_ignore */                                                                  \
    X(late_updates)     /* for a window that had closed */                                                   \
    X(expired_updates)  /* older than the retention, once for each window size */                            \
    X(overflow_updates) /* sent to an overflow series */                                                     \
    X(flushes)                                                                                               \
    X(flush_ms) /* time in the store */                                                                      \
    X(rows)                                                                                                  \
    X(spills)                                                                                                \
    X(retries) /* of a record or a store operation */                                                        \
    X(rebalances)                                                                                            \
    X(lost_partitions)

/* Values of the moment. */
#define WR_STATS_LEVELS(X)                                                                                   \
    X(partitions)                                                                                            \
    X(stopped_partitions) /* by an error that needs an operator */                                           \
    X(series)             /* in open windows */                                                              \
    X(memory_bytes)       /* maps and sealed batches */                                                      \
    X(lag_records)        /* not yet read, of the partitions owned */

typedef struct wr_stats {
#define WR_STATS_FIELD(name) uint64_t name;
    WR_STATS_TOTALS(WR_STATS_FIELD)
    WR_STATS_LEVELS(WR_STATS_FIELD)
#undef WR_STATS_FIELD
    uint64_t longest_seal_us;
    uint64_t bounded_total, bounded_done; /* offsets that an `until_end` run must cover, and has */
    char overflow_key[256];               /* the latest key to pass `max_series_per_key` */
} wr_stats;

/* Takes the log callback and the engine's settings from `config`. The caller destroys the engine.
 * Fails with WR_NO_MEMORY or WR_FAILED. */
WR_API WR_CHECKED wr_status wr_engine_create(wr_engine **out, const wr_config *config, wr_error *error);

/* Adds a pipeline, before the start. Copies `config` and `processor`. The engine owns the pipeline;
 * `out` may be NULL. Fails with WR_MISUSE for missing or contradictory settings. */
WR_API WR_CHECKED wr_status wr_pipeline_create(wr_pipeline **out, wr_engine *engine, const wr_config *config,
                                               const wr_processor *processor, wr_error *error);

/* Returns at once. A server that cannot be reached ends the run: wr_engine_wait says why. */
WR_API WR_CHECKED wr_status wr_engine_start(wr_engine *engine, wr_error *error);

/* Asks the engine to store what it holds and to end within `timeout_ms`. Returns at once. Safe from
 * any thread and from a signal handler. */
WR_API void wr_engine_stop(wr_engine *engine, int timeout_ms);

/* Waits for the run to end: by a stop, a failure, or the end of `until_end`. A negative timeout waits
 * for as long as that takes. Returns WR_TIMEOUT while the engine runs, then WR_OK or why it failed.
 * A stop that could not store everything in time fails, though nothing is lost: the next run reads
 * those records again. Any thread but the library's. */
WR_API WR_CHECKED wr_status wr_engine_wait(wr_engine *engine, int timeout_ms, wr_error *error);

/* Stops a running engine, joins its threads and frees it. It waits for a callback that is stuck,
 * and some seconds for a broker that does not answer. Accepts NULL. */
WR_API void wr_engine_destroy(wr_engine *engine);

/* At most a tenth of a second old. Any thread. */
WR_API void wr_pipeline_stats(wr_pipeline *pipeline, wr_stats *out);

/* Calls `visit` on the calling thread with a copy of each row that this process holds in open
 * windows, merged across its partitions. Any thread but the library's. Fails with WR_TIMEOUT or
 * WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_pipeline_read_open(wr_pipeline *pipeline, wr_row_fn visit, void *user,
                                                  int timeout_ms);

#endif
