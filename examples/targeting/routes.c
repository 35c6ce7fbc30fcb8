#include "targeting/routes.h"

#include "common/program.h"

#include <stdlib.h>

static bool refuse_page(http_request *request, wr_status status) {
    if (status == WR_OK)
        http_respond_line(request, 404, "no such page");
    else
        http_respond_line(request, 503, "the page could not be loaded");
    return true;
}

static bool answer_decision(const question *asked, catalog_reader *reader, bool is_last_chance) {
    service *all = asked->service;
    int64_t now_ms = epoch_ms();
    const tree *page;
    user *who;
    wr_status user_status = catalog_user(reader, asked->subject, now_ms, &who);
    user_prefetch(who); /* it comes from memory while the page is found */
    wr_status page_status = catalog_page(reader, asked->page, now_ms, &page);
    if (!page && (page_status != WR_RETRY || is_last_chance)) return refuse_page(asked->request, page_status);
    if (!page || (user_status == WR_RETRY && !is_last_chance)) return false;
    if (user_status != WR_OK) {
        all->fallbacks++;
        http_add_header(asked->request, "Windrow-Fallback", "the user could not be loaded");
    }
    const content *chosen = tree_decide(page, who);
    if (!http_is_head(asked->request)) tally_add(&all->impressions, asked->page, chosen->id, now_ms);
    http_respond(asked->request, 200, "application/json", chosen->answer);
    return true;
}

/* Only a page's own contents count, so no request can invent a series. */
static bool answer_click(const question *asked, catalog_reader *reader, bool is_last_chance) {
    int64_t now_ms = epoch_ms();
    const tree *page;
    wr_status status = catalog_page(reader, asked->page, now_ms, &page);
    if (!page) return (status != WR_RETRY || is_last_chance) && refuse_page(asked->request, status);
    if (tree_find_content(page, asked->subject)) {
        if (!http_is_head(asked->request))
            tally_add(&((service *)asked->service)->clicks, asked->page, asked->subject, now_ms);
        http_respond(asked->request, 204, NULL, wr_str(""));
    } else {
        http_respond_line(asked->request, 404, "the page has no such content");
    }
    return true;
}

static void ask(service *all, http_request *request, answer_fn answer, wr_text subject) {
    question asked = {answer, all, request, http_query(request, "page"), subject};
    if (asked.page.size == 0) {
        http_respond_line(request, 400, "the parameter 'page' is missing");
        return;
    }
    http_add_header(request, "Cache-Control", "no-store");
    catalog_reader *reader = &all->readers[http_thread(request)];
    if (!answer(&asked, reader, false)) waiting_room_enter(all->room, &asked);
    catalog_release(reader);
}

static void decide(http_request *request, void *all) {
    ask(all, request, answer_decision, http_query(request, "user"));
}

static void click(http_request *request, void *all) {
    wr_text content_id = http_query(request, "content");
    if (content_id.size > 0)
        ask(all, request, answer_click, content_id);
    else
        http_respond_line(request, 400, "the parameter 'content' is missing");
}

static json_t *describe_tally(tally *events) {
    tally_totals totals = tally_read(events);
    return json_pack("{sIsIsI}", "counted", totals.counted, "sent", totals.sent, "lost", totals.lost);
}

static json_t *describe_cache(wr_cache *cache) {
    wr_cache_stats stats;
    wr_cache_read_stats(cache, &stats);
    return json_pack("{sIsIsIsIsIsIsIsIsI}", "keys", stats.keys, "bytes", stats.bytes, "hits", stats.hits,
                     "misses", stats.misses, "loads", stats.loads, "refreshes", stats.refreshes, "polls",
                     stats.polls, "failures", stats.failures, "evictions", stats.evictions);
}

static void statistics(http_request *request, void *argument) {
    service *all = argument;
    json_auto_t *report =
        json_pack("{sososososIsI}", "impressions", describe_tally(&all->impressions), "clicks",
                  describe_tally(&all->clicks), "pages", describe_cache(all->catalog.pages), "users",
                  describe_cache(all->catalog.users), "fallbacks", (json_int_t)all->fallbacks,
                  "segments_worked_out", (json_int_t)all->catalog.segments.worked_out);
    char *text = json_dumps(report, JSON_INDENT(2));
    if (text)
        http_respond(request, 200, "application/json", wr_str(text));
    else
        http_respond_line(request, 503, "%s", wr_status_text(WR_NO_MEMORY));
    free(text);
}

static void health(http_request *request, void *) {
    http_respond(request, 200, "text/plain", wr_str("ok\n"));
}

const http_route targeting_routes[] = {
    {.method = "GET", .path = "/decide", .handle = decide},
    {.method = "GET", .path = "/click", .handle = click},
    {.method = "POST", .path = "/click", .handle = click, .max_body_bytes = 4096},
    {.method = "GET", .path = "/stats", .handle = statistics},
    {.method = "GET", .path = "/health", .handle = health},
    {0},
};
