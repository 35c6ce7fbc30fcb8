/* One request: its route and its response. */
#include "common/http_internal.h"
#include "common/program.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_DISCARDED_BYTES = 64 * 1024 * 1024 };

const char *http_path(const http_request *request) {
    return request->path;
}

const char *http_header(const http_request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection->handle, MHD_HEADER_KIND, name);
}

wr_text http_query(const http_request *request, const char *name) {
    wr_text value = {0};
    MHD_lookup_connection_value_n(request->connection->handle, MHD_GET_ARGUMENT_KIND, name, strlen(name),
                                  &value.data, &value.size);
    return value;
}

bool http_is_head(const http_request *request) {
    return request->is_head;
}

int http_thread(const http_request *request) {
    return request->connection->thread;
}

void http_defer(http_request *request) {
    request->is_deferred = true;
    request->connection->deadline_ms = HTTP_NO_DEADLINE;
    MHD_suspend_connection(request->connection->handle);
}

void http_add_header(http_request *request, const char *name, const char *value) {
    if (request->header_count == HTTP_MAX_HEADERS) abort();
    request->headers[request->header_count].name = name;
    request->headers[request->header_count++].value = value;
}

void http_respond(http_request *request, unsigned status, const char *content_type, wr_text body) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    if (response) {
        if (content_type) MHD_add_response_header(response, "Content-Type", content_type);
        for (int i = 0; i < request->header_count; i++)
            MHD_add_response_header(response, request->headers[i].name, request->headers[i].value);
        if (request->connection->server->is_stopping)
            MHD_add_response_header(response, "Connection", "close");
    }
    request->response = response;
    request->status = status;
    if (!request->is_deferred) return;
    http_server *server = request->connection->server;
    server->resuming++;
    MHD_resume_connection(request->connection->handle);
    server->resuming--;
}

void http_respond_line(http_request *request, unsigned status, const char *format, ...) {
    char line[1024];
    FORMAT_ARGUMENTS(line, format);
    size_t size = strlen(line);
    line[size++] = '\n';
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE) http_add_header(request, "Retry-After", "1");
    http_respond(request, status, "text/plain; charset=utf-8", wr_span(line, size));
}

static bool path_matches(const char *pattern, const char *path) {
    size_t last = strlen(pattern) - 1;
    return (pattern[last] == '*' ? strncmp(pattern, path, last) : strcmp(pattern, path)) == 0;
}

static void find_route(http_request *request, const char *method) {
    request->is_head = strcmp(method, "HEAD") == 0;
    if (request->is_head) method = "GET";
    const char *allowed = NULL;
    for (const http_route *route = request->connection->server->routes; route->method; route++) {
        if (!path_matches(route->path, request->path)) continue;
        allowed = route->method;
        if (strcmp(allowed, method) != 0) continue;
        request->route = route;
        return;
    }
    if (allowed) {
        http_add_header(request, "Allow", allowed);
        http_respond_line(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this path takes %s", allowed);
    } else {
        http_respond_line(request, MHD_HTTP_NOT_FOUND, "no such path");
    }
}

static void refuse_size(http_request *request) {
    http_respond_line(request, MHD_HTTP_CONTENT_TOO_LARGE, "the body is larger than the limit of %zu bytes",
                      request->route->max_body_bytes);
}

static void take_data(http_request *request, const char *data, size_t size) {
    if (request->body_size + size > request->route->max_body_bytes)
        refuse_size(request);
    else
        http_append_body(request, data, size);
    if (request->status) http_release(request);
}

static enum MHD_Result send_response(http_request *request) {
    http_connection *connection = request->connection;
    http_allow_ms(connection, connection->server->request_timeout_ms);
    if (!request->response) return MHD_NO;
    return MHD_queue_response(connection->handle, request->status, request->response);
}

static enum MHD_Result take_head(http_request *request, const char *method) {
    http_server *server = request->connection->server;
    /* In this order, a stop either sees the request or is seen by it. */
    request->connection->is_busy = true;
    if (server->is_stopping) {
        http_respond_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping");
    } else {
        find_route(request, method);
        if (request->route && request->route->admit) request->route->admit(request, server->user);
    }
    const char *length = http_header(request, "Content-Length");
    unsigned long long announced = length ? strtoull(length, NULL, 10) : 0;
    if (!request->status && request->route && announced > request->route->max_body_bytes)
        refuse_size(request);
    /* To answer now closes the connection, and a client that is still sending would see only a reset. */
    bool answers_now =
        request->status && (announced > MOST_DISCARDED_BYTES || http_header(request, "Expect"));
    return answers_now ? send_response(request) : MHD_YES;
}

void *http_on_request_line(void *, const char *uri, struct MHD_Connection *handle) {
    (void)uri;
    http_connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!connection) return NULL;
    http_allow_ms(connection, connection->server->request_timeout_ms);
    connection->request = (http_request){.connection = connection};
    return &connection->request;
}

enum MHD_Result http_on_progress(void *, struct MHD_Connection *handle, const char *path, const char *method,
                                 const char *version, const char *data, size_t *size, void **context) {
    (void)handle;
    (void)version;
    http_request *request = *context;
    if (!request) return MHD_NO;
    if (!request->path) {
        request->path = path;
        return take_head(request, method);
    }
    if (*size) {
        if (!request->status) take_data(request, data, *size);
        *size = 0;
        return MHD_YES;
    }
    if (!request->status) {
        request->route->handle(request, request->connection->server->user);
        http_drop_body(request);
        if (request->is_deferred) return MHD_YES;
    }
    return send_response(request);
}

void http_on_request_end(void *, struct MHD_Connection *, void **context,
                         enum MHD_RequestTerminationCode code) {
    (void)code;
    http_request *request = *context;
    if (!request) return;
    http_release(request);
    if (request->response) MHD_destroy_response(request->response);
    http_allow_ms(request->connection, request->connection->server->idle_timeout_ms);
    request->connection->is_busy = false;
    *context = NULL;
}
