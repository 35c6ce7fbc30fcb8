/* The relay, while emitting pipelines come and go. */
#include "engine/servers.h"

#include <stdio.h>

enum { RECORDS = 200 };

#define QUICK "checkpoint_interval=10ms\nkafka.fetch.wait.max.ms=10\n"
#define WAITING "SELECT count(*) FROM windrow.outbox WHERE pipeline = $1"

/* Sends each "ping" on as a "pong", which it counts. Its state is the topic. */
static wr_status answer(wr_partition *out, const wr_record *record, void *topic) {
    if (memcmp(record->value.data, "ping", 4) == 0)
        return wr_emit(out, &(wr_message){.topic = topic, .key = record->key, .value = wr_str("pong")});
    return wr_count(out, wr_str("pongs"), NULL, 0, 1);
}

static wr_processor sender_to(const char *topic) {
    return (wr_processor){
        .version = WR_PROCESSOR_VERSION, .user = (void *)topic, .record = answer, .emits = true};
}

static void a_pipeline_leaves_with_messages_under_way_and_another_goes_on(void **) {
    make_topic();
    wr_config *config = server_config("", "");
    char own[128];
    snprintf(own, sizeof own, "%s", wr_config_get(config, "topic", 0));
    wr_config_destroy(config);
    wr_pipeline *sound;
    wr_engine *engine = start_engine(&sound, "sound", sender_to(own), QUICK "stop_timeout=1s");
    wr_pipeline *stuck = add_pipeline(engine, "stuck", sender_to("never_made"), QUICK);
    produce(RECORDS, PARTITIONS, 0, "ping");
    AWAIT(was_logged("topic \"never_made\"") && query_number(WAITING, "stuck") == RECORDS);
    wr_pipeline_destroy(stuck);

    produce(RECORDS, PARTITIONS, 0, "ping");
    AWAIT(stats_of(sound).records >= UINT64_C(4) * RECORDS && query_number(WAITING, "sound") == 0);
    wr_engine_stop(engine, PATIENCE_MS);
    finish(engine);
    assert_int_equal(query_number(WAITING, "stuck"), RECORDS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pipeline_leaves_with_messages_under_way_and_another_goes_on),
    };
    return run_on_servers(tests, COUNT_OF(tests));
}
