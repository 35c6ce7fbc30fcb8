#include "targeting/waiting_room.h"

#include "common/program.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DEADLINE_CHECK_MS = 10 };

typedef struct waiter {
    struct waiter *next;
    question asked;
    double deadline;
    char texts[];
} waiter;

struct waiting_room {
    catalog_reader reader;
    double max_wait_seconds;
    int bell;
    pthread_t thread;
    _Atomic(waiter *) arrivals;
    atomic_bool is_closing;
};

static void ring(void *room) {
    eventfd_write(((waiting_room *)room)->bell, 1);
}

/* Returns `staying` with those of `list` that have to wait on. */
static waiter *try_each(waiting_room *room, waiter *list, waiter *staying) {
    double now = steady_seconds();
    for (waiter *next; list; list = next) {
        next = list->next;
        if (list->asked.answer(&list->asked, &room->reader, now >= list->deadline)) {
            free(list);
        } else {
            list->next = staying;
            staying = list;
        }
        catalog_release(&room->reader);
    }
    return staying;
}

static void *attend(void *argument) {
    waiting_room *room = argument;
    for (waiter *waiting = NULL; waiting || !room->is_closing;) {
        poll(&(struct pollfd){.fd = room->bell, .events = POLLIN}, 1, waiting ? DEADLINE_CHECK_MS : -1);
        eventfd_read(room->bell, &(eventfd_t){0});
        waiting = try_each(room, waiting, NULL);
        waiting = try_each(room, atomic_exchange(&room->arrivals, NULL), waiting);
    }
    return NULL;
}

waiting_room *waiting_room_open(catalog *all, int max_wait_ms) {
    waiting_room *room = need_memory(calloc(1, sizeof *room));
    room->max_wait_seconds = max_wait_ms / 1000.0;
    room->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    room->reader = catalog_reader_open(all, ring, room);
    if (room->bell < 0 || pthread_create(&room->thread, NULL, attend, room) != 0)
        die(EXIT_FAILURE, "cannot start a thread");
    return room;
}

void waiting_room_close(waiting_room *room) {
    room->is_closing = true;
    ring(room);
    pthread_join(room->thread, NULL);
    catalog_reader_close(&room->reader);
    close(room->bell);
    free(room);
}

static wr_text copy_text(char *to, wr_text text) {
    return wr_span(text.size ? memcpy(to, text.data, text.size) : to, text.size);
}

void waiting_room_enter(waiting_room *room, const question *asked) {
    waiter *arrival = malloc(sizeof *arrival + asked->page.size + asked->subject.size);
    if (!arrival) {
        http_respond_line(asked->request, 503, "%s", wr_status_text(WR_NO_MEMORY));
        return;
    }
    *arrival = (waiter){room->arrivals, *asked, steady_seconds() + room->max_wait_seconds};
    arrival->asked.page = copy_text(arrival->texts, asked->page);
    arrival->asked.subject = copy_text(arrival->texts + asked->page.size, asked->subject);
    http_defer(asked->request);
    while (!atomic_compare_exchange_weak(&room->arrivals, &arrival->next, arrival)) continue;
    ring(room);
}
