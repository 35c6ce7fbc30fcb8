/* An HTTP/1.1 server for the programs. It reads the settings `listen` and `http.*`. */
#ifndef EXAMPLES_COMMON_HTTP_H
#define EXAMPLES_COMMON_HTTP_H

#include <windrow/windrow.h>

/* clang-format off */
#define HTTP_OPTIONS(default_address) \
    {"listen", "[HOST:]PORT", "where to serve (default " default_address "); port 0 takes a free one", \
     .setting = "listen"}, \
    {"http-threads", "N", "threads that serve (default 1)", .setting = "http.threads"}
/* clang-format on */

typedef struct http_server http_server;
typedef struct http_request http_request;

/* Runs on one of the server's threads and holds up its other connections, so it must not wait. */
typedef void (*http_handler)(http_request *request, void *user);

typedef struct http_route {
    const char *method;    /* GET also serves HEAD */
    const char *path;      /* a last character '*' stands for any rest */
    http_handler handle;   /* once the body is whole; it responds or defers */
    http_handler admit;    /* optional, before the body is read; if it responds, the body is discarded */
    size_t max_body_bytes; /* more is answered with 413 */
} http_route;

/* Listens at `listen`, or else at `default_address`, says "listening on http://HOST:PORT", and serves on
 * threads that block all signals. Without a host it is 127.0.0.1. `routes` ends with a NULL method, and
 * must outlive the server. Exits if it cannot listen. */
http_server *http_start(const wr_config *config, const char *default_address, const http_route *routes,
                        void *user);

/* The same on a socket from listen_at, which it takes over. */
http_server *http_serve(int listener, const wr_config *config, const http_route *routes, void *user);

/* Takes no more requests, lets those that have begun finish, and frees the server. Other threads must
 * go on answering what was deferred. */
void http_stop(http_server *server);

/* These lend until the handler returns. What is absent is NULL, or has `data == NULL`. */
const char *http_path(const http_request *request);
const char *http_header(const http_request *request, const char *name);
wr_text http_query(const http_request *request, const char *name); /* decoded; it may hold NUL */
wr_text http_body(const http_request *request);

bool http_is_head(const http_request *request); /* nobody will see the response's body */

/* From `admit`: says whose request this is. One client may hold no more of `http.body_memory` than is left
 * for the others. The first copies up to 127 bytes, and the second lends them; without a name it gives "". */
void http_set_client(http_request *request, const char *name);
const char *http_client(const http_request *request);

/* From `handle`: counts the request as that large until it is answered, if its body was smaller. Without room
 * it responds with 503, and returns false. */
bool http_reserve(http_request *request, size_t size);

/* Which of the `http.threads` runs this handler, from 0: an index for state that needs no lock. */
int http_thread(const http_request *request);

/* From `handle`: the response will come later, from any thread, and it must come. Call this before
 * the other thread learns of the request. */
void http_defer(http_request *request);

/* Adds one of up to 4 headers to the coming response. The strings must last until then. */
void http_add_header(http_request *request, const char *name, const char *value);

/* Once for each request, which is not to be used afterwards. Copies the body. `content_type` may be NULL. */
void http_respond(http_request *request, unsigned status, const char *content_type, wr_text body);

/* The same with one line of plain text. A 503 gets a Retry-After. */
void http_respond_line(http_request *request, unsigned status, const char *format, ...) WR_PRINTF(3, 4);

#endif
