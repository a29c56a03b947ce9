/* Queues, signs, sends and repeats the requests to a bucket. */
#include "store/archive/objects/s3_exchange.h"

#include "common/clock.h"
#include "common/mem.h"
#include "config/config.h"

#include <event2/event.h>
#include <openssl/sha.h>
#include <string.h>

#define IN_FLIGHT_MAX 64
#define ATTEMPTS_MAX 6
#define FIRST_PAUSE_MS 50
/* No attempt begins later than this after the first, and none waits longer for a silent store. */
#define PATIENCE_MS 15000
/* A page of 1,000 keys of the greatest length, all escaped, stays below this. */
#define DOCUMENT_MAX (8 * MIB)
#define ERROR_DOCUMENT_MAX (64 * KIB)

/* How long a store may be silent. It syncs an object before it answers, and joins its parts. */
#define READ_SILENCE_S 5
#define WRITE_SILENCE_S 20
/* A transfer may take this long, plus the time that its bytes take at the least rate. */
#define TRANSFER_BASE_S 30
#define BYTES_PER_SECOND_MIN (32 * KIB)
/* AWS may take minutes to complete an upload. */
#define COMPLETION_S 600

static void on_reply(void *arg, struct http_reply *reply);

static void dispatch_soon(void *arg)
{
    timer_start(((struct s3_client *)arg)->dispatch, 0);
}

static void enqueue(struct s3_exchange *exchange)
{
    exchange->is_queued = true;
    exchange->queued_at_ms = steady_ms();
    TAILQ_INSERT_TAIL(&exchange->client->queue, exchange, in_queue);
    dispatch_soon(exchange->client);
}

static void dequeue(struct s3_exchange *exchange)
{
    if (exchange->is_queued)
        TAILQ_REMOVE(&exchange->client->queue, exchange, in_queue);
    exchange->is_queued = false;
}

static void conclude(struct s3_exchange *exchange)
{
    exchange->query.len = 0;
    exchange->request.then(exchange);
}

/* Sending */

static bool is_wanted(void *arg)
{
    const struct object_call *call = ((const struct s3_exchange *)arg)->call;
    bool only_reads = call->action == CALL_READ || call->action == CALL_LIST;
    return !only_reads || object_call_is_wanted(call);
}

static char *path_of(const struct s3_address *address, const char *key)
{
    struct buf path = {0};
    buf_put_text(&path, address->bucket_path);
    if (key || !path.len)
        buf_put_u8(&path, '/');
    if (key) {
        s3_escape(&path, address->prefix, true);
        s3_escape(&path, key, true);
    }
    return buf_take_text(&path);
}

static void set_limits(const struct s3_exchange *exchange, struct http_order *order)
{
    const struct s3_request *request = &exchange->request;
    size_t size = request->body ? request->body->len : request->range_size;
    bool is_first_read = request->range_size && exchange->attempts == 1;
    order->reply_limit = request->range_size ? MAX(size, ERROR_DOCUMENT_MAX) : DOCUMENT_MAX;
    order->silence_s = is_first_read ? READ_SILENCE_S : WRITE_SILENCE_S;
    order->total_s = TRANSFER_BASE_S + (unsigned)(size / BYTES_PER_SECOND_MIN);
    if (exchange->call->action == CALL_COMPLETE) {
        order->silence_s = COMPLETION_S / 10;
        order->total_s = COMPLETION_S;
    }
}

static void attempt(struct s3_exchange *exchange, const struct s3_key *key)
{
    struct s3_client *client = exchange->client;
    const struct s3_request *request = &exchange->request;
    exchange->sent_at_ms = steady_ms();
    if (exchange->attempts++ == 0)
        exchange->first_sent_at_ms = exchange->sent_at_ms;

    char *path = path_of(&client->address, request->key);
    const char *query = buf_text(&exchange->query);
    struct s3_message message = {
        .method = request->method,
        .path = path,
        .query = query,
        .body_sha256 = exchange->body_sha256,
        .content_md5 = request->body && *exchange->body_md5 ? exchange->body_md5 : NULL,
        .if_none_match = request->is_conditional ? "*" : NULL,
        .range = request->range_size ? request->range : NULL,
    };
    struct buf headers = {0};
    s3_sign(&client->address, key, &message, wall_ms() / 1000, &headers);
    char *url = xasprintf("%s%s%s%s", client->address.origin, path, *query ? "?" : "", query);
    struct http_order order = {.method = request->method,
                               .url = url,
                               .headers = buf_text(&headers),
                               .body = request->body,
                               .is_wanted = is_wanted};
    set_limits(exchange, &order);
    exchange->transfer = http_start(client->http, &order, on_reply, exchange);
    client->in_flight++;
    client->store->counters.requests++;
    free(url);
    buf_free(&headers);
    free(path);
}

/* False if it has to stay in the queue. */
static bool dispatch_one(struct s3_client *client, struct s3_exchange *exchange)
{
    struct object_result *result = &exchange->call->result;
    const struct s3_key *key;
    enum credentials_state state = s3_credentials_get(client->credentials, &key, &result->error);
    if (state == CREDENTIALS_PENDING)
        return false;
    dequeue(exchange);
    uint64_t waited_ms = steady_ms() - MAX(exchange->queued_at_ms, client->answered_at_ms);
    if (state == CREDENTIALS_FAILED) {
        result->status = OBJECT_REFUSED;
    } else if (!is_wanted(exchange) || waited_ms > 2ULL * PATIENCE_MS) {
        (void)fail_object(result, OBJECT_UNAVAILABLE, "%s answers no request",
                          client->address.origin);
    } else {
        attempt(exchange, key);
        return true;
    }
    conclude(exchange);
    return true;
}

static void on_dispatch(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct s3_client *client = arg;
    for (unsigned i = 0; i < IN_FLIGHT_MAX; i++) {
        struct s3_exchange *first = TAILQ_FIRST(&client->queue);
        if (!first || client->in_flight == IN_FLIGHT_MAX || !dispatch_one(client, first))
            return;
    }
    dispatch_soon(client);
}

/* Replies */

static enum s3_remedy judge(struct s3_exchange *exchange, struct http_reply *reply)
{
    const struct s3_request *request = &exchange->request;
    struct object_result *result = &exchange->call->result;
    bool is_success = reply->status / 100 == 2 || (request->range_size && reply->status == 416);
    bool is_content = is_success && request->range_size;
    struct s3_document document = {0};
    bool is_error = !is_content && reply->outcome == HTTP_ANSWERED &&
                    s3_document_parse(reply->body.data, reply->body.len, &document) &&
                    s3_document_is(&document, "Error");

    enum s3_remedy remedy = REMEDY_NONE;
    result->status = OBJECT_OK;
    if (reply->outcome != HTTP_ANSWERED || !is_success || is_error)
        remedy = s3_explain(exchange->client, reply, &document, result);
    else if (!request->take(exchange, reply, &document) && result->status == OBJECT_UNAVAILABLE)
        remedy = REMEDY_RETRY;
    s3_document_free(&document);
    return remedy;
}

static bool should_repeat(struct s3_exchange *exchange, enum s3_remedy remedy)
{
    if (remedy == REMEDY_NEW_KEY && !exchange->has_renewed_key) {
        exchange->has_renewed_key = true;
        return s3_credentials_refused(exchange->client->credentials, exchange->sent_at_ms);
    }
    /* Even a long transfer that breaks gets a second attempt. */
    bool has_time =
        exchange->attempts == 1 || steady_ms() - exchange->first_sent_at_ms < PATIENCE_MS;
    return remedy == REMEDY_RETRY && exchange->attempts < ATTEMPTS_MAX && has_time &&
           is_wanted(exchange);
}

static void on_reply(void *arg, struct http_reply *reply)
{
    struct s3_exchange *exchange = arg;
    struct s3_client *client = exchange->client;
    struct object_counters *counters = &client->store->counters;
    exchange->transfer = NULL;
    client->in_flight--;
    if (reply->outcome == HTTP_ANSWERED)
        client->answered_at_ms = steady_ms();
    counters->bytes_sent += reply->bytes_sent;
    counters->bytes_received += reply->body.len;
    dispatch_soon(client);

    enum s3_remedy remedy = judge(exchange, reply);
    enum object_status status = exchange->call->result.status;
    if ((status == OBJECT_UNAVAILABLE || status == OBJECT_REFUSED) && is_wanted(exchange))
        counters->failed_requests++;
    if (!should_repeat(exchange, remedy)) {
        conclude(exchange);
        return;
    }
    /* The clock's low digits spread out the requests that have failed together. */
    uint64_t pause_ms = (uint64_t)FIRST_PAUSE_MS << (exchange->attempts - 1);
    timer_start(exchange->pause, pause_ms / 2 + steady_us() % pause_ms);
}

static void on_pause_over(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    enqueue(arg);
}

/* Exchanges */

void s3_exchange_init(struct s3_exchange *exchange, struct s3_client *client,
                      struct object_call *call)
{
    *exchange = (struct s3_exchange){.client = client, .call = call};
    exchange->pause = must_exist(evtimer_new(client->store->loop, on_pause_over, exchange));
}

void s3_exchange_destroy(struct s3_exchange *exchange)
{
    dequeue(exchange);
    if (exchange->transfer) {
        http_abort(exchange->transfer);
        exchange->client->in_flight--;
    }
    event_free(exchange->pause);
    buf_free(&exchange->query);
}

void s3_add_parameter(struct s3_exchange *exchange, const char *name, const char *value)
{
    buf_printf(&exchange->query, "%s%s=", exchange->query.len ? "&" : "", name);
    s3_escape(&exchange->query, value, false);
}

void s3_send(struct s3_exchange *exchange, const struct s3_request *request)
{
    exchange->request = *request;
    exchange->attempts = 0;
    if (!request->body || !request->body->len)
        SHA256((const uint8_t *)"", 0, exchange->body_sha256);
    enqueue(exchange);
}

/* The client */

/* A proxy that the environment names is for other hosts. */
static bool is_on_this_host(const char *host)
{
    struct address address;
    struct error unused;
    return address_parse(host, 1, &address, &unused) &&
           (strcmp(address.host, "localhost") == 0 || strcmp(address.host, "::1") == 0 ||
            strncmp(address.host, "127.", 4) == 0);
}

bool s3_client_open(struct s3_client *client, struct object_store *store,
                    const struct archive_config *config, struct error *err)
{
    *client = (struct s3_client){.store = store};
    TAILQ_INIT(&client->queue);
    if (!s3_address_of(config, &client->address, err))
        return false;
    client->http =
        http_client_new(store->loop, config->ca, is_on_this_host(s3_host(&client->address)), err);
    if (!client->http) {
        s3_address_free(&client->address);
        return false;
    }
    client->credentials = s3_credentials_new(store->lane, config, dispatch_soon, client);
    client->dispatch = must_exist(evtimer_new(store->loop, on_dispatch, client));
    return true;
}

void s3_client_close(struct s3_client *client)
{
    event_free(client->dispatch);
    s3_credentials_free(client->credentials);
    http_client_free(client->http);
    s3_address_free(&client->address);
}
