/* The memory for bodies, and each client's share of it. */
#include "common/http_internal.h"

#include <stdlib.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

void http_set_client(http_request *request, const char *name) {
    http_connection *connection = request->connection;
    size_t size = strnlen(name, HTTP_CLIENT_BYTES - 1);
    *(char *)mempcpy(connection->client, name, size) = '\0';
    request->account = &connection->server->accounts[XXH3_64bits(name, size) % HTTP_ACCOUNTS];
}

const char *http_client(const http_request *request) {
    return request->account ? request->connection->client : "";
}

wr_text http_body(const http_request *request) {
    return wr_span(request->body ? request->body : "", request->body_size);
}

static void unreserve(http_request *request) {
    if (request->reserved == 0) return;
    request->connection->server->reserved -= request->reserved;
    if (request->account) *request->account -= request->reserved;
    request->reserved = 0;
}

/* A client alone gets half, each of two a third, and so on. Its only request may take whatever is free. */
bool http_reserve(http_request *request, size_t size) {
    if (size <= request->reserved) return true;
    http_server *server = request->connection->server;
    size_t more = size - request->reserved;
    request->reserved = size;
    size_t all = atomic_fetch_add(&server->reserved, more) + more;
    size_t own = request->account ? atomic_fetch_add(request->account, more) + more : size;
    if (all <= server->body_memory && (own == size || own <= server->body_memory - all)) return true;
    unreserve(request);
    http_respond_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, "too many bodies are under way at once");
    return false;
}

/* Memory follows the bytes that came, not those announced, which cost a client nothing. */
void http_append_body(http_request *request, const char *data, size_t size) {
    size_t needed = request->body_size + size;
    if (needed > request->body_capacity) {
        size_t capacity = MIN(MAX(needed, 2 * request->body_capacity), request->route->max_body_bytes);
        if (!http_reserve(request, capacity)) return;
        char *body = realloc(request->body, capacity);
        if (!body) {
            http_respond_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
            return;
        }
        request->body = body;
        request->body_capacity = capacity;
    }
    memcpy(request->body + request->body_size, data, size);
    request->body_size = needed;
}

void http_drop_body(http_request *request) {
    free(request->body);
    request->body = NULL;
    request->body_size = request->body_capacity = 0;
}

void http_release(http_request *request) {
    http_drop_body(request);
    unreserve(request);
}
