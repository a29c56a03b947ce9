/*
 * One request to a bucket, from its place in the queue to its last attempt. Each attempt is signed
 * anew. A failure that may pass is repeated after a growing pause, and any other is explained.
 */
#pragma once

#include "store/archive/objects/http_client.h"
#include "store/archive/objects/object_call.h"
#include "store/archive/objects/s3_reply.h"
#include "store/archive/objects/s3_signature.h"

struct s3_client {
    struct object_store *store;
    struct s3_address address;
    struct s3_credentials *credentials;
    struct http_client *http;
    TAILQ_HEAD(, s3_exchange) queue;
    struct event *dispatch;
    unsigned in_flight;
    uint64_t answered_at_ms; /* when the store last sent a reply */
};

MUST_CHECK bool s3_client_open(struct s3_client *client, struct object_store *store,
                               const struct archive_config *config, struct error *err);
void s3_client_close(struct s3_client *client);

struct s3_exchange;

struct s3_request {
    const char *method;
    const char *key;        /* without the prefix; NULL for the bucket itself */
    const struct buf *body; /* or NULL */
    bool is_conditional;    /* on the key not existing */
    char range[64];         /* the header's value, or "" */
    size_t range_size;
    /*
     * Takes a reply that is no error, and to a range also a 416. `document` is empty unless the
     * reply is XML. False, with the call's result filled, is a failure like any other.
     */
    bool (*take)(struct s3_exchange *exchange, struct http_reply *reply,
                 const struct s3_document *document);
    /* Called once, with the outcome in the call's result. It may send the next request. */
    void (*then)(struct s3_exchange *exchange);
};

struct s3_exchange {
    struct s3_client *client;
    struct object_call *call;
    struct s3_request request;
    struct buf query;
    uint8_t body_sha256[SHA256_BYTES];
    char body_md5[25]; /* in Base64 */

    unsigned attempts;
    bool has_renewed_key;
    uint64_t queued_at_ms, first_sent_at_ms, sent_at_ms;
    struct event *pause;
    struct http_transfer *transfer; /* or NULL */
    bool is_queued;
    TAILQ_ENTRY(s3_exchange) in_queue;
};

void s3_exchange_init(struct s3_exchange *exchange, struct s3_client *client,
                      struct object_call *call);
/* At any time. */
void s3_exchange_destroy(struct s3_exchange *exchange);

/* Adds to the next request's query. The names must come in sorted order. */
void s3_add_parameter(struct s3_exchange *exchange, const char *name, const char *value);
/* With a body, the exchange's two digests must be filled. */
void s3_send(struct s3_exchange *exchange, const struct s3_request *request);

/* s3_failure.c */

enum s3_remedy { REMEDY_NONE, REMEDY_RETRY, REMEDY_NEW_KEY };
/* Fills the result for a request that has failed, or that the store has answered with an error. */
enum s3_remedy s3_explain(const struct s3_client *client, const struct http_reply *reply,
                          const struct s3_document *document, struct object_result *result);
