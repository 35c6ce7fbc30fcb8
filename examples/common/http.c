/* Connections. libmicrohttpd serves them, but a doorkeeper thread accepts them, since its own threads
 * share them unevenly, and ends those that are overdue, since its own timeout restarts with each byte. */
#include "common/http_internal.h"
#include "common/listen.h"
#include "common/program.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ROUND_MS = 100,
    STOP_CHECK_MS = 10,
    CONNECTION_BYTES = 16 * 1024, /* bounds a request's head; all of it is cleared for each request */
    RESERVED_FILES = 128,         /* for Kafka and Postgres */
};

static void add_connection(http_server *server, struct MHD_Connection *handle, void **context) {
    static thread_local int thread = -1;
    if (thread < 0) thread = server->threads_seen++;
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    http_connection *connection = *context = malloc(sizeof *connection);
    if (!connection) {
        shutdown(socket, SHUT_RDWR);
        return;
    }
    *connection = (http_connection){.server = server, .handle = handle, .socket = socket, .thread = thread};
    http_allow_ms(connection, server->request_timeout_ms);
    pthread_mutex_lock(&server->lock);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    pthread_mutex_unlock(&server->lock);
}

static void remove_connection(http_server *server, http_connection *connection) {
    pthread_mutex_lock(&server->lock);
    LIST_REMOVE(connection, link);
    pthread_mutex_unlock(&server->lock);
    free(connection);
}

static void on_connection(void *server, struct MHD_Connection *handle, void **context,
                          enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        add_connection(server, handle, context);
    else if (*context)
        remove_connection(server, *context);
}

/* Returns whether any request is under way. */
static bool end_overdue(http_server *server) {
    bool any_busy = false;
    http_connection *connection;
    pthread_mutex_lock(&server->lock);
    LIST_FOREACH(connection, &server->connections, link) {
        if (connection->deadline_ms + ROUND_MS < server->now_ms) shutdown(connection->socket, SHUT_RDWR);
        any_busy |= connection->is_busy;
    }
    pthread_mutex_unlock(&server->lock);
    return any_busy;
}

static void read_clock(http_server *server) {
    server->now_ms = (int64_t)(steady_seconds() * 1000);
}

static void accept_one(http_server *server) {
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    int socket = accept4(server->listener, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0)
        MHD_add_connection(server->daemon, socket, (struct sockaddr *)&peer, size); /* or closes it */
    else if (errno == EMFILE || errno == ENFILE)
        poll(NULL, 0, ROUND_MS);
}

static void *keep_door(void *argument) {
    http_server *server = argument;
    for (int64_t next_round_ms = 0; !server->is_stopping;) {
        bool knocked = poll(&(struct pollfd){.fd = server->listener, .events = POLLIN}, 1, ROUND_MS) > 0;
        read_clock(server);
        if (knocked) accept_one(server);
        if (server->now_ms < next_round_ms) continue;
        end_overdue(server);
        next_round_ms = server->now_ms + ROUND_MS;
    }
    close(server->listener);
    for (; end_overdue(server) || server->resuming; read_clock(server)) poll(NULL, 0, STOP_CHECK_MS);
    return NULL;
}

static unsigned make_room_for_connections(rlim_t wanted) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files)) return wanted;
    files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, wanted + RESERVED_FILES));
    if (setrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur >= wanted + RESERVED_FILES) return wanted;
    unsigned room = files.rlim_cur - MIN(files.rlim_cur / 2, RESERVED_FILES);
    say("warning: the limit on open files leaves room for only %u connections", room);
    return MIN(room, wanted);
}

static struct MHD_Daemon *start_daemon(http_server *server, const wr_config *config) {
    unsigned threads = wr_config_get_number(config, "http.threads");
    unsigned connections = make_room_for_connections(wr_config_get_number(config, "http.max_connections"));
    unsigned flags =
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_TURBO |
        MHD_USE_SUPPRESS_DATE_NO_CLOCK; /* it takes a lock for each answer, and a proxy adds it */
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, http_on_progress, NULL,
                            MHD_OPTION_THREAD_POOL_SIZE, threads > 1 ? threads : 0,
                            MHD_OPTION_CONNECTION_LIMIT, connections,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
                            MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                            MHD_OPTION_URI_LOG_CALLBACK, http_on_request_line, NULL,
                            MHD_OPTION_NOTIFY_COMPLETED, http_on_request_end, NULL,
                            MHD_OPTION_END);
    /* clang-format on */
}

http_server *http_start(const wr_config *config, const char *default_address, const http_route *routes,
                        void *user) {
    const char *address = wr_config_get(config, "listen", 0);
    return http_serve(listen_at(address ? address : default_address, "listen"), config, routes, user);
}

http_server *http_serve(int listener, const wr_config *config, const http_route *routes, void *user) {
    http_server *server = need_memory(malloc(sizeof *server));
    *server = (http_server){.routes = routes,
                            .user = user,
                            .request_timeout_ms = wr_config_get_number(config, "http.request_timeout"),
                            .idle_timeout_ms = wr_config_get_number(config, "http.idle_timeout"),
                            .body_memory = wr_config_get_number(config, "http.body_memory"),
                            .listener = listener};
    pthread_mutex_init(&server->lock, NULL);
    read_clock(server);

    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    server->daemon = start_daemon(server, config);
    if (!server->daemon || pthread_create(&server->doorkeeper, NULL, keep_door, server))
        die(EXIT_FAILURE, "cannot start the HTTP server's threads");
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return server;
}

void http_stop(http_server *server) {
    server->is_stopping = true;
    pthread_join(server->doorkeeper, NULL);
    MHD_stop_daemon(server->daemon);
    pthread_mutex_destroy(&server->lock);
    free(server);
}
