/* Who gets a connection, on a simulated clock. */
#include "engine/turns.h"
#include "support/test.h"

enum { WRITERS = 2, SEATS = WRITERS + WR_SPARE_SEATS, CLIENTS = 12, JOBS = 16, HANG_MS = 30000 };

/* A pipeline that always has `partitions` jobs to run. */
typedef struct tenant {
    wr_client client;
    wr_job jobs[JOBS];
    int64_t job_ms;
    bool fails;
    int64_t done, busy_ms, served_ms, longest_wait_ms;
} tenant;

static wr_seat seats[SEATS];
static wr_turns turns;
static tenant tenants[CLIENTS];
static size_t tenant_count;
static int64_t now_ms, evictions;

static int reset(void **) {
    memset(seats, 0, sizeof seats);
    turns = (wr_turns){.seats = seats, .writers = WRITERS, .is_shared = true};
    now_ms = evictions = 0;
    tenant_count = 0;
    return 0;
}

static tenant *add_tenant(size_t partitions, int64_t job_ms, bool fails) {
    tenant *added = &tenants[tenant_count++];
    *added = (tenant){.job_ms = job_ms, .fails = fails, .served_ms = now_ms};
    for (size_t i = 0; i < partitions; i++) {
        added->jobs[i].kind = WR_JOB_COMMIT;
        wr_turns_add(&turns, &added->client, &added->jobs[i]);
    }
    return added;
}

static void end_job_if_due(wr_seat *seat) {
    tenant *owner = (tenant *)seat->client;
    wr_job *job = seat->job;
    if (!owner || (now_ms - seat->since_ms < owner->job_ms && !seat->is_evicted)) return;
    job->status = owner->fails || seat->is_evicted ? WR_RETRY : WR_OK;
    owner->done += job->status == WR_OK;
    owner->busy_ms += now_ms - seat->since_ms;
    owner->served_ms = now_ms;
    wr_turns_leave(seat, now_ms);
    wr_turns_add(&turns, &owner->client, job);
}

static void run_for(int64_t duration_ms) {
    for (size_t i = 0; i < tenant_count; i++)
        tenants[i].done = tenants[i].busy_ms = tenants[i].longest_wait_ms = 0;
    for (int64_t until_ms = now_ms + duration_ms; now_ms < until_ms; now_ms++) {
        for (size_t i = 0; i < SEATS; i++) end_job_if_due(&seats[i]);
        while (wr_turns_seat_next(&turns, now_ms)) continue;
        while (wr_turns_evict(&turns, now_ms)) evictions++;
        for (tenant *each = tenants; each < tenants + tenant_count; each++)
            if (!each->client.seated && now_ms - each->served_ms >= each->longest_wait_ms)
                each->longest_wait_ms = now_ms - each->served_ms + 1;
    }
}

static void known_troublemakers_of_every_kind_cost_a_sound_pipeline_no_wait(void **) {
    for (int i = 0; i < 3; i++) {
        add_tenant(JOBS, HANG_MS, true);
        add_tenant(JOBS, 2000, false);
        add_tenant(1, 5000, false)->client.is_upkeep = true;
    }
    tenant *sound = add_tenant(1, 5, false);
    run_for(10 * HANG_MS);
    run_for(2 * HANG_MS);
    assert_int_equal(sound->longest_wait_ms, 0);
    for (size_t i = 0; i < tenant_count; i++) assert_true(tenants[i].fails || tenants[i].done > 0);
}

static void pipelines_that_hang_all_at_once_are_made_to_give_a_seat_back(void **) {
    for (int i = 0; i < SEATS; i++) add_tenant(JOBS, HANG_MS, true);
    run_for(1);
    tenant *sound = add_tenant(1, 5, false);
    run_for(HANG_MS / 2);
    assert_in_range(sound->longest_wait_ms, 0, 2 * WR_EVICT_AFTER_MS);
    assert_true(sound->done > 1000);
}

static void many_that_hang_are_found_out_several_at_a_time(void **) {
    for (int i = 0; i < CLIENTS - 1; i++) add_tenant(1, HANG_MS, true);
    run_for(1);
    tenant *sound = add_tenant(1, 5, false);
    run_for(HANG_MS / 2);
    assert_in_range(sound->longest_wait_ms, 0, (CLIENTS / WR_SPARE_SEATS) * WR_EVICT_AFTER_MS);
}

static void those_that_hang_keep_out_neither_the_slow_nor_a_start(void **) {
    for (int i = 0; i < SEATS - 1; i++) add_tenant(1, 100 * HANG_MS, true);
    tenant *slow = add_tenant(1, 2 * WR_SLOW_JOB_MS, false);
    run_for(1000);
    tenant *starting = add_tenant(1, 5, false);
    starting->client.is_upkeep = true;
    run_for(3 * WR_HUNG_JOB_MS);
    assert_in_range(starting->longest_wait_ms, 0, 2 * WR_EVICT_AFTER_MS);
    assert_in_range(slow->longest_wait_ms, 0, 2 * WR_HUNG_JOB_MS);
    run_for(HANG_MS);
    assert_in_range(slow->longest_wait_ms, 0, 2 * WR_SLOW_JOB_MS);
}

static void flushes_that_are_merely_very_long_all_get_through(void **) {
    for (int i = 0; i < CLIENTS; i++) add_tenant(2, 3 * WR_HUNG_JOB_MS, false);
    for (int round = 0; round < 2; round++) {
        run_for(20 * HANG_MS);
        for (size_t i = 0; i < CLIENTS; i++) assert_true(tenants[i].done > 0);
    }
}

static void time_is_shared_evenly_whatever_the_partitions_and_batches(void **) {
    for (size_t i = 0; i < CLIENTS; i++) add_tenant(1 + i, 5 + 10 * (int64_t)i, false);
    run_for(60000);
    int64_t fair_ms = 60000 * SEATS / CLIENTS;
    for (size_t i = 0; i < CLIENTS; i++)
        assert_in_range(tenants[i].busy_ms, fair_ms * 8 / 10, fair_ms * 12 / 10);
    assert_int_equal(evictions, 0);
}

static void a_pipeline_alone_keeps_its_writers_however_it_fares(void **) {
    turns.is_shared = false;
    tenant *only = add_tenant(JOBS, 2000, true);
    run_for(20000);
    assert_int_equal(only->client.seated, WRITERS);
    assert_true(seats[WRITERS].client == NULL && evictions == 0);
}

static void a_pipeline_that_recovers_is_trusted_again(void **) {
    tenant *locked = add_tenant(2, 100, true);
    run_for(1000);
    assert_int_equal(locked->client.standing, WR_FAILING);
    assert_int_equal(locked->client.seated, 1);
    locked->fails = false;
    run_for(1000);
    assert_int_equal(locked->client.standing, WR_QUICK);
    assert_int_equal(locked->client.seated, WRITERS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(known_troublemakers_of_every_kind_cost_a_sound_pipeline_no_wait, reset),
        cmocka_unit_test_setup(pipelines_that_hang_all_at_once_are_made_to_give_a_seat_back, reset),
        cmocka_unit_test_setup(many_that_hang_are_found_out_several_at_a_time, reset),
        cmocka_unit_test_setup(those_that_hang_keep_out_neither_the_slow_nor_a_start, reset),
        cmocka_unit_test_setup(flushes_that_are_merely_very_long_all_get_through, reset),
        cmocka_unit_test_setup(time_is_shared_evenly_whatever_the_partitions_and_batches, reset),
        cmocka_unit_test_setup(a_pipeline_alone_keeps_its_writers_however_it_fares, reset),
        cmocka_unit_test_setup(a_pipeline_that_recovers_is_trusted_again, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
