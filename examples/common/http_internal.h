/* What the server's files share. */
#ifndef EXAMPLES_COMMON_HTTP_INTERNAL_H
#define EXAMPLES_COMMON_HTTP_INTERNAL_H

#include "common/http.h"

#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum { HTTP_MAX_HEADERS = 4, HTTP_CLIENT_BYTES = 128, HTTP_ACCOUNTS = 16384 };
#define HTTP_NO_DEADLINE (INT64_MAX / 2)

typedef struct http_connection http_connection;

struct http_request {
    http_connection *connection;
    const http_route *route;
    const char *path;
    char *body;
    size_t body_size, body_capacity;
    size_t reserved;        /* of the body memory */
    atomic_size_t *account; /* NULL without a client */
    struct {
        const char *name, *value;
    } headers[HTTP_MAX_HEADERS];
    int header_count;
    bool is_head, is_deferred;
    unsigned status;               /* 0 until it is answered */
    struct MHD_Response *response; /* NULL without memory, which closes the connection */
};

struct http_connection {
    LIST_ENTRY(http_connection) link;
    http_server *server;
    struct MHD_Connection *handle;
    int socket, thread;
    _Atomic int64_t deadline_ms;
    atomic_bool is_busy; /* from a request's head to the end of its response */
    http_request request;
    char client[HTTP_CLIENT_BYTES];
};

struct http_server {
    const http_route *routes;
    void *user;
    int64_t request_timeout_ms, idle_timeout_ms;
    size_t body_memory;
    struct MHD_Daemon *daemon;
    int listener;
    pthread_t doorkeeper;
    _Atomic int64_t now_ms; /* steady, and as coarse as the doorkeeper's rounds */
    atomic_bool is_stopping;
    atomic_size_t reserved, accounts[HTTP_ACCOUNTS]; /* clients whose names hash alike share one */
    atomic_int threads_seen;
    atomic_int resuming; /* calls that still use the daemon, although their request may have ended */

    pthread_mutex_t lock; /* guards the list, and keeps its sockets open */
    LIST_HEAD(, http_connection) connections;
};

static inline void http_allow_ms(http_connection *connection, int64_t ms) {
    atomic_store_explicit(&connection->deadline_ms, connection->server->now_ms + ms, memory_order_relaxed);
}

/* Frees the body and what was reserved for the request. */
void http_release(http_request *request);

/* Frees only the body. */
void http_drop_body(http_request *request);

/* Without room it responds with 503. */
void http_append_body(http_request *request, const char *data, size_t size);

/* libmicrohttpd's callbacks, in the order of a request's life. */
void *http_on_request_line(void *unused, const char *uri, struct MHD_Connection *handle);
enum MHD_Result http_on_progress(void *unused, struct MHD_Connection *handle, const char *path,
                                 const char *method, const char *version, const char *data, size_t *size,
                                 void **context);
void http_on_request_end(void *unused, struct MHD_Connection *handle, void **context,
                         enum MHD_RequestTerminationCode code);

#endif
