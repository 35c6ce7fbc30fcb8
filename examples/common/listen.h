#ifndef EXAMPLES_COMMON_LISTEN_H
#define EXAMPLES_COMMON_LISTEN_H

/* Returns a socket that listens at PORT, HOST:PORT or [IPV6]:PORT and does not block. Without a host it is
 * 127.0.0.1. Says where it listens, or exits with the reason why it cannot.
 * `option` gave the address, and is the verb of that message: "listen" or "monitor". */
int listen_at(const char *address, const char *option);

#endif
