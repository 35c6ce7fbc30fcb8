#include "postgres/fixture.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <unistd.h>

static void a_silent_first_host_is_passed_over(void **) {
    int silent = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    assert_int_equal(bind(silent, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(silent, 4), 0);
    assert_int_equal(getsockname(silent, (struct sockaddr *)&address, &size), 0);
    PGconn *live = another_connection();
    const char *both = format("%s host=127.0.0.1,%s port=%d,%s", conninfo(), PQhost(live),
                              ntohs(address.sin_port), PQport(live));
    commit_one(writer_for(config_with("postgres", both, "start_timeout", "2s", NULL), 0), NOON,
               counter("c", 1));
    assert_sql("SELECT sum FROM windrow.metrics", "1");
    close(silent);
}

static void a_lost_connection_is_counted_and_made_again(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    assert_sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
               "WHERE datname = current_database() AND application_name ~ '^windrow' ORDER BY backend_start "
               "DESC LIMIT 1",
               "t");
    wr_batch *batch = batch_of_many(to, NOON, 1);
    assert_int_equal(try_commit(to, batch), WR_RETRY);
    assert_int_equal(to->store->connections_lost, 1);
    commit(to, batch);
    assert_contains(logged(), "reconnected");
}

static void await_no_waiters(void) {
    int64_t deadline_ms = wr_steady_ms() + 30 * SECOND;
    while (strcmp(ask("SELECT count(*) FROM pg_stat_activity "
                      "WHERE datname = current_database() AND wait_event_type = 'Lock'"),
                  "0") != 0) {
        assert_true(wr_steady_ms() < deadline_ms);
        usleep(20000);
    }
}

static void a_lock_that_lasts_collects_no_connections(void **) {
    writer *to = writer_for(config_with(NULL), 0);
    to->store = store_on(config_with("store_timeout", "500ms", NULL), -1);
    PGconn *rival = another_connection();
    assert_string_equal(ask_on(rival, "BEGIN; LOCK windrow.series, windrow.checkpoints"), "");
    assert_int_equal(try_commit(to, batch_of_many(to, NOON, 1)), WR_RETRY);
    await_no_waiters();
    assert_int_equal(to->store->ops->progress(to->store, "p", &(wr_progress){.topic = "t"}, 1, &to->error),
                     WR_RETRY);
    await_no_waiters();
    assert_string_equal(ask_on(rival, "ROLLBACK"), "");
}

static void a_cancelled_store_does_not_wait(void **) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[1]);
    wr_config *config = config_with(NULL);
    wr_store *store = store_on(config, ends[0]);
    wr_error error;
    assert_int_equal(store->ops->prepare(store, config, &error), WR_RETRY);
    assert_contains(error.message, "cancelled");
    close(ends[0]);
}

static void a_malformed_string_is_refused_unquoted(void **) {
    const char *strings[] = {"password=a hunter2", "postgresql://u:a@hunter2@h/d",
                             "postgresql://u:hunter2/a@h/d"};
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        wr_store *store;
        wr_error error;
        assert_int_equal(
            wr_postgres_store_create(&store, config_with("postgres", strings[i], NULL), -1, &error),
            WR_MISUSE);
        assert_null(strstr(error.message, "hunter2"));
    }
}

static void *prepare_store(void *argument) {
    writer *by = argument;
    return by->store->ops->prepare(by->store, by->config, &by->error) == WR_OK ? "" : by->error.message;
}

static void processes_may_create_the_schema_at_once(void **) {
    wr_config *config = config_with(NULL);
    writer starters[4];
    pthread_t threads[COUNT_OF(starters)];
    void *failures[COUNT_OF(starters)];
    for (size_t i = 0; i < COUNT_OF(starters); i++) {
        starters[i] = (writer){.config = config, .store = store_on(config, -1)};
        assert_int_equal(pthread_create(&threads[i], NULL, prepare_store, &starters[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(starters); i++) pthread_join(threads[i], &failures[i]);
    for (size_t i = 0; i < COUNT_OF(starters); i++) assert_string_equal(failures[i], "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_silent_first_host_is_passed_over),
        STORE_TEST(a_lost_connection_is_counted_and_made_again),
        STORE_TEST(a_lock_that_lasts_collects_no_connections),
        STORE_TEST(a_cancelled_store_does_not_wait),
        STORE_TEST(a_malformed_string_is_refused_unquoted),
        STORE_TEST(processes_may_create_the_schema_at_once),
    };
    return cmocka_run_group_tests(tests, create_database, drop_database);
}
