#include "ingest/intake.h"

#include <strings.h>

static const char *api_key_of(const http_request *request) {
    static const char scheme[] = "Bearer ";
    const char *credentials = http_header(request, "Authorization");
    if (!credentials || strncasecmp(credentials, scheme, strlen(scheme)) != 0)
        return http_header(request, "X-Api-Key");
    credentials += strlen(scheme);
    return credentials + strspn(credentials, " ");
}

/* Like the other checks, it has answered the request when it returns false. */
static bool decode(const intake *self, http_request *request, wr_text *body) {
    const char *coding = http_header(request, "Content-Encoding");
    if (!coding || !*coding || strcasecmp(coding, "identity") == 0) return true;
    if (strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "x-gzip") != 0) {
        http_add_header(request, "Accept-Encoding", "gzip");
        http_respond_line(request, 415, "the only Content-Encoding is gzip");
        return false;
    }
    inflater *own = &self->inflaters[http_thread(request)];
    inflation result = inflate_body(own, body);
    if (result == NOT_GZIP) http_respond_line(request, 400, "the body is not whole and sound gzip");
    if (result == INFLATED_TOO_LARGE)
        http_respond_line(request, 413, "inflated, the body is larger than the limit of %zu bytes",
                          own->limit);
    return result == INFLATED;
}

static bool check_form(const intake_route *route, http_request *request, wr_text body) {
    wr_error problem;
    if (body.size == 0)
        http_respond_line(request, 400, "the body is empty");
    else if (body.size >= 2 && memcmp(body.data, "\x1f\x8b", 2) == 0)
        http_respond_line(request, 400,
                          "the body is gzip, which needs 'Content-Encoding: gzip' and one layer");
    else if (!route->check(body, &problem))
        http_respond_line(request, 400, "%s", problem.message);
    else
        return true;
    return false;
}

static void answer(void *request, wr_status status, const char *cause) {
    if (status == WR_OK)
        http_respond(request, 202, NULL, wr_str(""));
    else if (status == WR_BAD_RECORD)
        http_respond_line(request, 413, "the body is larger than Kafka takes");
    else
        http_respond_line(request, 503, "Kafka has not acknowledged the body: %s", cause);
}

/* Nothing that the client sent has a say in the record's key, topic or headers. */
static void forward(const intake *self, const intake_route *route, http_request *request, wr_text body) {
    const char *app = http_client(request);
    char own_topic[TOPIC_NAME_BYTES];
    if (route->has_topic_per_app) topic_of_app(own_topic, route->topic, app);
    wr_record record = {.key = wr_str(app), .value = body};
    wr_tag fixed_key = {wr_str(WR_FIXED_KEY_HEADER), wr_str("")};
    wr_envelope envelope = {.topic = route->has_topic_per_app ? own_topic : route->topic,
                            .headers = &fixed_key,
                            .header_count = 1,
                            .delivered = answer,
                            .user = request};
    wr_error error;
    http_defer(request);
    wr_status status = wr_producer_try_send(self->producer, &record, &envelope, &error);
    if (status != WR_OK) answer(request, status, error.message);
}

void intake_admit(http_request *request, void *user) {
    const intake *self = user;
    const char *key = api_key_of(request);
    app_id app;
    if (key && keyring_find(self->keys, wr_span(key, strcspn(key, " \t")), &app)) {
        http_set_client(request, app.text);
        return;
    }
    http_add_header(request, "WWW-Authenticate", "Bearer");
    http_respond_line(request, 401, "%s",
                      key ? "the API key is unknown" : "send an API key as 'Authorization: Bearer KEY'");
}

void intake_handle(http_request *request, void *user) {
    const intake *self = user;
    const intake_route *route = self->routes;
    while (strcmp(route->path, http_path(request)) != 0) route++;
    wr_text body = http_body(request);
    if (decode(self, request, &body) && http_reserve(request, body.size) && check_form(route, request, body))
        forward(self, route, request, body);
}
