/* Answers /metrics, /healthz and /readyz over HTTP. */
#include "proxy/metrics/endpoint.h"

#include "common/log.h"
#include "common/mem.h"
#include "config/config.h"
#include "proxy/http/port.h"
#include "proxy/metrics/metric.h"
#include "proxy/upstream/upstream.h"
#include "store/archive/archive.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <string.h>

struct metrics {
    struct metrics_host host;
    struct http_port *port; /* or NULL */
    struct buf page;        /* of /metrics, which all requests of this turn share */
    struct event *page_expiry;
};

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
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    http_reply(request, status, type);
    buf_free(&body);
}

struct metrics *metrics_start(const struct metrics_host *host, struct error *err)
{
    struct metrics *metrics = xcalloc(1, sizeof *metrics);
    metrics->host = *host;
    metrics->page_expiry = must_exist(evtimer_new(host->loop, on_page_expiry, &metrics->page));

    const struct address *address = &(*host->config)->metrics.listen;
    if (!address->port)
        return metrics;
    metrics->port = http_port_open(
        (struct http_port_host){host->loop, "metrics.listen", on_request, NULL, metrics}, address,
        err);
    if (!metrics->port) {
        metrics_free(metrics);
        return NULL;
    }
    log_info("serving metrics on http://%s/metrics", address_format(address).text);
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    http_port_close(metrics->port);
    event_free(metrics->page_expiry);
    buf_free(&metrics->page);
    free(metrics);
}
