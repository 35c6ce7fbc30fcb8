/* One connection to Redis, made again whenever it must be. Every wait has a deadline. */
#ifndef SIDEKIQ_REDIS_H
#define SIDEKIQ_REDIS_H

#include "sidekiq/support.h"

#include <hiredis/hiredis.h>

typedef struct redis {
    char *host, *user, *password; /* the last two may be NULL */
    int port, database;
    int timeout_ms;
    redisContext *context;
    redisReply *reply; /* to the last command */
} redis;

/* A command's words, borrowed. */
typedef struct command {
    bytes words, sizes;
} command;

void command_add(command *to, wr_text word);

/* Takes `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`. Fails with WR_MISUSE, never quoting it. */
wr_status redis_set_address(redis *server, const char *url, wr_error *error);
void redis_free(redis *server);

/* Both leave the answer in `server->reply`. They fail with WR_BUSY when Redis is out of memory, and else
 * with WR_RETRY. The first empties the command; the second takes words that end with NULL. */
wr_status redis_send(redis *server, command *request, wr_error *error);
__attribute__((sentinel)) wr_status redis_call(redis *server, wr_error *error, ...);

#endif
