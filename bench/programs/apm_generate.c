/* Sends APM payloads, and prints what must come of them: a line for each window, app and action.
 * Usage: bench-apm-generate APPS PAYLOADS PAYLOADS_A_MINUTE SETTING=VALUE... */
#include "apm.pb-c.h"
#include "support.h"

#include <inttypes.h>

enum { TRANSACTIONS = 5, ACTIONS = 10, USERS = 512, LONGEST_MS = 1024, HOUR_MS = 3600000 };
/* The harness stores the same in apm.settings, for every other app. */
enum { IGNORED_ACTION = 0, SET_SLOW_MS = 200, DEFAULT_SLOW_MS = 500 };
enum { FAILING_APP_EVERY = 50, FLUSH_MS = 120000 };

typedef struct tally {
    int64_t transactions, errors, slow, total_ms, first_error_ms, last_error_ms;
    uint32_t by_duration[LONGEST_MS];
    bool saw_user[USERS];
} tally;

typedef struct generator {
    uint64_t random;
    uint32_t apps;
    tally *minute, *hour; /* by app, then action */
    wr_text actions[ACTIONS], users[USERS];
} generator;

static ProtobufCBinaryData binary(wr_text text) {
    return (ProtobufCBinaryData){text.size, (uint8_t *)text.data};
}

static void count(tally *into, const Windrow__Apm__Transaction *it, uint32_t user, int slow_ms) {
    into->transactions++;
    into->slow += it->duration_ms > slow_ms;
    into->total_ms += (int64_t)it->duration_ms;
    into->by_duration[(int)it->duration_ms]++;
    into->saw_user[user] = true;
    if (it->error_class.len == 0) return;
    if (into->errors++ == 0) into->first_error_ms = it->time_ms;
    into->last_error_ms = it->time_ms;
}

static void invent(generator *self, Windrow__Apm__Transaction *it, uint32_t app, int64_t time_ms) {
    uint32_t action = random_below(&self->random, ACTIONS), user = random_below(&self->random, USERS);
    windrow__apm__transaction__init(it);
    it->action = binary(self->actions[action]);
    it->user = binary(self->users[user]);
    it->time_ms = time_ms;
    it->duration_ms = 1 + random_below(&self->random, 1 + random_below(&self->random, LONGEST_MS - 1));
    if (random_below(&self->random, 100) < (app % FAILING_APP_EVERY == 0 ? 50 : 1)) {
        it->error_class = binary(wr_str("Net::ReadTimeout"));
        it->error_message = binary(wr_str("execution expired"));
    }
    bool has_settings = app % 2 == 0;
    if (has_settings && action == IGNORED_ACTION) return;
    int slow_ms = has_settings ? SET_SLOW_MS : DEFAULT_SLOW_MS;
    count(&self->minute[app * ACTIONS + action], it, user, slow_ms);
    count(&self->hour[app * ACTIONS + action], it, user, slow_ms);
}

static void end_window(const generator *self, tally *tallies, int64_t start_ms, int size_ms) {
    for (uint32_t i = 0; i < self->apps * ACTIONS; i++) {
        const tally *it = &tallies[i];
        if (it->transactions == 0) continue;
        int users = 0, p95_ms = 0;
        for (int user = 0; user < USERS; user++) users += it->saw_user[user];
        for (int64_t seen = 0; seen * 100 < it->transactions * 95;) seen += it->by_duration[++p95_ms];
        printf("%" PRId64 ",%d,app-%u,%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%d,%d,%" PRId64
               ",%" PRId64 "\n",
               start_ms, size_ms, i / ACTIONS, self->actions[i % ACTIONS].data, it->transactions, it->errors,
               it->slow, it->total_ms, users, p95_ms, it->first_error_ms, it->last_error_ms);
        tallies[i] = (tally){0};
    }
}

static void send_payload(generator *self, wr_producer *producer, uint32_t app, int64_t time_ms) {
    Windrow__Apm__Transaction transactions[TRANSACTIONS], *list[TRANSACTIONS];
    for (int i = 0; i < TRANSACTIONS; i++) invent(self, list[i] = &transactions[i], app, time_ms);
    Windrow__Apm__Payload payload = WINDROW__APM__PAYLOAD__INIT;
    payload.transactions = list;
    payload.n_transactions = TRANSACTIONS;
    uint8_t bytes[TRANSACTIONS * 128];
    char key[32];
    snprintf(key, sizeof key, "app-%u", app);
    wr_record record = {.key = wr_str(key),
                        .value = wr_span(bytes, windrow__apm__payload__pack(&payload, bytes)),
                        .timestamp_ms = time_ms};
    must(wr_producer_send(producer, &record, &failure));
}

int main(int argc, char **argv) {
    if (argc < 4) errx(2, "needs APPS PAYLOADS PAYLOADS_A_MINUTE SETTING=VALUE...");
    static generator self = {.random = 1};
    self.apps = (uint32_t)whole_number(argv[1]);
    int64_t payloads = whole_number(argv[2]), a_minute = whole_number(argv[3]);
    if (self.apps == 0 || a_minute == 0 || payloads > 60 * a_minute)
        errx(2, "the payloads must fit one hour");
    self.minute = allocate((size_t)self.apps * ACTIONS, sizeof(tally));
    self.hour = allocate((size_t)self.apps * ACTIONS, sizeof(tally));
    for (int i = 0; i < ACTIONS; i++) self.actions[i] = format_text("Controller%d#show", i);
    for (int i = 0; i < USERS; i++) self.users[i] = format_text("user-%d", i);
    wr_producer *producer;
    must(wr_producer_create(&producer, config_from(argc - 4, argv + 4), &failure));

    int64_t start_ms = FIRST_WINDOW_MS;
    for (int64_t left = payloads; left > 0; left -= a_minute, start_ms += WINDOW_MS) {
        for (int64_t i = 0; i < left && i < a_minute; i++)
            send_payload(&self, producer, random_below(&self.random, self.apps),
                         start_ms + i * WINDOW_MS / a_minute);
        end_window(&self, self.minute, start_ms, WINDOW_MS);
    }
    end_window(&self, self.hour, FIRST_WINDOW_MS, HOUR_MS);
    must(wr_producer_flush(producer, FLUSH_MS, &failure));
    wr_producer_destroy(producer);
    return fflush(stdout) != 0;
}
