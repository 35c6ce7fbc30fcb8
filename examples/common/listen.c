#include "common/listen.h"

#include "common/program.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

static struct addrinfo *resolve(const char *address, const char *option) {
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX)
        die(EXIT_USAGE, "--%s takes PORT or HOST:PORT, with a port from 0 to 65535", option);
    char host[NI_MAXHOST] = "127.0.0.1";
    if (colon && colon > address) {
        int brackets = address[0] == '[' && colon[-1] == ']';
        snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    }
    struct addrinfo *found;
    int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) die(EXIT_USAGE, "cannot listen on %s: %s", address, gai_strerror(failure));
    return found;
}

static void announce(int listener, const char *option) {
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&bound, &size) ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        die(EXIT_FAILURE, "cannot tell which port was taken");
    say(bound.ss_family == AF_INET6 ? "%sing on http://[%s]:%s" : "%sing on http://%s:%s", option, host,
        port);
}

int listen_at(const char *address, const char *option) {
    struct addrinfo *found = resolve(address, option);
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener, found->ai_addr, found->ai_addrlen) || listen(listener, SOMAXCONN))
        die(EXIT_FAILURE, "cannot listen on %s: %s", address, strerror(errno));
    freeaddrinfo(found);
    announce(listener, option);
    return listener;
}
