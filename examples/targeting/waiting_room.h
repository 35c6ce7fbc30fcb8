/* Requests that missed a cache wait here, on one thread, so that the server's threads go on. */
#ifndef EXAMPLES_TARGETING_WAITING_ROOM_H
#define EXAMPLES_TARGETING_WAITING_ROOM_H

#include "common/http.h"
#include "targeting/catalog.h"

typedef struct question question;

/* Responds and returns true, or returns false to be asked again, which it may not at the last chance. */
typedef bool (*answer_fn)(const question *asked, catalog_reader *reader, bool is_last_chance);

struct question {
    answer_fn answer;
    void *service;
    http_request *request;
    wr_text page, subject; /* the subject is a user or a content */
};

typedef struct waiting_room waiting_room;

waiting_room *waiting_room_open(catalog *all, int max_wait_ms);

/* Once nobody waits. */
void waiting_room_close(waiting_room *room);

/* Defers the request and copies the question. From a handler. */
void waiting_room_enter(waiting_room *room, const question *asked);

#endif
