#ifndef EXAMPLES_TARGETING_ROUTES_H
#define EXAMPLES_TARGETING_ROUTES_H

#include "targeting/tally.h"
#include "targeting/waiting_room.h"

/* What the routes take as their user pointer. */
typedef struct service {
    catalog catalog;
    catalog_reader *readers; /* one for each of the server's threads */
    waiting_room *room;
    tally impressions, clicks;
    atomic_uint_fast64_t fallbacks; /* default branches given because a user could not be loaded */
} service;

extern const http_route targeting_routes[];

#endif
