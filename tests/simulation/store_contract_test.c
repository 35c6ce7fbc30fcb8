/* What the simulation assumes of a store, checked on the simulated one, a user's and Postgres alike. */
#include "engine/own_store.h"
#include "partition/order.h"
#include "postgres/fixture.h"
#include "simulation/database.h"
#include "stores/map_store.h"

#include <inttypes.h>

enum { PARTITIONS = 2 };

static struct {
    wr_store *store;
    sim_database database;
    sim_store simulated;
    map_store map;
} subject;

static int open_simulated(void **) {
    subject.database = (sim_database){0};
    subject.simulated = database_connect(&subject.database, (wr_window_sizes){{MINUTE}, 1});
    subject.store = &subject.simulated.store;
    return 0;
}

static int close_simulated(void **) {
    database_free(&subject.database);
    return 0;
}

static int open_own(void **) {
    map_store_init(&subject.map);
    return wr_own_store_create(&subject.store, &subject.map.driver, -1, NULL);
}

static int close_own(void **) {
    subject.store->ops->destroy(subject.store);
    subject.map = (map_store){0};
    return 0;
}

static int open_postgres(void **) {
    const wr_config *config = config_with(NULL);
    subject.store = store_on(config, -1);
    assert_ok(subject.store->ops->prepare(subject.store, config, NULL));
    return 0;
}

/* The sum of the rows that a user would see, and the number of dead letters. */
static void assert_stored(int64_t expected_sum, int64_t expected_letters) {
    if (subject.map.driver.user) {
        assert_int_equal(subject.map.sum, expected_sum);
        assert_int_equal(subject.map.dead_letters, expected_letters);
        return;
    }
    if (subject.store != &subject.simulated.store) {
        assert_sql("SELECT coalesce(sum(sum), 0) FROM windrow.metrics", format("%" PRId64, expected_sum));
        assert_sql("SELECT count(*) FROM windrow.dead_letters", format("%" PRId64, expected_letters));
        return;
    }
    int64_t sum = 0, letters = 0;
    for (int i = 0; i < PARTITIONS; i++)
        for (const sim_transaction *sent = subject.database.tables.checkpoints[i].latest; sent;
             sent = sent->previous) {
            if (sent->rows[0].series.identity.size) sum += (int64_t)sent->rows[0].cell.whole;
            letters += (int64_t)sent->letter_count;
        }
    assert_int_equal(sum, expected_sum);
    assert_int_equal(letters, expected_letters);
}

static wr_claim claim_of(int32_t partition, char owner) {
    return (wr_claim){{"p", "t", partition}, {[15] = (uint8_t)owner}};
}

static wr_position position_of(int64_t sequence) {
    return (wr_position){10 * sequence, 10 * sequence - 2, UINT64_MAX - (uint64_t)sequence, NOON + sequence};
}

/* Batch N has a snapshot of the first 4 - N of these bytes. */
static const char snapshot_bytes[] = {'\\', '\0', '\xFF'};

static wr_text snapshot_of(int64_t sequence) {
    return wr_span(snapshot_bytes, sizeof snapshot_bytes + 1 - (size_t)sequence);
}

/* The checkpoint comes without its snapshot, which is checked here. */
static wr_checkpoint claim(int32_t partition, char owner) {
    wr_claim wanted = claim_of(partition, owner);
    wr_checkpoint checkpoint = {0};
    assert_ok(subject.store->ops->claim(subject.store, &wanted, PARTITIONS, &checkpoint, NULL));
    wr_text expected = checkpoint.sequence ? snapshot_of(checkpoint.sequence) : wr_str("");
    assert_int_equal(checkpoint.snapshot.size, expected.size);
    if (expected.size) assert_memory_equal(checkpoint.snapshot.data, expected.data, expected.size);
    wr_buffer_free(&checkpoint.snapshot);
    return checkpoint;
}

/* One row and one dead letter. Only a first batch brings the series. False if the claim is void. */
static bool commits(int32_t partition, char owner, int64_t sequence, int64_t amount) {
    wr_buffer identity = {0};
    assert_ok(wr_identity_append(&identity, WR_COUNTER, wr_str("key"), wr_str("name"), NULL, 0, NULL));
    wr_series_map map = {0};
    wr_entry *entry = wr_map_find_or_add(&map, wr_buffer_text(&identity), 0);
    entry->cell = (wr_cell){.count = 1, .whole = amount, .last_time_ns = NOON * WR_NS_PER_MS};
    wr_batch_row row = {wr_series_id_of("p", wr_buffer_text(&identity)), entry};
    wr_batch_window window = {NOON, MINUTE, &row, 1};
    wr_dead_letter letter = {sequence, -1, wr_str("key"), wr_str("payload"), wr_str("reason")};
    wr_batch batch = {.sequence = sequence,
                      .position = position_of(sequence),
                      .snapshot = snapshot_of(sequence),
                      .windows = &window,
                      .window_count = 1,
                      .new_series = &row,
                      .new_series_count = sequence == 1,
                      .dead_letters = &letter,
                      .dead_letter_count = 1};
    wr_claim held = claim_of(partition, owner);
    bool voided = false;
    assert_ok(subject.store->ops->commit(subject.store, &held, &batch, &voided, NULL));
    wr_map_free(&map);
    wr_buffer_free(&identity);
    return !voided;
}

static bool touch(int32_t partition, char owner, int64_t sequence, int64_t watermark_ms) {
    wr_touch one = {claim_of(partition, owner), sequence, watermark_ms, false};
    assert_ok(subject.store->ops->touch(subject.store, &one, 1, NULL));
    return !one.voided;
}

static void a_first_claim_finds_nothing(void **) {
    wr_checkpoint checkpoint = claim(0, 'a');
    assert_int_equal(checkpoint.sequence, 0);
    assert_memory_equal(&checkpoint.position, (&(wr_position){-1, -1, 0, 0}), sizeof(wr_position));
    assert_false(checkpoint.pipeline_has_commits);
    assert_stored(0, 0);
}

static void a_claim_finds_the_last_commit(void **) {
    claim(0, 'a');
    for (int64_t sequence = 1; sequence <= 4; sequence++) {
        assert_true(commits(0, (char)('a' + sequence - 1), sequence, 5));
        wr_checkpoint checkpoint = claim(0, (char)('a' + sequence));
        wr_position position = position_of(sequence);
        assert_int_equal(checkpoint.sequence, sequence);
        assert_memory_equal(&checkpoint.position, &position, sizeof position);
        assert_stored(5 * sequence, sequence);
    }
}

static void a_repeated_commit_stores_nothing(void **) {
    claim(0, 'a');
    assert_true(commits(0, 'a', 1, 1));
    assert_true(commits(0, 'a', 1, 1));
    assert_stored(1, 1);
    assert_true(commits(0, 'a', 2, 10));
    assert_stored(11, 2);
}

static void only_the_newest_owner_commits(void **) {
    assert_false(commits(0, 'a', 1, 1));
    claim(0, 'a');
    claim(0, 'b');
    assert_false(commits(0, 'a', 1, 1));
    assert_true(commits(0, 'b', 1, 10));
    assert_false(commits(0, 'a', 1, 100));
    assert_false(commits(0, 'a', 2, 1000));
    assert_stored(10, 1);
}

static void a_commit_out_of_sequence_is_void(void **) {
    claim(0, 'a');
    assert_false(commits(0, 'a', 2, 1));
    assert_true(commits(0, 'a', 1, 10));
    assert_true(commits(0, 'a', 2, 100));
    assert_false(commits(0, 'a', 1, 1000));
    assert_false(commits(0, 'a', 4, 10000));
    assert_stored(110, 2);
    assert_int_equal(claim(0, 'b').sequence, 2);
}

static void partitions_share_series_but_not_checkpoints(void **) {
    claim(0, 'a');
    assert_true(commits(0, 'a', 1, 1));
    wr_checkpoint other = claim(1, 'b');
    assert_int_equal(other.sequence, 0);
    assert_true(other.pipeline_has_commits);
    assert_true(commits(1, 'b', 1, 10));
    assert_true(commits(0, 'a', 2, 100));
    assert_stored(111, 3);
}

static void a_touch_only_raises_the_watermark(void **) {
    claim(0, 'a');
    assert_true(touch(0, 'a', 0, NOON + 20));
    assert_true(touch(0, 'a', 0, NOON + 10));
    wr_checkpoint checkpoint = claim(0, 'b');
    assert_int_equal(checkpoint.position.watermark_ms, NOON + 20);
    assert_int_equal(checkpoint.sequence, 0);
    assert_false(checkpoint.pipeline_has_commits);
}

/* After a wrong clock, nothing else would bring the watermark back. */
static void a_commit_may_lower_the_watermark(void **) {
    claim(0, 'a');
    assert_true(touch(0, 'a', 0, NOON + 20));
    assert_true(commits(0, 'a', 1, 1));
    assert_int_equal(claim(0, 'b').position.watermark_ms, position_of(1).watermark_ms);
}

static void a_touch_tests_owner_and_sequence(void **) {
    assert_false(touch(0, 'a', 0, NOON));
    claim(0, 'a');
    assert_false(touch(0, 'b', 0, NOON));
    assert_false(touch(0, 'a', 1, NOON));
    assert_int_equal(claim(0, 'b').position.watermark_ms, 0);
}

static void touches_succeed_or_fail_one_by_one(void **) {
    claim(0, 'b');
    claim(1, 'a');
    wr_touch touches[] = {{claim_of(0, 'a'), 0, NOON, false}, {claim_of(1, 'a'), 0, NOON, true}};
    assert_ok(subject.store->ops->touch(subject.store, touches, COUNT_OF(touches), NULL));
    assert_true(touches[0].voided);
    assert_false(touches[1].voided);
    assert_int_equal(claim(1, 'c').position.watermark_ms, NOON);
}

#define CONTRACT(open, close)                                                                                \
    {                                                                                                        \
        cmocka_unit_test_setup_teardown(a_first_claim_finds_nothing, open, close),                           \
        cmocka_unit_test_setup_teardown(a_claim_finds_the_last_commit, open, close),                         \
        cmocka_unit_test_setup_teardown(a_repeated_commit_stores_nothing, open, close),                      \
        cmocka_unit_test_setup_teardown(only_the_newest_owner_commits, open, close),                         \
        cmocka_unit_test_setup_teardown(a_commit_out_of_sequence_is_void, open, close),                      \
        cmocka_unit_test_setup_teardown(partitions_share_series_but_not_checkpoints, open, close),           \
        cmocka_unit_test_setup_teardown(a_touch_only_raises_the_watermark, open, close),                     \
        cmocka_unit_test_setup_teardown(a_commit_may_lower_the_watermark, open, close),                      \
        cmocka_unit_test_setup_teardown(a_touch_tests_owner_and_sequence, open, close),                      \
        cmocka_unit_test_setup_teardown(touches_succeed_or_fail_one_by_one, open, close),                    \
    }

int main(void) {
    const struct CMUnitTest simulated[] = CONTRACT(open_simulated, close_simulated);
    const struct CMUnitTest postgres[] = CONTRACT(open_postgres, clean_up);
    const struct CMUnitTest own[] = CONTRACT(open_own, close_own);
    int failures = cmocka_run_group_tests(simulated, NULL, NULL) + cmocka_run_group_tests(own, NULL, NULL);
    return failures + cmocka_run_group_tests(postgres, create_database, drop_database);
}
