/* The write budget on a simulated clock: real workers drain endless logs into a store that counts rows. */
#include "engine/worker.h"
#include "support/test.h"

enum { BUDGET = 2000, SPAN_MS = 5000, LONGEST_RUN_MS = 120000, MOST_FEEDS = 32, FETCH_RECORDS = 3000 };
#define START_MS INT64_C(1700000000000)

typedef struct process {
    wr_source source;
    wr_worker worker;
    wr_shared shared;
    wr_feed feeds[MOST_FEEDS];
    int64_t offsets[MOST_FEEDS];
    size_t feed_count, busy_count, served, starts;
    wr_job *away[MOST_FEEDS + 2]; /* `elapsed_ms` counts down */
    size_t away_count;
    bool is_running;
} process;

static process processes[2];
static wr_config *config;
static wr_ledger ledger;
static int64_t now_ms, rows_at[LONGEST_RUN_MS], rows_a_window;
static uint64_t dice;
static bool pushes_back;

static wr_status count_series(wr_partition *out, const wr_record *record, void *) {
    int64_t series = record->offset % rows_a_window;
    char name[] = {(char)('a' + series % 26), (char)('a' + series / 26 % 26), (char)('a' + series / 676), 0};
    return wr_count(out, wr_str(name), NULL, 0, 1);
}

static int64_t wall_ms(void *) {
    return 2 * START_MS + now_ms;
}

static int64_t steady_us(void *) {
    return now_ms * 1000;
}

static bool zero_bytes(void *, void *bytes, size_t size) {
    memset(bytes, 0, size);
    return true;
}

static uint64_t none_lost(void *) {
    return 0;
}

static void submit(void *user, wr_job *job) {
    process *self = user;
    job->elapsed_ms = 1 + (int64_t)(next_random(&dice) % (job->kind == WR_JOB_COMMIT ? 60 : 5));
    self->away[self->away_count++] = job;
}

static wr_status claim(wr_store *, const wr_claim *, int32_t partitions, wr_checkpoint *out, wr_error *) {
    (void)partitions;
    *out = (wr_checkpoint){.position = {.next_offset = -1, .last_offset = -1}};
    return WR_OK;
}

static wr_status commit(wr_store *, const wr_claim *, const wr_batch *batch, bool *voided, wr_error *) {
    *voided = false;
    if (pushes_back && next_random(&dice) % 4 == 0) return WR_RETRY;
    for (size_t i = 0; i < batch->window_count; i++) rows_at[now_ms] += (int64_t)batch->windows[i].row_count;
    return WR_OK;
}

static wr_status pace(wr_store *, const char *pipeline, wr_pace *visit, wr_error *) {
    (void)pipeline;
    wr_ledger_visit(&ledger, now_ms, visit);
    return WR_OK;
}

static wr_job *collect(void *user) {
    static const wr_store_ops ops = {.claim = claim, .commit = commit, .pace = pace};
    process *self = user;
    for (size_t i = 0; i < self->away_count; i++) {
        wr_job *job = self->away[i];
        if (job->elapsed_ms > 0) continue;
        self->away[i] = self->away[--self->away_count];
        if (job->kind != WR_JOB_TOUCH) wr_job_run(job, &(wr_store){.ops = &ops});
        return job;
    }
    return NULL;
}

/* Busy partitions take turns by the fetch, as Kafka's do. */
static bool poll_logs(wr_source *source, int timeout_ms, bool with_records) {
    (void)timeout_ms;
    process *self = (process *)source;
    for (int i = 0; with_records && i < 100; i++) {
        size_t turn = self->served++ / FETCH_RECORDS % self->busy_count;
        const wr_lane *lane = self->feeds[turn].reader;
        if (!lane || !lane->is_reading) break;
        int64_t offset = self->offsets[turn]++;
        wr_record record = {wr_str("k"), wr_str("v"), offset, START_MS + offset / rows_a_window * 1000};
        if (!source->listener.record(source->listener.user, &self->feeds[turn], &record)) break;
    }
    return false;
}

static void count_start(wr_source *source, wr_feed *, int64_t offset) {
    (void)offset;
    ((process *)source)->starts++;
}

static void ignore_stop(wr_source *, wr_feed *) {
}

static void ignore_offset(wr_source *, wr_feed *, int64_t offset) {
    (void)offset;
}

static void start(process *self, size_t partitions, size_t busy_count) {
    static const wr_source_ops ops = {
        .poll = poll_logs, .start = count_start, .stop = ignore_stop, .mirror = ignore_offset};
    static const wr_processor processor = {.version = WR_PROCESSOR_VERSION, .record = count_series};
    *self = (process){
        .source.ops = &ops, .shared.write_budget = ledger.rate, .busy_count = busy_count, .is_running = true};
    wr_host host = {self, wall_ms, steady_us, zero_bytes, submit, collect, none_lost};
    assert_ok(
        wr_worker_init(&self->worker, config, &processor, &host, &self->source, &self->shared, 1 << 28));
    for (; self->feed_count < partitions; self->feed_count++) {
        self->feeds[self->feed_count] = (wr_feed){"t", (int32_t)self->feed_count, MOST_FEEDS, NULL};
        self->source.listener.assigned(&self->worker, &self->feeds[self->feed_count]);
    }
}

static void crash(process *self) {
    if (self->is_running) wr_worker_free(&self->worker);
    while (self->away_count > 0) wr_job_destroy(self->away[--self->away_count]);
    self->is_running = false;
}

static void run_until(int64_t until_ms) {
    for (; now_ms < until_ms; now_ms++)
        for (process *self = processes; self < processes + COUNT_OF(processes); self++) {
            for (size_t i = 0; i < self->away_count; i++) self->away[i]->elapsed_ms--;
            if (self->is_running) wr_worker_step(&self->worker, 0);
        }
}

static void set_rate(int64_t rate) {
    wr_ledger_visit(&ledger, now_ms, &(wr_pace){.setting = WR_UNCHANGED, .new_rate = rate});
}

static int64_t rows_between(int64_t from_ms, int64_t to_ms) {
    int64_t rows = 0;
    for (int64_t at_ms = from_ms; at_ms < to_ms; at_ms++) rows += rows_at[at_ms];
    return rows;
}

static void assert_every_span_since(int64_t from_ms, int64_t rate) {
    for (; from_ms + SPAN_MS <= now_ms; from_ms += 20)
        assert_in_range(rows_between(from_ms, from_ms + SPAN_MS), rate * 45 / 10, rate * 55 / 10);
}

static int set_up(void **) {
    config = config_of("pipeline=p\nwindow=1s\ngrace=0\nmax_initial_rejects=0");
    memset(rows_at, 0, sizeof rows_at);
    ledger = (wr_ledger){.rate = BUDGET};
    now_ms = 1000;
    rows_a_window = 5;
    pushes_back = false;
    return 0;
}

static int tear_down(void **) {
    for (size_t i = 0; i < COUNT_OF(processes); i++) crash(&processes[i]);
    wr_config_destroy(config);
    return 0;
}

static void one_busy_partition_uses_the_whole_budget_and_is_fetched_once(void **) {
    start(&processes[0], 8, 1);
    run_until(30000);
    assert_every_span_since(1000, BUDGET);
    assert_int_equal(processes[0].starts, 8);
    assert_in_range(processes[0].offsets[0] - rows_between(0, now_ms), 0, BUDGET / 2);
    assert_true(processes[0].worker.crew.context.stats.throttled_ms > 10000);
}

static void processes_share_the_budget_through_crashes(void **) {
    start(&processes[0], MOST_FEEDS, MOST_FEEDS);
    for (int64_t round = 1; round <= 8; round++) {
        start(&processes[1], 3, 3);
        run_until(round * 7000 - 500 * round);
        assert_true(processes[1].worker.crew.context.stats.rows > BUDGET);
        crash(&processes[1]);
    }
    assert_every_span_since(1000, BUDGET);
}

static void a_changed_rate_holds_soon_after(void **) {
    start(&processes[0], 4, 4);
    start(&processes[1], 4, 1);
    const int64_t rates[] = {10000, 1500, 200, 3000};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        int64_t changed_ms = now_ms;
        set_rate(rates[i]);
        run_until(now_ms + 20000);
        assert_every_span_since(changed_ms + 8000, rates[i]);
    }
}

static void a_window_larger_than_an_allowance_is_written_whole_and_then_paid_for(void **) {
    rows_a_window = 3 * BUDGET;
    start(&processes[0], 1, 1);
    run_until(61000);
    for (int64_t at_ms = 0; at_ms < now_ms; at_ms++)
        assert_true(rows_at[at_ms] == 0 || rows_at[at_ms] == rows_a_window);
    assert_in_range(rows_between(0, now_ms), 60 * BUDGET - rows_a_window, 60 * BUDGET + rows_a_window);
}

static void push_back_slows_the_pace_until_it_ends(void **) {
    start(&processes[0], 4, 4);
    pushes_back = true;
    run_until(21000);
    assert_in_range(rows_between(11000, 21000), 1, 10 * BUDGET / 3);
    pushes_back = false;
    run_until(40000);
    assert_every_span_since(28000, BUDGET);
}

static void a_stop_stores_all_in_time_and_leaves_the_debt_behind(void **) {
    rows_a_window = 8 * BUDGET;
    start(&processes[0], 1, 1);
    run_until(3000);
    wr_worker_stop(&processes[0].worker, 4000);
    run_until(3900);
    assert_true(wr_worker_has_stopped(&processes[0].worker) && !processes[0].worker.left_unstored);
    assert_int_equal(rows_between(0, now_ms), 3 * rows_a_window);
    assert_true(ledger.owed_rows > 2.5 * (double)rows_a_window);
}

static wr_status upsert_offset(wr_partition *out, const wr_record *record, void *) {
    return wr_upsert(out, 0, (wr_datum[]){wr_integer(record->offset), wr_integer(1)}, 2);
}

static void note_largest(const wr_flush *flush, void *largest) {
    if (flush->keyed_rows > *(uint64_t *)largest) *(uint64_t *)largest = flush->keyed_rows;
}

static void keyed_rows_come_in_bounded_batches_even_without_a_budget(void **) {
    const wr_column columns[] = {{"key", WR_INTEGER, WR_KEY}, {"total", WR_INTEGER, WR_ADD}};
    uint64_t largest = 0;
    wr_processor processor = {.version = WR_PROCESSOR_VERSION,
                              .user = &largest,
                              .record = upsert_offset,
                              .flushed = note_largest,
                              .tables = &(wr_table){.name = "t", .columns = columns, .column_count = 2},
                              .table_count = 1};
    wr_driver *driver;
    assert_ok(wr_driver_create(&driver, config, &processor, 1, START_MS, NULL));
    assert_ok(wr_driver_assign(driver, 0));
    for (int i = 0; i < 60000; i++)
        assert_ok(wr_driver_feed(driver, 0, &(wr_record){.timestamp_ms = START_MS}));
    assert_ok(wr_driver_revoke(driver, 0));
    wr_driver_destroy(driver);
    assert_int_equal(largest, 50000);
}

#define PACED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        PACED(one_busy_partition_uses_the_whole_budget_and_is_fetched_once),
        PACED(processes_share_the_budget_through_crashes),
        PACED(a_changed_rate_holds_soon_after),
        PACED(a_window_larger_than_an_allowance_is_written_whole_and_then_paid_for),
        PACED(push_back_slows_the_pace_until_it_ends),
        PACED(a_stop_stores_all_in_time_and_leaves_the_debt_behind),
        PACED(keyed_rows_come_in_bounded_batches_even_without_a_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
