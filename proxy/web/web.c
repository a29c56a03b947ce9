/*
 * The life of a request on web.listen. Requests take turns: one of them makes one step in a turn of
 * the loop, so browsers together cost a replica no more than one statement does. An answer is
 * complete before it is sent, so a slow reader holds no statement open.
 */
#include "proxy/web/web.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/http/port.h"
#include "proxy/web/assets.h"
#include "proxy/web/gate.h"
#include "proxy/web/listing.h"
#include "proxy/web/route.h"
#include "proxy/wire/codec/escape.h"
#include "proxy/wire/listener.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netdb.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/queue.h>

/* Each may hold an answer of LISTING_SIZE_MAX, until that is read. */
#define LISTINGS_MAX 16
#define STATEMENT_TIME_MS 30000
#define READING_TIME_MS 20000

#define JSON "application/json"
/* The page runs only its own files, talks only to the relay, and is shown in no frame. */
#define CONTENT_POLICY                                                                  \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'"

enum {
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_TIMED_OUT = 504,
};

enum web_step {
    WEB_LOGGING_IN,
    WEB_DENIED, /* and not told yet */
    WEB_RUNNING,
    WEB_ANSWERED,
};

/* It lives as long as its connection. */
struct web_request {
    struct web *web;
    struct evhttp_request *http; /* NULL once it is answered */
    char host[INET6_ADDRSTRLEN];
    enum web_step step;
    struct event *timer; /* the login's delay, and then the statement's deadline */
    bool is_queued;
    TAILQ_ENTRY(web_request) link;

    char *user; /* NULL unless it counts among the listings */
    struct sql_session *sql;
    struct json_listing listing;
};

struct web {
    struct web_host host;
    struct http_port *port; /* or NULL */
    struct gate gate;
    size_t listing_count;
    TAILQ_HEAD(, web_request) queue;
    struct event *next_turn;
};

static const char *header_of(const struct web_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request->http), name);
}

/* Answers */

static void add_header(const struct web_request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request->http), name, value);
}

static void answer(struct web_request *request, int status, const char *content_type,
                   const void *body, size_t size)
{
    struct evhttp_request *http = request->http;
    add_header(request, "Content-Security-Policy", CONTENT_POLICY);
    add_header(request, "Cache-Control", "no-store");
    add_header(request, "Referrer-Policy", "no-referrer");
    evbuffer_add(evhttp_request_get_output_buffer(http), body, size);
    event_del(request->timer);
    sql_session_free(request->sql);
    request->sql = NULL;
    buf_free(&request->listing.json);
    request->http = NULL;
    request->step = WEB_ANSWERED;
    http_reply(http, status, content_type);
}

static void refuse(struct web_request *request, int status, int code, const char *message)
{
    struct buf body = {0};
    put_json_error(&body, code, message);
    answer(request, status, JSON, body.data, body.len);
    buf_free(&body);
}

static void answer_failure(struct web_request *request, const struct error *failure)
{
    int status = failure->code == ERROR_PRIVILEGE_NEEDED ? STATUS_FORBIDDEN
                 : failure->code == ERROR_NO_SUCH_TABLE  ? HTTP_NOTFOUND
                                                         : HTTP_BADREQUEST;
    refuse(request, status, failure->code, failure->message);
}

static void ask_for_login(struct web_request *request)
{
    add_header(request, "WWW-Authenticate", "Basic realm=\"binrelay\", charset=\"UTF-8\"");
    refuse(request, STATUS_UNAUTHORIZED, ERROR_ACCESS_DENIED,
           "Access denied; log in as one of the relay's users");
}

/* Turns */

static void enqueue(void *arg)
{
    struct web_request *request = arg;
    if (!request->is_queued)
        TAILQ_INSERT_TAIL(&request->web->queue, request, link);
    request->is_queued = true;
    timer_start(request->web->next_turn, 0);
}

static void dequeue(struct web_request *request)
{
    if (request->is_queued)
        TAILQ_REMOVE(&request->web->queue, request, link);
    request->is_queued = false;
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct web_request *request = arg;
    if (request->step == WEB_RUNNING)
        refuse(
            request, STATUS_TIMED_OUT, ERROR_INTERRUPTED,
            "The statement has taken more than 30 seconds; ask for a shorter time or fewer tables");
    else
        enqueue(request);
}

/* The API */

static void start_statement(struct web_request *request, const struct user *user,
                            struct api_route *route)
{
    struct web *web = request->web;
    web->listing_count++;
    request->user = xstrdup(user->name);
    struct caller caller = {
        .role = user->role,
        .sink = &listing_sink,
        .arg = &request->listing,
        .name = "the status page",
        .user = request->user,
        .host = request->host,
        .database = "",
    };
    request->sql = sql_session_new(web->host.language, &caller);
    request->step = WEB_RUNNING;
    timer_start(request->timer, STATEMENT_TIME_MS);
    http_port_favour(web->port, request->http, STATEMENT_TIME_MS + READING_TIME_MS);
    const char *text = buf_text(&route->statement);
    sql_execute_prepared(request->sql, text, strlen(text), route->values, route->value_count);
}

static void go_on_with_statement(struct web_request *request)
{
    struct json_listing *listing = &request->listing;
    if (listing->state == LISTING_YIELDED) {
        listing->state = LISTING_WAITING;
        sql_resume(request->sql);
    } else if (listing->state == LISTING_COMPLETE) {
        http_port_favour(request->web->port, request->http, READING_TIME_MS);
        answer(request, HTTP_OK, JSON, listing->json.data, listing->json.len);
    } else if (listing->state == LISTING_FAILED) {
        answer_failure(request, &listing->failure);
    }
}

/* A browser adds the password also to a request that another site has made it send. */
static bool is_from_another_site(const struct web_request *request)
{
    const char *site = header_of(request, "Sec-Fetch-Site");
    return site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
}

static void serve(struct web_request *request, const struct user *user)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request->http);
    const char *path = evhttp_uri_get_path(uri) ? evhttp_uri_get_path(uri) : "";
    const struct asset *asset = asset_find(path);
    struct api_route route = {0};
    struct error err;
    if (asset)
        answer(request, HTTP_OK, asset->content_type, asset->start,
               (size_t)(asset->end - asset->start));
    else if (!route_parse(&route, path, evhttp_uri_get_query(uri), &err))
        answer_failure(request, &err);
    else if (is_from_another_site(request))
        refuse(request, STATUS_FORBIDDEN, ERROR_ACCESS_DENIED,
               "Another site has sent this request");
    else if (request->web->listing_count == LISTINGS_MAX)
        refuse(request, HTTP_SERVUNAVAIL, ERROR_TOO_MANY_CONNECTIONS,
               "Too many listings are under way; try again");
    else
        start_statement(request, user, &route);
    route_free(&route);
}

/* The login */

static bool lacks_certificate(const struct web_request *request)
{
    const SSL *tls = bufferevent_openssl_get_ssl(
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request->http)));
    return tls && (*request->web->host.config)->tls.ca && !SSL_get0_peer_certificate(tls);
}

static void log_in(struct web_request *request)
{
    struct web *web = request->web;
    const struct sockaddr *peer =
        evhttp_connection_get_addr(evhttp_request_get_connection(request->http));
    uint64_t delay_ms = gate_delay_ms(&web->gate, peer);
    if (delay_ms) {
        timer_start(request->timer, delay_ms);
        return;
    }
    const struct user *user =
        gate_user(*web->host.config, header_of(request, "Authorization"), peer);
    if (user) {
        serve(request, user);
        return;
    }
    log_warning("a login from %s on web.listen is denied", request->host);
    gate_note_failure(&web->gate, peer);
    request->step = WEB_DENIED;
    timer_start(request->timer, GATE_DELAY_MS);
}

static void on_next_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct web *web = arg;
    struct web_request *request = TAILQ_FIRST(&web->queue);
    if (!request)
        return;
    dequeue(request);
    if (!TAILQ_EMPTY(&web->queue))
        timer_start(web->next_turn, 0);
    if (request->step == WEB_LOGGING_IN)
        log_in(request);
    else if (request->step == WEB_DENIED)
        ask_for_login(request);
    else if (request->step == WEB_RUNNING)
        go_on_with_statement(request);
}

/* The life cycle */

/* evhttp parts an unanswered request from a connection that fails, and leaves it to us. */
static void on_close(UNUSED struct evhttp_connection *connection, void *arg)
{
    struct web_request *request = arg;
    if (request->http && !evhttp_request_get_connection(request->http))
        evhttp_request_free(request->http);
    sql_session_free(request->sql);
    dequeue(request);
    request->web->listing_count -= request->user != NULL;
    json_listing_free(&request->listing);
    event_free(request->timer);
    free(request->user);
    free(request);
}

static void on_request(struct evhttp_request *http, void *web_arg)
{
    struct web *web = web_arg;
    struct evhttp_connection *connection = evhttp_request_get_connection(http);
    struct web_request *request = xmalloc(sizeof *request);
    *request = (struct web_request){
        .web = web,
        .http = http,
        .timer = must_exist(evtimer_new(web->host.loop, on_timer, request)),
        .listing = {.changed = enqueue, .arg = request},
    };
    getnameinfo(evhttp_connection_get_addr(connection), sizeof(struct sockaddr_in6), request->host,
                sizeof request->host, NULL, 0, NI_NUMERICHOST);
    evhttp_connection_set_closecb(connection, on_close, request);
    if (lacks_certificate(request))
        refuse(request, STATUS_FORBIDDEN, ERROR_ACCESS_DENIED,
               "Access denied: this relay asks for a client certificate (tls.ca)");
    else if (!header_of(request, "Authorization"))
        ask_for_login(request);
    else
        enqueue(request);
}

static SSL_CTX *get_tls(void *arg)
{
    const struct web *web = arg;
    return listener_tls(*web->host.listener);
}

struct web *web_start(struct web_host host, struct error *err)
{
    const struct config *config = *host.config;
    struct web *web = xcalloc(1, sizeof *web);
    web->host = host;
    TAILQ_INIT(&web->queue);
    web->next_turn = must_exist(evtimer_new(host.loop, on_next_turn, web));
    if (!config->web.listen.port)
        return web;
    struct http_port_host port_host = {host.loop, "web.listen", on_request,
                                       config->web.tls ? get_tls : NULL, web};
    if (!(web->port = http_port_open(port_host, &config->web.listen, err))) {
        web_free(web);
        return NULL;
    }
    log_info("serving the status page on %s://%s/", config->web.tls ? "https" : "http",
             address_format(&config->web.listen).text);
    return web;
}

void web_free(struct web *web)
{
    if (!web)
        return;
    http_port_close(web->port);
    event_free(web->next_turn);
    free(web);
}
