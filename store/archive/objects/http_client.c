/* Drives libcurl's multi interface from the loop's sockets and timers. */
#include "store/archive/objects/http_client.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/version.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <string.h>

#define CONNECT_TIMEOUT_S 5L
#define IDLE_CONNECTIONS_MAX 32L
/* AWS closes a connection after about 20 idle seconds, and a request may cross that close. */
#define IDLE_TIME_MAX_S 15L
#define RECEIVE_BUFFER_SIZE (128 * 1024L)

struct http_client {
    struct event_base *loop;
    CURLM *multi;
    struct event *timer;
    char *ca;
    bool is_direct;
};

struct http_transfer {
    struct http_client *client;
    CURL *easy;
    struct curl_slist *headers;
    struct http_order order;
    struct http_reply reply;
    char cause[CURL_ERROR_SIZE];
    http_done_fn *done;
    void *arg;
};

void http_abort(struct http_transfer *transfer)
{
    curl_multi_remove_handle(transfer->client->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    buf_free(&transfer->reply.body);
    free(transfer);
}

static void end_transfer(struct http_transfer *transfer, CURLcode code)
{
    struct http_reply *reply = &transfer->reply;
    curl_off_t sent = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(transfer->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    reply->bytes_sent = (uint64_t)sent;
    reply->cause = *transfer->cause ? transfer->cause : curl_easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        reply->outcome = HTTP_UNTRUSTED;
    else if (code != CURLE_OK && reply->outcome != HTTP_TOO_LONG)
        reply->outcome = HTTP_BROKEN;
    transfer->done(transfer->arg, reply);
    http_abort(transfer);
}

static void act(struct http_client *client, curl_socket_t socket, int events)
{
    int count;
    curl_multi_socket_action(client->multi, socket, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        if (message->msg == CURLMSG_DONE)
            end_transfer((struct http_transfer *)transfer, message->data.result);
    }
}

static void on_socket_ready(evutil_socket_t socket, short what, void *arg)
{
    act(arg, socket,
        (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *arg)
{
    act(arg, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy UNUSED, curl_socket_t socket, int what, void *arg, void *watched)
{
    struct http_client *client = arg;
    if (watched)
        event_free(watched);
    if (what == CURL_POLL_REMOVE)
        return 0;
    int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event = must_exist(
        event_new(client->loop, socket, (short)(events | EV_PERSIST), on_socket_ready, client));
    event_add(event, NULL);
    curl_multi_assign(client->multi, socket, event);
    return 0;
}

static int set_timer(CURLM *multi UNUSED, long after_ms, void *arg)
{
    struct http_client *client = arg;
    if (after_ms < 0)
        event_del(client->timer);
    else
        timer_start(client->timer, (uint64_t)after_ms);
    return 0;
}

struct http_client *http_client_new(struct event_base *loop, const char *ca, bool is_direct,
                                    struct error *err)
{
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK) {
        error_set(err, 0, "cannot start libcurl: %s", curl_easy_strerror(code));
        return NULL;
    }
    struct http_client *client = xmalloc(sizeof *client);
    *client = (struct http_client){
        .loop = loop,
        .multi = must_exist(curl_multi_init()),
        .timer = must_exist(evtimer_new(loop, on_timer, client)),
        .ca = ca ? xstrdup(ca) : NULL,
        .is_direct = is_direct,
    };
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, IDLE_CONNECTIONS_MAX);
    return client;
}

void http_client_free(struct http_client *client)
{
    curl_multi_cleanup(client->multi);
    curl_global_cleanup();
    event_free(client->timer);
    free(client->ca);
    free(client);
}

const char *http_reply_header(const struct http_reply *reply, const char *name)
{
    struct curl_header *header;
    CURLHcode code = curl_easy_header(reply->transfer->easy, name, 0, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : NULL;
}

/* A buffer that grew by doubling would take up to twice the memory, and be copied as often. */
static void reserve_body(struct http_transfer *transfer)
{
    curl_off_t length = -1;
    curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (length > 0 && (uint64_t)length <= transfer->order.reply_limit)
        transfer->reply.body =
            (struct buf){.data = xmalloc((size_t)length), .capacity = (size_t)length};
}

static size_t on_body(char *bytes, size_t one UNUSED, size_t size, void *arg)
{
    struct http_transfer *transfer = arg;
    struct buf *body = &transfer->reply.body;
    if (size > transfer->order.reply_limit - body->len) {
        transfer->reply.outcome = HTTP_TOO_LONG;
        return 0;
    }
    if (!body->data)
        reserve_body(transfer);
    buf_put(body, bytes, size);
    return size;
}

static int on_progress(void *arg, curl_off_t a UNUSED, curl_off_t b UNUSED, curl_off_t c UNUSED,
                       curl_off_t d UNUSED)
{
    const struct http_transfer *transfer = arg;
    return !transfer->order.is_wanted(transfer->arg);
}

static struct curl_slist *list_headers(const char *lines)
{
    /* An empty value takes away a header that libcurl would add. */
    char *all = xasprintf("%sExpect:\nContent-Type:\n", lines), *rest = all;
    struct curl_slist *list = NULL;
    for (const char *line; *(line = strsep(&rest, "\n"));)
        list = must_exist(curl_slist_append(list, line));
    free(all);
    return list;
}

static void set_connection_options(const struct http_client *client, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    /* Ranges in flight are faster on a connection each than as streams of one. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, IDLE_TIME_MAX_S);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, RECEIVE_BUFFER_SIZE);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Without this, the end of a transfer waits for its name lookup. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    if (client->is_direct)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    /* libcurl parses the authorities once for all connections only if it is given no folder. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, (char *)NULL);
    if (client->ca)
        curl_easy_setopt(easy, CURLOPT_CAINFO, client->ca);
}

struct http_transfer *http_start(struct http_client *client, const struct http_order *order,
                                 http_done_fn *done, void *arg)
{
    CURL *easy = must_exist(curl_easy_init());
    struct http_transfer *transfer = xmalloc(sizeof *transfer);
    *transfer = (struct http_transfer){.client = client,
                                       .easy = easy,
                                       .headers = list_headers(order->headers),
                                       .order = *order,
                                       .reply.transfer = transfer,
                                       .done = done,
                                       .arg = arg};
    set_connection_options(client, easy);
    curl_easy_setopt(easy, CURLOPT_URL, order->url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, order->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "binrelay/" BINRELAY_VERSION);
    if (order->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)order->body->len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS,
                         order->body->len ? (const char *)order->body->data : "");
    }
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)order->silence_s);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)order->total_s);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->cause);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    if (curl_multi_add_handle(client->multi, easy) != CURLM_OK)
        abort(); /* with a new handle, it fails only for lack of memory */
    return transfer;
}
