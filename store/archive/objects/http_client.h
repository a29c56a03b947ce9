/* HTTP and HTTPS requests on a libevent loop, by libcurl. Connections are kept and shared. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

struct event_base;
struct http_client;
struct http_transfer;

/* What it points to must stay until the transfer ends, apart from `url` and `headers`. */
struct http_order {
    const char *method, *url;
    const char *headers;    /* lines of "name:value", each ended by a newline */
    const struct buf *body; /* or NULL */
    size_t reply_limit;
    unsigned silence_s, total_s; /* the longest wait for a byte, and for all */
    bool (*is_wanted)(void *arg);
};

enum http_outcome {
    HTTP_ANSWERED,
    HTTP_TOO_LONG,  /* the status and the headers are valid, and the body is not */
    HTTP_BROKEN,    /* no connection, a timeout, a cut reply, or no longer wanted */
    HTTP_UNTRUSTED, /* the server's certificate has been refused */
};

struct http_reply {
    enum http_outcome outcome;
    const char *cause; /* if it is broken or untrusted */
    long status;
    struct buf body;
    uint64_t bytes_sent;
    struct http_transfer *transfer;
};
/* NULL if the reply has none. The text is valid during `done`, and until the next call. */
const char *http_reply_header(const struct http_reply *reply, const char *name);

/* `done` may keep the body by copying the struct and zeroing it. The transfer is then freed. */
typedef void http_done_fn(void *arg, struct http_reply *reply);

/* `ca` is a file, or NULL for the system's. https_proxy and its kin count unless `is_direct`. */
MUST_CHECK struct http_client *http_client_new(struct event_base *loop, const char *ca,
                                               bool is_direct, struct error *err);
/* After its transfers. */
void http_client_free(struct http_client *client);

/* Calls `done` later. Redirects are not followed. */
struct http_transfer *http_start(struct http_client *client, const struct http_order *order,
                                 http_done_fn *done, void *arg);
/* Ends a transfer without its `done`. */
void http_abort(struct http_transfer *transfer);
