#include "sidekiq/redis.h"

#include <errno.h>
#include <regex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/time.h>

enum { DEFAULT_PORT = 6379, MAX_PORT = 65535, MAX_WORDS = 8 };

/* NULL for a part that is missing or empty. */
static char *decode(const char *url, regmatch_t part) {
    if (part.rm_eo <= part.rm_so) return NULL;
    char *text = need_memory(strndup(url + part.rm_so, (size_t)(part.rm_eo - part.rm_so))), *to = text;
    for (const char *from = text; *from; to++) {
        bool is_escape = *from == '%' && strspn(from + 1, "0123456789abcdefABCDEF") >= 2;
        *to = (char)(is_escape ? strtol((char[]){from[1], from[2], 0}, NULL, 16) : *from);
        from += is_escape ? 3 : 1;
    }
    *to = '\0';
    return text;
}

wr_status redis_set_address(redis *server, const char *url, wr_error *error) {
    static const char pattern[] = "^(redis://)?(([^:]*):(.*)@)?([^]:/@[]+|\\[([0-9a-f:.]+)])"
                                  "(:([0-9]{1,5}))?(/([0-9]{0,6}))?$";
    enum { USER = 3, PASSWORD, HOST, IPV6_HOST, PORT = 8, DATABASE = 10, PART_COUNT };
    if (strncasecmp(url, "rediss:", strlen("rediss:")) == 0)
        return fail(error, WR_MISUSE, "--redis: TLS (rediss://) is not supported; use a local TLS tunnel");
    regex_t compiled;
    regmatch_t parts[PART_COUNT];
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE) != 0)
        return fail(error, WR_NO_MEMORY, "out of memory");
    bool matches = regexec(&compiled, url, PART_COUNT, parts, 0) == 0;
    regfree(&compiled);
    server->port =
        matches && parts[PORT].rm_so >= 0 ? (int)strtol(url + parts[PORT].rm_so, NULL, 10) : DEFAULT_PORT;
    if (!matches || server->port > MAX_PORT)
        return fail(error, WR_MISUSE,
                    "--redis must look like redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
    server->database = parts[DATABASE].rm_so >= 0 ? (int)strtol(url + parts[DATABASE].rm_so, NULL, 10) : 0;
    server->host = decode(url, parts[parts[IPV6_HOST].rm_so >= 0 ? IPV6_HOST : HOST]);
    server->user = decode(url, parts[USER]);
    server->password = decode(url, parts[PASSWORD]);
    return WR_OK;
}

static wr_status hang_up(redis *server, const char *reason, wr_error *error) {
    fail(error, WR_RETRY, "Redis at %s:%d: %s", server->host, server->port, reason);
    redisFree(server->context);
    server->context = NULL;
    return WR_RETRY;
}

void redis_free(redis *server) {
    freeReplyObject(server->reply);
    redisFree(server->context);
    free(server->host);
    free(server->user);
    free(server->password);
}

/* A refusal ends the connection too: after a failover, the same name may lead to the new primary. */
static wr_status exchange(redis *server, size_t count, const char **words, const size_t *sizes,
                          wr_error *error) {
    freeReplyObject(server->reply);
    redisReply *reply = server->reply = redisCommandArgv(server->context, (int)count, words, sizes);
    if (!reply)
        return hang_up(server, errno == EAGAIN ? "no answer in time" : server->context->errstr, error);
    if (reply->type != REDIS_REPLY_ERROR) return WR_OK;
    if (strstr(reply->str, "OOM command not allowed")) return fail(error, WR_BUSY, "Redis is out of memory");
    /* A server that does not know AUTH repeats its arguments. */
    bool quotes_password = strcmp(words[0], "AUTH") == 0 && strstr(reply->str, "unknown command");
    return hang_up(server, quotes_password ? "it does not know AUTH" : reply->str, error);
}

static wr_status connect_once(redis *server, wr_error *error) {
    if (server->context) return WR_OK;
    struct timeval timeout = {server->timeout_ms / 1000, server->timeout_ms % 1000 * 1000L};
    server->context = need_memory(redisConnectWithTimeout(server->host, server->port, timeout));
    if (server->context->err || redisSetTimeout(server->context, timeout) != REDIS_OK)
        return hang_up(server, server->context->errstr, error);
    if (server->password && server->user)
        TRY(exchange(server, 3, (const char *[]){"AUTH", server->user, server->password}, NULL, error));
    else if (server->password)
        TRY(exchange(server, 2, (const char *[]){"AUTH", server->password}, NULL, error));
    number_text database = spell(server->database);
    return server->database ? exchange(server, 2, (const char *[]){"SELECT", database.text}, NULL, error)
                            : WR_OK;
}

void command_add(command *to, wr_text word) {
    if (!word.data) word.data = "";
    append(&to->words, wr_span((const void *)&word.data, sizeof word.data));
    append(&to->sizes, wr_span(&word.size, sizeof word.size));
}

wr_status redis_send(redis *server, command *request, wr_error *error) {
    size_t count = request->sizes.size / sizeof(size_t);
    request->words.size = request->sizes.size = 0;
    TRY(connect_once(server, error));
    return exchange(server, count, (const char **)request->words.data, (const size_t *)request->sizes.data,
                    error);
}

wr_status redis_call(redis *server, wr_error *error, ...) {
    const char *words[MAX_WORDS];
    size_t count = 0;
    va_list arguments;
    va_start(arguments, error);
    while (count < MAX_WORDS && (words[count] = va_arg(arguments, const char *))) count++;
    va_end(arguments);
    TRY(connect_once(server, error));
    return exchange(server, count, words, NULL, error);
}
