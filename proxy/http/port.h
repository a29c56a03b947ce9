/*
 * A port that speaks HTTP on the relay's loop. A connection carries one GET or HEAD request, and
 * their number, size and time are bounded.
 */
#pragma once

#include "common/address.h"

#include <event2/http.h>
#include <openssl/types.h>

struct http_port;

struct http_port_host {
    struct event_base *loop;
    const char *key; /* of the configuration, for messages */
    void (*on_request)(struct evhttp_request *request, void *arg);
    /* NULL for plain HTTP. It is asked for each connection, so a reload counts from the next. */
    SSL_CTX *(*get_tls)(void *arg);
    void *arg;
};

MUST_CHECK struct http_port *http_port_open(struct http_port_host host,
                                            const struct address *address, struct error *err);
/* Closes every connection. NULL is fine. */
void http_port_close(struct http_port *port);

/* Gives the request's connection that long from now, and has others make room before it. */
void http_port_favour(struct http_port *port, struct evhttp_request *request, uint64_t time_ms);
/* Sends what is in the request's output buffer, and then closes the connection. */
void http_reply(struct evhttp_request *request, int status, const char *content_type);
