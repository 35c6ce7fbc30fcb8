/* Fails each allocation of a relay's life. */
#include "engine/relay.h"
#include "engine/servers.h"
#include "support/allocations.h"

/* A failure may leave a lease behind, which would take seconds to expire. */
static bool is_drained(const wr_outputs *outputs) {
    run_sql("DELETE FROM windrow.outbox_leases");
    return wr_relay_is_drained(outputs);
}

/* False if the relay did not start. */
static bool relay_all(const wr_config *config) {
    wr_outputs outputs = {.emits = true};
    wr_relay *relay = NULL;
    wr_status status = wr_relay_add(&relay, config, config, &outputs, NULL);
    assert_true(status == WR_OK || status == WR_NO_MEMORY);
    if (status == WR_OK) AWAIT(is_drained(&outputs));
    wr_relay_remove(&outputs);
    wr_relay_destroy(relay);
    return status == WR_OK;
}

static void a_failed_allocation_loses_no_message(void **) {
    make_topic();
    finish(start_engine(NULL, "schema", wr_statsd_processor(), "until_end=true"));
    wr_config *config = server_config("p", "");
    uint64_t nth = 0;
    int64_t messages = 0;
    bool is_sent = true;
    do {
        if (is_sent)
            messages += query_number(
                "INSERT INTO windrow.outbox (pipeline, destination, id, value, topic, partition, \"offset\") "
                "SELECT $1, left($1, -2), 'id', 'm:1|c', '', 0, 0 RETURNING 1",
                "p");
        fail_allocation_once(++nth);
        is_sent = relay_all(config);
    } while (stop_failing_allocations());
    wr_config_destroy(config);
    finish(start_engine(NULL, "reader", wr_statsd_processor(), "until_end=true"));
    assert_true(messages > 5 && stored_sum("reader") >= messages);
    assert_int_equal(query_number("SELECT count(*) FROM windrow.dead_letters WHERE pipeline = $1", "p"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failed_allocation_loses_no_message)};
    return run_on_servers(tests, COUNT_OF(tests));
}
