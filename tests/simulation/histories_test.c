/* With arguments, `FIRST_SEED [COUNT]`, this runs just those histories, and traces a single one. */
#include "simulation/history.h"
#include "support/test.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SEEDS = 10000, FLAWED_SEEDS = 2000, HUNG_AFTER_CPU_S = 10 };

typedef struct progress {
    uint64_t seed;
    sim_tally tally;
    wr_error failure;
} progress;

static void run_in_child(progress *shared, uint64_t end, bool traces) {
    signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on to the next test */
    for (; shared->seed < end; shared->seed++) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = HUNG_AFTER_CPU_S}, NULL);
        if (!history_run(shared->seed, NO_FLAW, traces, &shared->tally, &shared->failure)) _exit(1);
    }
    _exit(0);
}

/* In a child process, so that even a crash or a hang names its seed. */
static bool run_seeds(uint64_t first, uint64_t count, sim_tally *tally) {
    progress *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(shared, MAP_FAILED);
    shared->seed = first;
    pid_t child = fork();
    if (child == 0) run_in_child(shared, first + count, count == 1);
    int status = -1;
    if (child > 0) waitpid(child, &status, 0);
    if (status != 0)
        fprintf(stderr, "Seed %" PRIu64 " failed: %s\nReplay it with: %s %" PRIu64 "\n", shared->seed,
                shared->failure.message[0] ? shared->failure.message : "it crashed or hung",
                program_invocation_name, shared->seed);
    *tally = shared->tally;
    munmap(shared, sizeof *shared);
    return status == 0;
}

static void every_history_is_exact_and_recovers(void **) {
    sim_tally tally;
    assert_true(run_seeds(0, SEEDS, &tally));
    for (int fault = 0; fault < FAULT_COUNT; fault++)
        if (tally.faults[fault] < SEEDS / 10) fail_msg("%s hardly ever struck", fault_names[fault]);
    assert_in_range(tally.spills, SEEDS / 4, UINT64_MAX);
    assert_in_range(tally.late_updates, SEEDS / 4, UINT64_MAX);
    assert_in_range(tally.lost_partitions, SEEDS / 4, UINT64_MAX);
}

static void a_seed_replays_the_same_history(void **) {
    for (uint64_t seed = 0; seed < 50; seed++) {
        sim_tally tallies[2] = {0};
        for (int i = 0; i < 2; i++) history_run(seed, NO_FLAW, false, &tallies[i], &(wr_error){0});
        assert_memory_equal(&tallies[0], &tallies[1], sizeof *tallies);
    }
}

static void assert_totals_go_wrong(sim_flaw flaw) {
    for (uint64_t seed = 0; seed < FLAWED_SEEDS; seed++) {
        wr_error failure;
        if (!history_run(seed, flaw, false, &(sim_tally){0}, &failure) &&
            strstr(failure.message, "not exact"))
            return;
    }
    fail_msg("%d histories gave exact totals", FLAWED_SEEDS);
}

static void a_removed_owner_check_is_caught(void **) {
    assert_totals_go_wrong(NO_OWNER_CHECK);
}

static void a_removed_sequence_check_is_caught(void **) {
    assert_totals_go_wrong(NO_SEQUENCE_CHECK);
}

static void a_removed_snapshot_is_caught(void **) {
    assert_totals_go_wrong(NO_SNAPSHOT);
}

static int run_from_arguments(const char *first_text, const char *count_text) {
    char *first_end, *count_end;
    uint64_t first = strtoull(first_text, &first_end, 10), count = strtoull(count_text, &count_end, 10);
    if (*first_end || *count_end || count == 0 || first + count < first) {
        fprintf(stderr, "Usage: %s [FIRST_SEED [COUNT]]\n", program_invocation_name);
        return 2;
    }
    sim_tally tally;
    if (!run_seeds(first, count, &tally)) return 1;
    uint64_t faults = 0;
    for (int fault = 0; fault < FAULT_COUNT; fault++) faults += tally.faults[fault];
    printf("All exact. Histories: %" PRIu64 ", records: %" PRIu64 ", faults: %" PRIu64
           ", stored states checked: %" PRIu64 "\n",
           count, tally.records, faults, tally.commits);
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1) return run_from_arguments(argv[1], argc > 2 ? argv[2] : "1");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_history_is_exact_and_recovers),
        cmocka_unit_test(a_seed_replays_the_same_history),
        cmocka_unit_test(a_removed_owner_check_is_caught),
        cmocka_unit_test(a_removed_sequence_check_is_caught),
        cmocka_unit_test(a_removed_snapshot_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
