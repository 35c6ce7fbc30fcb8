#include "common/monitor.h"

#include "common/http.h"
#include "common/listen.h"
#include "common/program.h"
#include "common/run.h"

#include <assert.h>
#include <stdlib.h>

enum { MAX_ITEMS = 8 };

static wr_monitored items[MAX_ITEMS];
static size_t item_count;
static readiness_check readiness;
static http_server *server;

void monitor_add(wr_monitored item) {
    assert(item_count < MAX_ITEMS);
    items[item_count++] = item;
}

static void show_metrics(http_request *request, void *) {
    char *text;
    if (wr_prometheus_text(&text, items, item_count) == WR_OK)
        http_respond(request, 200, WR_PROMETHEUS_CONTENT_TYPE, wr_str(text));
    else
        http_respond_line(request, 503, "out of memory");
    free(text);
}

static void show_health(http_request *request, void *) {
    http_respond_line(request, 200, "ok");
}

static void show_readiness(http_request *request, void *user) {
    wr_error why = {"stopping"};
    if (!await_stop(0) && readiness(user, &why) == WR_OK)
        http_respond_line(request, 200, "ready");
    else
        http_respond_line(request, 503, "%s", why.message);
}

void monitor_start(const wr_config *config, readiness_check check_ready, void *user) {
    static const http_route routes[] = {{.method = "GET", .path = "/metrics", .handle = show_metrics},
                                        {.method = "GET", .path = "/health", .handle = show_health},
                                        {.method = "GET", .path = "/ready", .handle = show_readiness},
                                        {0}};
    const char *address = wr_config_get(config, "monitor", 0);
    if (!address) return;
    readiness = check_ready;
    /* The program's own `http.*` settings are for its main port. */
    wr_config *limits = create_config();
    check(wr_config_set(limits, "http.max_connections", "64", NULL), NULL);
    server = http_serve(listen_at(address, "monitor"), limits, routes, user);
    wr_config_destroy(limits);
}

void monitor_stop(void) {
    if (server) http_stop(server);
    server = NULL;
}
