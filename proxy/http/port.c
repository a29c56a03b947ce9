/* Puts bounds on libevent's HTTP server, and TLS under it. */
#include "proxy/http/port.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "proxy/wire/transport/sockets.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <openssl/ssl.h>
#include <string.h>

#define CONNECTIONS_MAX 32
#define CONNECTION_TIME_MS 10000
#define ACCEPTS_PER_TURN 16
#define REQUEST_SIZE_MAX (8 * KIB)

/*
 * One connection, for one request. evhttp caps neither their number nor their whole time, so each
 * gets a slot that holds a reference to its stream, and through that can end it.
 */
struct http_connection {
    struct bufferevent *stream; /* NULL while the slot is free */
    struct event *deadline;
    uint64_t began_us;
    bool is_favoured;
};

struct http_port {
    struct http_port_host host;
    struct evhttp *http;
    struct http_connection connections[CONNECTIONS_MAX];
    struct evconnlistener *sockets[SOCKETS_PER_ADDRESS];
    size_t socket_count;

    size_t accepted; /* in this turn of the loop */
    struct event *next_turn;
};

/* evhttp clears a stream's callbacks when it is done with it. */
static bool connection_is_open(const struct http_connection *connection)
{
    bufferevent_event_cb on_event = NULL;
    if (connection->stream)
        bufferevent_getcb(connection->stream, NULL, NULL, &on_event, NULL);
    return on_event != NULL;
}

static void connection_end(struct http_connection *connection)
{
    if (connection_is_open(connection))
        bufferevent_trigger_event(connection->stream, BEV_EVENT_TIMEOUT | BEV_EVENT_READING, 0);
    if (connection->stream)
        bufferevent_decref(connection->stream);
    connection->stream = NULL;
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *connection)
{
    connection_end(connection);
}

static void on_next_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct http_port *port = arg;
    for (size_t i = 0; port->accepted >= ACCEPTS_PER_TURN && i < port->socket_count; i++)
        evconnlistener_enable(port->sockets[i]);
    port->accepted = 0;
}

/* libevent would go on accepting for as long as clients keep coming. */
static void count_accepted(struct http_port *port)
{
    if (port->accepted++ == 0)
        timer_start(port->next_turn, 0);
    for (size_t i = 0; port->accepted >= ACCEPTS_PER_TURN && i < port->socket_count; i++)
        evconnlistener_disable(port->sockets[i]);
}

static bool gives_way_before(const struct http_connection *a, const struct http_connection *b)
{
    return a->is_favoured != b->is_favoured ? b->is_favoured : a->began_us < b->began_us;
}

static struct bufferevent *stream_new(const struct http_port_host *host)
{
    if (!host->get_tls)
        return bufferevent_socket_new(host->loop, -1, BEV_OPT_CLOSE_ON_FREE);
    SSL *tls = must_exist(SSL_new(host->get_tls(host->arg)));
    return bufferevent_openssl_socket_new(host->loop, -1, tls, BUFFEREVENT_SSL_ACCEPTING,
                                          BEV_OPT_CLOSE_ON_FREE);
}

/* The oldest connection makes room, so that idle ones cannot lock anybody out. */
static struct bufferevent *on_connection(UNUSED struct event_base *loop, void *arg)
{
    struct http_port *port = arg;
    count_accepted(port);
    struct http_connection *connection = &port->connections[0];
    for (size_t i = 1; i < CONNECTIONS_MAX && connection_is_open(connection); i++) {
        struct http_connection *other = &port->connections[i];
        if (!connection_is_open(other) || gives_way_before(other, connection))
            connection = other;
    }
    connection_end(connection);
    connection->stream = must_exist(stream_new(&port->host));
    connection->is_favoured = false;
    connection->began_us = steady_us();
    bufferevent_incref(connection->stream);
    bufferevent_setwatermark(connection->stream, EV_READ, 0, 2 * REQUEST_SIZE_MAX);
    timer_start(connection->deadline, CONNECTION_TIME_MS);
    return connection->stream;
}

static void resume_accepting(UNUSED evutil_socket_t fd, UNUSED short what, void *socket)
{
    evconnlistener_enable(socket);
}

/* Out of descriptors the socket stays readable, and the loop would spin. */
static void on_accept_failure(struct evconnlistener *socket, UNUSED void *arg)
{
    log_warning("cannot accept a connection on an HTTP port: %s", strerror(errno));
    evconnlistener_disable(socket);
    event_base_once(evconnlistener_get_base(socket), -1, EV_TIMEOUT, resume_accepting, socket,
                    &(struct timeval){.tv_sec = 1});
}

static void listen_on(struct http_port *port, int fd)
{
    struct evconnlistener *socket = must_exist(evconnlistener_new(
        port->host.loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
    port->sockets[port->socket_count++] = socket;
    evconnlistener_set_error_cb(socket, on_accept_failure);
    UNUSED void *owned_by_http = must_exist(evhttp_bind_listener(port->http, socket));
}

struct http_port *http_port_open(struct http_port_host host, const struct address *address,
                                 struct error *err)
{
    int fds[SOCKETS_PER_ADDRESS];
    size_t count = sockets_listen(address, fds, err);
    if (!count) {
        error_wrap(err, "the key `%s`", host.key);
        return NULL;
    }
    struct http_port *port = xcalloc(1, sizeof *port);
    port->host = host;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        port->connections[i].deadline =
            must_exist(evtimer_new(host.loop, on_deadline, &port->connections[i]));
    port->next_turn = must_exist(evtimer_new(host.loop, on_next_turn, port));
    port->http = must_exist(evhttp_new(host.loop));
    evhttp_set_allowed_methods(port->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(port->http, REQUEST_SIZE_MAX);
    evhttp_set_max_body_size(port->http, 0);
    evhttp_set_bevcb(port->http, on_connection, port);
    evhttp_set_gencb(port->http, host.on_request, host.arg);
    for (size_t i = 0; i < count; i++)
        listen_on(port, fds[i]);
    return port;
}

void http_port_close(struct http_port *port)
{
    if (!port)
        return;
    evhttp_free(port->http);
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        connection_end(&port->connections[i]);
        event_free(port->connections[i].deadline);
    }
    event_free(port->next_turn);
    free(port);
}

void http_port_favour(struct http_port *port, struct evhttp_request *request, uint64_t time_ms)
{
    const struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        struct http_connection *connection = &port->connections[i];
        if (connection->stream != stream)
            continue;
        connection->is_favoured = true;
        timer_start(connection->deadline, time_ms);
    }
}

void http_reply(struct evhttp_request *request, int status, const char *content_type)
{
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_send_reply(request, status, NULL, NULL);
}
