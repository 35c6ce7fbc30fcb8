/* Each pipeline has a route, with its own producer, and a route has at most one parcel of messages under
 * way to each topic. The thread never waits for Kafka, so a topic that is missing holds up only itself. */
#include "engine/relay.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "flush/lane.h"
#include "kafka/sender.h"
#include "postgres/outbox.h"
#include "postgres/store.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { PARCEL_MESSAGES = 4096, BUSY_TICK_MS = 2, IDLE_TICK_MS = 100, LOOK_AGAIN_MS = 250, REST_MS = 1000 };
enum { LOG_EVERY_MS = 10000, OVERDUE_MS = 4000 };

typedef struct parcel {
    struct parcel *next;
    struct route *route;
    char topic[256];
    bool is_away;
    int64_t left_ms;
    size_t count, unanswered;
    size_t singles;        /* how many more messages go one by one */
    int64_t rest_until_ms; /* after a failure */
    wr_fate fates[PARCEL_MESSAGES];
} parcel;

typedef struct route {
    struct route *next;
    wr_relay *relay;
    wr_config *config;
    _Atomic bool is_woken, must_drain, is_drained, is_removed;

    /* The thread's. */
    wr_sender *sender; /* NULL until there is a message */
    bool sender_is_suspect;
    parcel *parcels;
    int64_t look_ms, quiet_until_ms;
    wr_backoff store_backoff;
    int64_t drain_through;           /* -1 until known; later messages are other processes' */
    int64_t first_place, last_place; /* at the last look */
} route;

struct wr_relay {
    pthread_t thread;
    wr_store *store;
    int wake_fd, end_fd;
    route *_Atomic added;
    route *routes;
    wr_error error;
};

static void complain(route *of, const char *cause) {
    if (wr_steady_ms() < of->quiet_until_ms) return;
    of->quiet_until_ms = wr_steady_ms() + LOG_EVERY_MS;
    wr_log(&of->config->logger, WR_LOG_WARNING,
           "the pipeline '%s' cannot relay; its messages stay in the outbox, and will be tried again: %s",
           of->config->pipeline, cause);
}

static void look_within(route *of, int64_t ms) {
    if (wr_steady_ms() + ms < of->look_ms) of->look_ms = wr_steady_ms() + ms;
}

static void complain_of(const parcel *sent, const char *cause) {
    wr_error text;
    wr_fail(&text, WR_RETRY, "topic \"%s\": %s", sent->topic, cause);
    complain(sent->route, text.message);
}

static void note_failure(parcel *sent, wr_status status, const char *cause) {
    sent->rest_until_ms = wr_steady_ms() + REST_MS;
    sent->route->sender_is_suspect |= status == WR_FAILED;
    complain_of(sent, cause);
}

static void on_delivery(void *user, wr_status status, const char *cause) {
    wr_fate *fate = user;
    parcel *sent = fate->parcel;
    sent->unanswered--;
    fate->status = status;
    if (status == WR_BAD_RECORD && sent->count > 1) {
        /* A broker refuses a whole batch, so only a message that went alone is known to be too large. */
        fate->status = WR_RETRY;
        sent->singles++;
    } else if (status != WR_OK && status != WR_BAD_RECORD && !sent->route->is_removed) {
        note_failure(sent, status, cause);
    }
}

static bool send_message(void *user, const wr_message *message) {
    enum { LARGE_BYTES = 64 * 1024 };
    parcel *sent = user;
    /* One that may be refused goes alone, or those behind it would overtake those batched with it. */
    bool is_large = message->key.size + message->value.size > LARGE_BYTES;
    if (is_large && sent->count > 0) return false;
    wr_fate *fate = &sent->fates[sent->count++];
    wr_tag id = {wr_str(WR_ID_HEADER), message->id};
    wr_envelope envelope = {sent->topic, &id, 1, on_delivery, fate};
    wr_record record = {.key = message->key, .value = message->value, .timestamp_ms = -1};
    wr_error cause = {"the producer's queue is full"};
    *fate = (wr_fate){message->offset, wr_sender_send(sent->route->sender, &record, &envelope, &cause), sent};
    sent->unanswered += fate->status == WR_OK;
    if (fate->status == WR_OK || fate->status == WR_BAD_RECORD) return !is_large;
    note_failure(sent, fate->status, cause.message);
    return false;
}

static parcel *parcel_for(route *of, const char *topic) {
    parcel *found = of->parcels;
    while (found && strcmp(found->topic, topic) != 0) found = found->next;
    if (found || !(found = calloc(1, sizeof *found))) return found;
    snprintf(found->topic, sizeof found->topic, "%s", topic);
    found->route = of;
    found->next = of->parcels;
    return of->parcels = found;
}

static wr_status send_backlog(void *user, const wr_backlog *backlog) {
    route *of = user;
    wr_relay *relay = of->relay;
    if (backlog->first_place < of->first_place) of->first_place = backlog->first_place;
    if (backlog->last_place > of->last_place) of->last_place = backlog->last_place;
    if (!backlog->is_leased) {
        look_within(of, LOOK_AGAIN_MS);
        return WR_OK;
    }
    if (!of->sender) WR_TRY(wr_sender_create(&of->sender, of->config, false, &relay->error));
    parcel *next = parcel_for(of, backlog->topic);
    if (!next) return wr_fail_no_memory(&relay->error);
    size_t most = next->singles ? 1 : PARCEL_MESSAGES;
    next->singles -= next->singles > 0;
    next->is_away = true;
    next->left_ms = wr_steady_ms();
    next->count = 0;
    return wr_outbox_read(relay->store, of->config->pipeline, next->topic, most, send_message, next,
                          &relay->error);
}

static wr_status look(route *of) {
    wr_buffer busy = {0};
    for (const parcel *each = of->parcels; each; each = each->next) {
        if (!each->is_away && wr_steady_ms() >= each->rest_until_ms) continue;
        wr_buffer_append(&busy, each->topic, strlen(each->topic));
        wr_buffer_append(&busy, " ", 1);
    }
    bool must_drain = of->must_drain;
    of->first_place = INT64_MAX;
    of->last_place = 0;
    of->look_ms = wr_steady_ms() + of->config->maintenance_interval_ms;
    wr_status status = busy.failed
                           ? wr_fail_no_memory(&of->relay->error)
                           : wr_outbox_lease(of->relay->store, of->config->pipeline, wr_buffer_text(&busy),
                                             send_backlog, of, &of->relay->error);
    wr_buffer_free(&busy);
    if (status != WR_OK || !must_drain) return status;
    if (of->drain_through < 0) of->drain_through = of->last_place;
    if (of->first_place > of->drain_through) of->is_drained = true;
    return WR_OK;
}

static wr_status settle(route *of) {
    for (parcel **link = &of->parcels, *each; (each = *link);) {
        if (each->is_away && each->unanswered == 0) {
            WR_TRY(wr_outbox_settle(of->relay->store, of->config->pipeline, each->topic, each->fates,
                                    each->count, &of->relay->error));
            each->is_away = false;
            look_within(of, 0);
        }
        if (each->is_away || each->singles || wr_steady_ms() < each->rest_until_ms) {
            link = &each->next;
        } else {
            *link = each->next;
            free(each);
        }
    }
    return WR_OK;
}

static void tend(route *of) {
    if (of->sender) wr_sender_poll(of->sender, 0);
    for (const parcel *each = of->parcels; each; each = each->next)
        if (each->unanswered > 0 && wr_steady_ms() - each->left_ms > OVERDUE_MS)
            complain_of(each, "Kafka has not taken them yet; does the topic exist?");
    /* A producer may be dead for good, and remembers for minutes that a topic was missing. */
    if (of->sender_is_suspect && wr_sender_pending(of->sender) == 0) {
        wr_sender_destroy(of->sender);
        of->sender = NULL;
        of->sender_is_suspect = false;
    }
    if (wr_steady_ms() < of->store_backoff.until_ms) return;
    wr_status status = settle(of);
    if (status == WR_OK && (atomic_exchange(&of->is_woken, false) || wr_steady_ms() >= of->look_ms))
        status = look(of);
    if (status == WR_OK) of->store_backoff.failures = 0;
    if (status == WR_OK || of->is_removed) return;
    complain(of, of->relay->error.message);
    wr_backoff_fail(&of->store_backoff, wr_steady_ms());
    of->look_ms = of->store_backoff.until_ms;
}

static void destroy_route(route *of) {
    wr_sender_destroy(of->sender);
    for (parcel *each; (each = of->parcels); free(each)) of->parcels = each->next;
    wr_config_destroy(of->config);
    free(of);
}

static bool has_answered_parcel(const route *of) {
    for (const parcel *each = of->parcels; each; each = each->next)
        if (each->is_away && each->unanswered == 0) return true;
    return false;
}

/* Returns how long the thread may sleep. */
static int tend_routes(wr_relay *relay) {
    for (route *added = atomic_exchange(&relay->added, NULL), *next; added; added = next) {
        next = added->next;
        added->next = relay->routes;
        relay->routes = added;
    }
    int tick_ms = IDLE_TICK_MS;
    for (route **link = &relay->routes, *each; (each = *link);) {
        if (each->is_removed) {
            *link = each->next;
            destroy_route(each);
            continue;
        }
        tend(each);
        if (each->sender && wr_sender_pending(each->sender) > 0) tick_ms = BUSY_TICK_MS;
        if (wr_steady_ms() >= each->store_backoff.until_ms && has_answered_parcel(each)) tick_ms = 0;
        link = &each->next;
    }
    return tick_ms;
}

static void *run(void *argument) {
    wr_relay *relay = argument;
    pthread_setname_np(pthread_self(), "wr-relay");
    struct pollfd events[] = {{.fd = relay->end_fd, .events = POLLIN},
                              {.fd = relay->wake_fd, .events = POLLIN}};
    while (!events[0].revents) {
        poll(events, 2, tend_routes(relay));
        eventfd_read(relay->wake_fd, &(eventfd_t){0});
    }
    tend_routes(relay); /* all are removed */
    return NULL;
}

static void free_relay(wr_relay *relay) {
    if (relay->store) relay->store->ops->destroy(relay->store);
    if (relay->wake_fd >= 0) close(relay->wake_fd);
    if (relay->end_fd >= 0) close(relay->end_fd);
    free(relay);
}

static wr_status create_relay(wr_relay **out, const wr_config *engine, wr_error *error) {
    wr_relay *relay = calloc(1, sizeof *relay);
    if (!relay) return wr_fail_no_memory(error);
    relay->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    relay->end_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    wr_status status = relay->wake_fd < 0 || relay->end_fd < 0
                           ? wr_fail(error, WR_FAILED, "cannot open an eventfd: %m")
                           : wr_postgres_store_create(&relay->store, engine, relay->end_fd, error);
    if (status == WR_OK && !wr_thread_start(&relay->thread, run, relay))
        status = wr_fail(error, WR_FAILED, "cannot start the relay's thread");
    if (status == WR_OK)
        *out = relay;
    else
        free_relay(relay);
    return status;
}

static void wake(void *user) {
    route *of = user;
    of->is_woken = true;
    eventfd_write(of->relay->wake_fd, 1);
}

wr_status wr_relay_add(wr_relay **relay, const wr_config *engine, const wr_config *pipeline,
                       wr_outputs *outputs, wr_error *error) {
    if (!outputs->emits || outputs->route || engine->store_driver) return WR_OK;
    wr_status status = *relay ? WR_OK : create_relay(relay, engine, error);
    if (!*relay) return status;
    route *added = calloc(1, sizeof *added);
    if (!added || wr_config_copy(&added->config, pipeline) != WR_OK) {
        free(added);
        return wr_fail_no_memory(error);
    }
    added->config->topics.count = 0; /* so that its producer waits for none, and for no broker */
    added->config->start_timeout_ms = 0;
    added->config->logger = pipeline->logger;
    added->relay = *relay;
    added->drain_through = -1;
    outputs->wake_relay = wake;
    outputs->route = added;
    added->next = (*relay)->added;
    while (!atomic_compare_exchange_weak(&(*relay)->added, &added->next, added)) continue;
    wake(added);
    return WR_OK;
}

bool wr_relay_is_drained(const wr_outputs *outputs) {
    route *of = outputs->route;
    if (of && !atomic_exchange(&of->must_drain, true)) wake(of);
    return !of || of->is_drained;
}

void wr_relay_remove(wr_outputs *outputs) {
    route *of = outputs->route;
    outputs->wake_relay = NULL;
    outputs->route = NULL;
    if (of) of->is_removed = true;
}

void wr_relay_destroy(wr_relay *relay) {
    if (!relay) return;
    eventfd_write(relay->end_fd, 1);
    pthread_join(relay->thread, NULL);
    free_relay(relay);
}
