/* What the store contract leaves out: how a user's store may fail, refuse and choose where to start. */
#include "engine/own_store.h"
#include "stores/map_store.h"
#include "support/test.h"

static map_store map;
static wr_store *store;
static const wr_claim owner = {{"p", "t", 0}, {1}};
static const wr_batch batch = {.sequence = 1,
                               .position = {10, 9, 77, 1000},
                               .snapshot = {"open", 4},
                               .messages = &(const wr_message){.topic = "t"},
                               .message_count = 1};

static wr_status claim(wr_checkpoint *out, wr_error *error) {
    wr_status status = store->ops->claim(store, &owner, 1, out, error);
    wr_buffer_free(&out->snapshot);
    return status;
}

static wr_status commit(bool *voided, wr_error *error) {
    return store->ops->commit(store, &owner, &batch, voided, error);
}

static int open_and_claim(void **) {
    map_store_init(&map);
    assert_ok(wr_own_store_create(&store, &map.driver, -1, NULL));
    assert_ok(claim(&(wr_checkpoint){0}, NULL));
    return 0;
}

static int close_store(void **) {
    store->ops->destroy(store);
    return 0;
}

static void a_lost_answer_stores_once(void **) {
    bool voided;
    wr_error error;
    map.after_swap = WR_RETRY;
    assert_int_equal(commit(&voided, &error), WR_RETRY);
    assert_non_null(strstr(error.message, "gave no reason"));
    assert_int_equal(store->connections_lost, 1);
    assert_ok(commit(&voided, NULL));
    assert_false(voided);
    assert_int_equal(map.messages, 1);
}

static void not_now_is_no_outage(void **) {
    bool voided;
    map.before_swap = WR_BUSY;
    assert_int_equal(commit(&voided, NULL), WR_BUSY);
    assert_int_equal(store->connections_lost, 0);
    map.before_swap = WR_OK;
    assert_ok(commit(&voided, NULL));
    assert_false(voided);
    assert_int_equal(map.messages, 1);
}

static void a_store_that_lost_its_data_voids_the_claim(void **) {
    bool voided;
    map_store_init(&map);
    assert_ok(commit(&voided, NULL));
    assert_true(voided);
    assert_int_equal(map.messages, 0);
}

static wr_status go_back(void *, const wr_assignment *, int64_t *next_offset, wr_error *) {
    *next_offset -= 3;
    return WR_OK;
}

static void a_chosen_start_is_stored_with_no_record_to_verify(void **) {
    assert_ok(commit(&(bool){false}, NULL));
    map.driver.claiming = go_back;
    wr_checkpoint checkpoint;
    assert_ok(claim(&checkpoint, NULL));
    assert_int_equal(checkpoint.position.next_offset, 7);
    assert_int_equal(checkpoint.position.last_offset, -1);
    wr_progress progress = {.topic = "t"};
    assert_ok(store->ops->progress(store, "p", &progress, 1, NULL));
    assert_int_equal(progress.next_offset, 7);
    assert_int_equal(progress.sequence, 1);
}

static void a_damaged_checkpoint_is_refused(void **) {
    wr_error error;
    map.checkpoints[0].state_size--;
    assert_int_equal(claim(&(wr_checkpoint){0}, &error), WR_FAILED);
    assert_non_null(strstr(error.message, "t[0] is damaged"));
}

static void an_unfit_driver_is_refused(void **) {
    wr_config *config;
    assert_ok(wr_config_create(&config));
    wr_store_driver newer = map.driver, partial = map.driver;
    newer.version++;
    partial.swap = NULL;
    assert_int_equal(wr_config_set_store(config, &newer, NULL), WR_MISUSE);
    assert_int_equal(wr_config_set_store(config, &partial, NULL), WR_MISUSE);
    assert_int_equal(store->ops->prepare(store, config, NULL), WR_MISUSE);
    assert_ok(wr_config_set_store(config, &map.driver, NULL));
    assert_ok(store->ops->prepare(store, config, NULL));
    wr_config_destroy(config);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_and_claim, close_store)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_lost_answer_stores_once),
        CASE(not_now_is_no_outage),
        CASE(a_store_that_lost_its_data_voids_the_claim),
        CASE(a_chosen_start_is_stored_with_no_record_to_verify),
        CASE(a_damaged_checkpoint_is_refused),
        CASE(an_unfit_driver_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
