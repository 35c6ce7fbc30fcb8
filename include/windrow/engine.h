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
    X(records, "Records read, and applied or rejected.")                                                     \
    X(updates, "Updates of metrics.")                                                                        \
    X(rejects, "Records and parts that became dead letters.")                                                \
    X(ignored, "Records and parts that the processor ignored.")                                              \
    X(late_updates, "Updates for a window that had closed.")                                                 \
    X(expired_updates, "Updates older than the retention, once for each window size.")                       \
    X(overflow_updates, "Updates sent to an overflow series.")                                               \
    X(flushes, "Batches stored.")                                                                            \
    X(flush_ms, "Time that batches spent in the store.")                                                     \
    X(rows, "Rows stored.")                                                                                  \
    X(spills, "Times that open windows were written early.")                                                 \
    X(retries, "Further tries of a record or a store operation.")                                            \
    X(throttled_ms, "Time that batches waited for the write budget.")                                        \
    X(rebalances, "Assignments received from the consumer group.")                                           \
    X(lost_partitions, "Partitions given up without a last flush.")

/* Values of the moment. */
#define WR_STATS_LEVELS(X)                                                                                   \
    X(partitions, "Partitions owned.")                                                                       \
    X(stopped_partitions, "Partitions stopped by an error that needs an operator.")                          \
    X(series, "Series in open windows.")                                                                     \
    X(memory_bytes, "Memory of maps and sealed batches.")                                                    \
    X(memory_share, "Bytes that maps and sealed batches may take.")                                          \
    X(lag_records, "Records that the partitions owned are behind.")

enum { WR_HOT_KEYS = 8 };

typedef struct wr_hot_key {
    char key[96]; /* printable ASCII: other bytes as \xNN, and "..." where it was cut */
    double share; /* of recent records, from a sample; 0 in unused places */
} wr_hot_key;

typedef struct wr_stats {
    WR_STATS_TOTALS(WR_STATS_FIELD)
    WR_STATS_LEVELS(WR_STATS_FIELD)
    uint64_t longest_seal_us;
    uint64_t bounded_total, bounded_done; /* offsets that an `until_end` run must cover, and has */
    char overflow_key[256];               /* the latest key to pass `max_series_per_key` */

    uint64_t lag_ms;       /* the greatest of any partition owned */
    uint64_t write_budget; /* rows a second, as last heard; 0 for none */
    bool alarm_is_raised;
    bool is_ready;         /* see wr_engine_check_ready */
    double partition_skew; /* recent records of the busiest partition over the mean: 1 is even, 0 is idle */
    wr_hot_key hot_keys[WR_HOT_KEYS]; /* the hottest first */
} wr_stats;

/* One partition that this process owns. Times are Unix milliseconds, and 0 until there is one. */
typedef struct wr_partition_stats {
    const char *topic; /* lent for the pipeline's life */
    int32_t partition;
    uint64_t records;                /* read since it was assigned */
    int64_t next_offset, end_offset; /* -1 until known */
    uint64_t lag_records;            /* unread; while the store fails or hangs, all that is unstored */
    uint64_t lag_ms;                 /* how long the oldest of those has waited */
    int64_t watermark_ms, last_flush_ms;
    bool is_paused;  /* by the write budget, memory, or a failure that passes */
    bool is_stopped; /* by an error that needs an operator */
} wr_partition_stats;

typedef enum wr_pipeline_state {
    WR_PIPELINE_STARTING,
    WR_PIPELINE_RUNNING,
    WR_PIPELINE_STOPPING,
    WR_PIPELINE_ENDED,  /* by a stop, or at the end of `until_end` */
    WR_PIPELINE_FAILED, /* and has ended, or is past its stop's deadline */
} wr_pipeline_state;

/* A backlog has passed `alarm_lag_records` or `alarm_lag`, or has fallen back to half of them. */
typedef struct wr_alarm {
    const char *pipeline;
    bool is_raised;
    uint64_t lag_records, lag_ms;
} wr_alarm;

/* Called on a thread of that pipeline's own, so calls for different pipelines may overlap. It may read
 * statistics, change budgets and ask for stops, but not wait for or destroy anything. */
typedef void (*wr_alarm_fn)(void *user, wr_pipeline *pipeline, const wr_alarm *alarm);

/* Takes the log callback and the engine's settings from `config`. The caller destroys the engine.
 * Fails with WR_NO_MEMORY or WR_FAILED. */
WR_API WR_CHECKED wr_status wr_engine_create(wr_engine **out, const wr_config *config, wr_error *error);

/* Before the start. Alarms go to the log as well. */
WR_API void wr_engine_set_alarm(wr_engine *engine, wr_alarm_fn on_alarm, void *user);

/* Returns at once. A pipeline that fails, as when a server cannot be reached at its start, ends alone.
 * The run ends with the last of the pipelines that it started with. But an engine that starts with
 * none, or gains or loses one later, runs until it is stopped. Any thread. Fails with WR_MISUSE the second
 * time, and with WR_FAILED if no thread can be made. */
WR_API WR_CHECKED wr_status wr_engine_start(wr_engine *engine, wr_error *error);

/* Asks the engine to store what it holds and to end within `timeout_ms`. Returns at once. Safe from
 * any thread and from a signal handler. */
WR_API void wr_engine_stop(wr_engine *engine, int timeout_ms);

/* Waits for the run to end. A negative timeout waits for as long as that takes. Returns WR_TIMEOUT
 * while the engine runs, then WR_OK, or why it or one of the pipelines that it still had failed.
 * A stop that could not store everything in time fails, though nothing is lost: the next run reads
 * those records again. Any thread but the library's. */
WR_API WR_CHECKED wr_status wr_engine_wait(wr_engine *engine, int timeout_ms, wr_error *error);

/* For an event loop: becomes readable, and stays so, once wr_engine_wait would not wait. It is the
 * engine's, so neither read nor close it. Any thread. */
WR_API int wr_engine_ended_fd(const wr_engine *engine);

/* A pipeline is ready while it runs, its workers are in the group and not stuck, no partition has stopped,
 * and its store takes what it is given. A running engine is ready if any pipeline is, or it has none;
 * otherwise this fails with WR_RETRY and the reason. Returns at once; any thread. */
WR_API WR_CHECKED wr_status wr_engine_check_ready(wr_engine *engine, wr_error *why);

/* Stops a running engine, joins its threads and frees it with its pipelines. It waits for a callback
 * that is stuck, and some seconds for a broker that does not answer. Any thread but the library's. Accepts
 * NULL. */
WR_API void wr_engine_destroy(wr_engine *engine);

/* Adds a pipeline, which starts with the engine, or at once if that runs. Does not wait; any thread.
 * Copies `config` and `processor`. The engine owns the pipeline; `out` may be NULL. Fails with
 * WR_MISUSE for missing or contradictory settings, a name in use, or an engine that was stopped, and with
 * WR_FAILED if the limit on open files leaves no room for it. */
WR_API WR_CHECKED wr_status wr_pipeline_create(wr_pipeline **out, wr_engine *engine, const wr_config *config,
                                               const wr_processor *processor, wr_error *error);

/* As wr_engine_stop, for one pipeline. */
WR_API void wr_pipeline_stop(wr_pipeline *pipeline, int timeout_ms);

/* Removes a pipeline from its engine: stops it within `stop_timeout`, waits as wr_engine_destroy does,
 * and frees it. What it stored stays. Any thread but the library's. Accepts NULL. */
WR_API void wr_pipeline_destroy(wr_pipeline *pipeline);

/* With WR_PIPELINE_FAILED, fills `why` unless that is NULL. To try again, destroy the pipeline and
 * create it anew. Any thread. */
WR_API wr_pipeline_state wr_pipeline_get_state(wr_pipeline *pipeline, wr_error *why);

/* Changes the write budget of all the pipeline's processes; 0 lifts it. The change outlasts restarts,
 * until one comes with another `write_budget` setting. Returns at once; any thread. Fails with
 * WR_MISUSE outside that setting's range. */
WR_API WR_CHECKED wr_status wr_pipeline_set_write_budget(wr_pipeline *pipeline, int64_t rows_per_second,
                                                         wr_error *error);

/* About a tenth of a second old while records flow, and the ends of paused partitions about a second.
 * Any thread. */
WR_API void wr_pipeline_stats(wr_pipeline *pipeline, wr_stats *out);

/* Fills up to `capacity` places, by partition number, and returns how many partitions there are.
 * Any thread. */
WR_API size_t wr_pipeline_partition_stats(wr_pipeline *pipeline, wr_partition_stats *out, size_t capacity);

/* Calls `visit` on the calling thread with a copy of each row that this process holds in open
 * windows, merged across its partitions. Any thread but the library's. Fails with WR_TIMEOUT or
 * WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_pipeline_read_open(wr_pipeline *pipeline, wr_row_fn visit, void *user,
                                                  int timeout_ms);

#endif
