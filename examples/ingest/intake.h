/* From a POST to a record, and from Kafka's acknowledgement to the answer. */
#ifndef EXAMPLES_INGEST_INTAKE_H
#define EXAMPLES_INGEST_INTAKE_H

#include "common/http.h"
#include "ingest/formats.h"
#include "ingest/inflater.h"
#include "ingest/keyring.h"

enum { MAX_ROUTES = 32 };

typedef struct intake_route {
    char *path;
    format_check check;
    const char *topic;
    bool has_topic_per_app; /* it holds {app} */
} intake_route;

typedef struct intake {
    intake_route routes[MAX_ROUTES];
    size_t route_count;
    keyring *keys;
    wr_producer *producer;
    inflater *inflaters; /* one for each HTTP thread */
} intake;

/* The two handlers of each route. `user` is the intake. */
void intake_admit(http_request *request, void *user);
void intake_handle(http_request *request, void *user);

#endif
