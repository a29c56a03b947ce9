/* Answers /metrics, /healthz and /readyz over HTTP, within a bound on connections and time. */
#include "proxy/metrics/endpoint.h"

#include "common/clock.h"
#include "common/mem.h"
#include "config/config.h"
#include "proxy/metrics/metric.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/transport/sockets.h"
#include "store/archive/archive.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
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
};

struct metrics {
    struct metrics_host host;
    struct evhttp *http;
    struct http_connection connections[CONNECTIONS_MAX];
    struct evconnlistener *sockets[SOCKETS_PER_ADDRESS];
    size_t socket_count;

    size_t accepted; /* in this turn of the loop */
    struct event *next_turn;
    struct buf page; /* of /metrics, which all requests of this turn share */
    struct event *page_expiry;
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
    struct metrics *metrics = arg;
    for (size_t i = 0; metrics->accepted >= ACCEPTS_PER_TURN && i < metrics->socket_count; i++)
        evconnlistener_enable(metrics->sockets[i]);
    metrics->accepted = 0;
}

/* libevent would go on accepting for as long as clients keep coming. */
static void count_accepted(struct metrics *metrics)
{
    if (metrics->accepted++ == 0)
        timer_start(metrics->next_turn, 0);
    for (size_t i = 0; metrics->accepted >= ACCEPTS_PER_TURN && i < metrics->socket_count; i++)
        evconnlistener_disable(metrics->sockets[i]);
}

/* The oldest connection makes room, so that idle ones cannot lock a scraper out. */
static struct bufferevent *on_connection(struct event_base *loop, void *arg)
{
    struct metrics *metrics = arg;
    count_accepted(metrics);
    struct http_connection *connection = &metrics->connections[0];
    for (size_t i = 1; i < CONNECTIONS_MAX && connection_is_open(connection); i++) {
        struct http_connection *other = &metrics->connections[i];
        if (!connection_is_open(other) || other->began_us < connection->began_us)
            connection = other;
    }
    connection_end(connection);
    connection->stream = must_exist(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE));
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
    log_warning("cannot accept a connection on metrics.listen: %s", strerror(errno));
    evconnlistener_disable(socket);
    event_base_once(evconnlistener_get_base(socket), -1, EV_TIMEOUT, resume_accepting, socket,
                    &(struct timeval){.tv_sec = 1});
}

static int write_follower_readiness(const struct metrics_host *host, struct buf *body)
{
    struct archive_status status = archive_status(host->archive);
    buf_printf(body, "%s\narchive: %s\nstate: %s\n", status.is_failing ? "not ready" : "ready",
               (*host->config)->archive.url, status.state);
    if (status.is_failing)
        buf_printf(body, "error: %s\n", status.last_error);
    return status.is_failing ? HTTP_SERVUNAVAIL : HTTP_OK;
}

static int write_readiness(const struct metrics_host *host, struct buf *body)
{
    if ((*host->config)->archive.read_only)
        return write_follower_readiness(host, body);
    struct upstream_status status = upstream_status(host->upstream);
    bool owes_acks = status.is_mirroring && status.wants_semi_sync && status.is_semi_sync_missed;
    bool is_ready = status.is_mirroring && !owes_acks;
    buf_printf(body, "%s\nprimary: %s\nstate: %s\n", is_ready ? "ready" : "not ready",
               address_format(&status.address).text, status.state);
    if (owes_acks)
        buf_put_text(body, "commits are not acknowledged, though primary.semi_sync is true\n");
    if (*status.last_error)
        buf_printf(body, "error: %s\n", status.last_error);
    return is_ready ? HTTP_OK : HTTP_SERVUNAVAIL;
}

static void on_page_expiry(UNUSED evutil_socket_t fd, UNUSED short what, void *page)
{
    buf_free(page);
}

static void write_page(struct metrics *metrics, struct buf *body)
{
    if (!metrics->page.len) {
        metrics_write(&metrics->host, &metrics->page);
        /* This runs after the callbacks of this turn, and before the loop polls again. */
        event_active(metrics->page_expiry, EV_TIMEOUT, 0);
    }
    buf_put(body, metrics->page.data, metrics->page.len);
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct metrics *metrics = arg;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *type = "text/plain; charset=utf-8";
    struct buf body = {0};
    int status = HTTP_OK;
    if (path && strcmp(path, "/metrics") == 0) {
        type = "text/plain; version=0.0.4; charset=utf-8";
        write_page(metrics, &body);
    } else if (path && strcmp(path, "/healthz") == 0) {
        buf_put_text(&body, "alive\n");
    } else if (path && strcmp(path, "/readyz") == 0) {
        status = write_readiness(&metrics->host, &body);
    } else {
        status = HTTP_NOTFOUND;
        buf_put_text(&body, "not found: try /metrics, /healthz or /readyz\n");
    }
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    evhttp_send_reply(request, status, NULL, NULL);
    buf_free(&body);
}

static bool bind_endpoint(struct metrics *metrics, const struct address *address, struct error *err)
{
    int fds[SOCKETS_PER_ADDRESS];
    size_t count = sockets_listen(address, fds, err);
    if (!count)
        return fail_wrap(err, "the key `metrics.listen`");
    for (size_t i = 0; i < count; i++) {
        struct evconnlistener *socket = must_exist(
            evconnlistener_new(metrics->host.loop, NULL, NULL,
                               LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fds[i]));
        metrics->sockets[metrics->socket_count++] = socket;
        evconnlistener_set_error_cb(socket, on_accept_failure);
        UNUSED void *owned_by_http = must_exist(evhttp_bind_listener(metrics->http, socket));
    }
    log_info("serving metrics on http://%s/metrics", address_format(address).text);
    return true;
}

struct metrics *metrics_start(const struct metrics_host *host, struct error *err)
{
    struct metrics *metrics = xcalloc(1, sizeof *metrics);
    metrics->host = *host;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        metrics->connections[i].deadline =
            must_exist(evtimer_new(host->loop, on_deadline, &metrics->connections[i]));
    metrics->next_turn = must_exist(evtimer_new(host->loop, on_next_turn, metrics));
    metrics->page_expiry = must_exist(evtimer_new(host->loop, on_page_expiry, &metrics->page));
    metrics->http = must_exist(evhttp_new(host->loop));
    evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(metrics->http, REQUEST_SIZE_MAX);
    evhttp_set_max_body_size(metrics->http, 0);
    evhttp_set_bevcb(metrics->http, on_connection, metrics);
    evhttp_set_gencb(metrics->http, on_request, metrics);

    const struct address *address = &(*host->config)->metrics.listen;
    if (!address->port || bind_endpoint(metrics, address, err))
        return metrics;
    metrics_free(metrics);
    return NULL;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    evhttp_free(metrics->http);
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        connection_end(&metrics->connections[i]);
        event_free(metrics->connections[i].deadline);
    }
    event_free(metrics->next_turn);
    event_free(metrics->page_expiry);
    buf_free(&metrics->page);
    free(metrics);
}
