/*
 * Connects to a server and logs in:
 *
 *     lookup > connect > greeting > [TLS request > TLS] > response > [more of the method] > OK
 *
 * The name lookup, TLS files and key derivations block, so all of it runs on a worker. The loop
 * keeps the deadline, and interrupts the worker by shutting its socket down.
 */
#include "common/client/sql_login.h"

#include "common/client/sql_auth.h"
#include "common/client/sql_tls.h"
#include "common/clock.h"
#include "common/lane.h"
#include "common/mem.h"
#include "common/protocol/packet.h"

#include <errmsg.h>
#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#define LOGIN_PACKET_MAX (4 * KIB) /* the largest is an RSA key: under 3 KiB for 16,384 bits */
#define GREETING_MAX KIB

struct sql_attempt {
    /* Only the loop touches these. */
    struct event_base *loop;
    struct jobs jobs;
    struct event *deadline;
    sql_attempt_fn *done;
    void *arg;

    /* These do not change. */
    struct address address;
    char *user, *password;
    struct tls_options tls;
    enum compression_method compress;
    uint64_t timeout_ms;
    struct login_wishes wishes;

    pthread_mutex_t lock; /* guards `is_cancelled`, and changes of `channel.fd` */
    bool is_cancelled;

    /* The worker has these until it finishes. */
    struct channel channel;
    uint8_t sequence;
    uint8_t input[LOGIN_PACKET_MAX];
    struct sql_greeting greeting;
    uint16_t status; /* of the OK */
    bool succeeded;
    struct error err;
};

/* Connecting */

/* Closes the last socket. Returns false if the loop has cancelled the attempt. */
static bool replace_socket(struct sql_attempt *attempt, int fd)
{
    pthread_mutex_lock(&attempt->lock);
    if (attempt->channel.fd >= 0)
        close(attempt->channel.fd);
    attempt->channel.fd = fd;
    bool may_go_on = !attempt->is_cancelled;
    pthread_mutex_unlock(&attempt->lock);
    return may_go_on;
}

static bool await_socket(int fd, short events, int timeout_ms)
{
    int ready;
    do
        ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* Returns 0 or an errno. A shutdown only stops a connect that has begun, hence the order. */
static int try_address(struct sql_attempt *attempt, const struct addrinfo *address, int timeout_ms)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    int status = connect(fd, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (!replace_socket(attempt, fd))
        return ECANCELED;
    if (status != EINPROGRESS)
        return status;
    if (!await_socket(fd, POLLOUT, timeout_ms))
        return ETIMEDOUT;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &status, &(socklen_t){sizeof status}) ? errno
                                                                                      : status;
}

/* Each address but the last gets a share of the time, so that a silent one cannot use it all. */
static int try_addresses(struct sql_attempt *attempt, const struct addrinfo *first)
{
    size_t count = 1;
    for (const struct addrinfo *address = first->ai_next; address; address = address->ai_next)
        count++;
    int share_ms = (int)MIN(attempt->timeout_ms / count, INT_MAX);
    for (const struct addrinfo *address = first;; address = address->ai_next) {
        int status = try_address(attempt, address, address->ai_next ? share_ms : -1);
        if (status == 0 || status == ECANCELED || !address->ai_next)
            return status;
    }
}

/* A query may have hours to run, but a link that drops its packets is noticed within a minute. */
static void tune_socket(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){30}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){10}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){3}, sizeof(int));
}

static bool connect_to_server(struct sql_attempt *attempt, struct error *err)
{
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", attempt->address.port);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int status = getaddrinfo(attempt->address.host, port, &wanted, &found);
    if (status != 0)
        return fail_code(err, CR_UNKNOWN_HOST, "the lookup of the host failed: %s",
                         status == EAI_SYSTEM ? strerror(errno) : gai_strerror(status));
    status = try_addresses(attempt, found);
    freeaddrinfo(found);
    if (status == EMFILE || status == ENFILE)
        return fail_code(err, CR_SOCKET_CREATE_ERROR,
                         "the relay has no file descriptor left; raise its limit");
    if (status != 0)
        return fail_code(err, CR_CONNECTION_ERROR, "%s", strerror(status));
    tune_socket(attempt->channel.fd);
    return true;
}

/* Packets */

/* Waits for `events` if the channel asks for that. Returns false if it has failed. */
static bool may_go_on(const struct channel *channel, enum channel_status status, short events,
                      struct error *err)
{
    if (status == CHANNEL_AGAIN)
        await_socket(channel->fd, events, -1);
    if (status == CHANNEL_OK || status == CHANNEL_AGAIN)
        return true;
    /* In TLS 1.3 a client learns only after its handshake that its certificate was refused. */
    bool is_tls_failure = status == CHANNEL_FAILED && channel->tls;
    err->code = is_tls_failure ? CR_SSL_CONNECTION_ERROR : CR_SERVER_LOST;
    return fail_wrap(err, "lost the connection during the login");
}

/* It takes no byte too many, so nothing that came before the TLS handshake is read after it. */
static bool receive_bytes(struct channel *channel, uint8_t *bytes, size_t size, struct error *err)
{
    for (size_t done = 0, moved; done < size; done += moved) {
        enum channel_status status = channel_read(channel, bytes + done, size - done, &moved, err);
        if (!may_go_on(channel, status, POLLIN, err))
            return false;
    }
    return true;
}

/* The payload is valid until the next call. */
static bool receive_packet(struct sql_attempt *attempt, size_t size_max, struct reader *payload,
                           struct error *err)
{
    uint8_t header[PACKET_HEADER_SIZE];
    if (!receive_bytes(&attempt->channel, header, sizeof header, err))
        return false;
    size_t size = load_u24(header);
    if (size > size_max)
        return sql_fail_not_a_server(err);
    if (!receive_bytes(&attempt->channel, attempt->input, size, err))
        return false;
    *payload = reader_over(attempt->input, size);
    bool is_in_turn = header[PACKET_HEADER_SIZE - 1] == attempt->sequence++;
    return is_in_turn || (size && attempt->input[0] == PACKET_ERROR) || sql_fail_not_a_server(err);
}

static bool send_packet(struct sql_attempt *attempt, const struct buf *payload, struct error *err)
{
    struct channel *channel = &attempt->channel;
    struct buf packet = {0};
    buf_reserve(&packet, PACKET_HEADER_SIZE + payload->len);
    packet_put(&packet, &attempt->sequence, payload->data, payload->len);
    bool ok = true;
    for (size_t done = 0, moved; ok && done < packet.len; done += moved) {
        enum channel_status status =
            channel_write(channel, packet.data + done, packet.len - done, &moved, err);
        /* A server that has hung up may have said why, which the next read finds. */
        if (status == CHANNEL_CLOSED)
            break;
        ok = may_go_on(channel, status, POLLOUT, err);
    }
    explicit_bzero(packet.data, packet.len);
    buf_free(&packet);
    return ok;
}

/* The steps */

static bool take_greeting(struct sql_attempt *attempt, struct reader packet, struct error *err)
{
    struct sql_greeting *greeting = &attempt->greeting;
    if (!sql_parse_greeting(packet, greeting, err))
        return false;
    greeting->compress = compression_choose(attempt->compress, greeting->capabilities);
    return true;
}

static bool start_tls(struct sql_attempt *attempt, struct error *err)
{
    SSL *tls = sql_tls_new(&attempt->tls, err);
    if (!tls)
        return false;
    struct buf request = {0};
    sql_put_tls_request(&request, &attempt->greeting, &attempt->wishes);
    bool ok = send_packet(attempt, &request, err);
    buf_free(&request);
    channel_use_tls(&attempt->channel, tls);
    return ok &&
           sql_tls_connect(tls, attempt->channel.fd, attempt->tls.mode, attempt->address.host, err);
}

static bool negotiate_tls(struct sql_attempt *attempt, struct error *err)
{
    if (attempt->tls.mode == TLS_MODE_DISABLED)
        return true;
    if (attempt->greeting.capabilities & CAN_TLS)
        return start_tls(attempt, err);
    return attempt->tls.mode == TLS_MODE_PREFERRED ||
           fail_code(err, CR_SSL_CONNECTION_ERROR,
                     "TLS is required, but the server does not offer it; give the server a "
                     "certificate, or lower the TLS mode");
}

static bool send_response(struct sql_attempt *attempt, const struct sql_auth *auth,
                          struct error *err)
{
    struct buf response = {0};
    sql_put_response(&response, &attempt->greeting, &attempt->wishes, auth->is_tls, attempt->user,
                     auth->method, &auth->reply);
    bool ok = send_packet(attempt, &response, err);
    buf_free(&response);
    return ok;
}

static bool authenticate(struct sql_attempt *attempt, struct error *err)
{
    struct sql_auth auth = {.password = attempt->password, .is_tls = attempt->channel.tls != NULL};
    bool ok = sql_auth_begin(&auth, &attempt->greeting, err) && send_response(attempt, &auth, err);
    while (ok && auth.status != SQL_AUTH_DONE) {
        struct reader packet = {0};
        ok = receive_packet(attempt, LOGIN_PACKET_MAX, &packet, err) &&
             sql_auth_take_packet(&auth, packet, err) &&
             (auth.status != SQL_AUTH_SEND || send_packet(attempt, &auth.reply, err));
        if (auth.status == SQL_AUTH_DONE)
            attempt->status = packet_ok_status(packet.at, packet.left);
    }
    sql_auth_free(&auth);
    return ok;
}

static void run_attempt(void *arg)
{
    struct sql_attempt *attempt = arg;
    struct error *err = &attempt->err;
    struct reader greeting = {0};
    /* Unusable files are found first: a server blocks a host that keeps breaking logins off. */
    attempt->succeeded =
        (attempt->tls.mode < TLS_MODE_REQUIRED || sql_tls_check_files(&attempt->tls, err)) &&
        connect_to_server(attempt, err) && receive_packet(attempt, GREETING_MAX, &greeting, err) &&
        take_greeting(attempt, greeting, err) && negotiate_tls(attempt, err) &&
        authenticate(attempt, err);
}

/* The loop's side */

static void release_attempt(void *arg)
{
    struct sql_attempt *attempt = arg;
    SSL_free(attempt->channel.tls);
    if (attempt->channel.fd >= 0)
        close(attempt->channel.fd);
    pthread_mutex_destroy(&attempt->lock);
    explicit_bzero(attempt->password, strlen(attempt->password));
    free(attempt->password);
    free(attempt->user);
    free(attempt->tls.ca);
    free(attempt->tls.cert);
    free(attempt->tls.key);
    free(attempt);
}

void sql_attempt_cancel(struct sql_attempt *attempt)
{
    event_free(attempt->deadline);
    pthread_mutex_lock(&attempt->lock);
    attempt->is_cancelled = true;
    if (attempt->channel.fd >= 0)
        shutdown(attempt->channel.fd, SHUT_RDWR);
    pthread_mutex_unlock(&attempt->lock);
    free_later(attempt->loop, &attempt->jobs, release_attempt, attempt);
}

static void fail_attempt(struct sql_attempt *attempt, const struct error *failure)
{
    sql_attempt_cancel(attempt);
    attempt->done(attempt->arg, NULL, NULL, failure);
}

static struct sql_peer describe_peer(const struct sql_greeting *greeting, const SSL *tls)
{
    struct sql_peer peer = {
        .flavour = greeting->capabilities & CAN_BE_MYSQL ? FLAVOUR_MYSQL : FLAVOUR_MARIADB,
        .connection_id = greeting->connection_id,
        .compress = greeting->compress,
    };
    text_copy(peer.version, sizeof peer.version, greeting->version);
    if (tls) {
        text_copy(peer.tls_version, sizeof peer.tls_version, SSL_get_version(tls));
        text_copy(peer.tls_cipher, sizeof peer.tls_cipher, SSL_get_cipher_name(tls));
    }
    return peer;
}

static void on_finished(void *arg)
{
    struct sql_attempt *attempt = arg;
    if (!attempt->succeeded) {
        fail_attempt(attempt, &attempt->err);
        return;
    }
    struct channel channel = attempt->channel;
    struct sql_peer peer = describe_peer(&attempt->greeting, channel.tls);
    peer.status = attempt->status;
    attempt->channel = (struct channel){.fd = -1};
    sql_attempt_cancel(attempt);
    attempt->done(attempt->arg, &channel, &peer, NULL);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sql_attempt *attempt = arg;
    struct error err;
    error_set(&err, CR_CONN_HOST_ERROR, "the server did not complete a login within %" PRIu64 " ms",
              attempt->timeout_ms);
    fail_attempt(attempt, &err);
}

static char *copy_path(const char *path)
{
    return path ? xstrdup(path) : NULL;
}

struct sql_attempt *sql_attempt_start(struct event_base *loop, struct lane *lane,
                                      const struct sql_login *login, sql_attempt_fn *done,
                                      void *arg)
{
    struct sql_attempt *attempt = xmalloc(sizeof *attempt);
    *attempt = (struct sql_attempt){
        .loop = loop,
        .deadline = must_exist(evtimer_new(loop, on_deadline, attempt)),
        .done = done,
        .arg = arg,
        .address = login->address,
        .user = xstrdup(login->user),
        .password = xstrdup(login->password ? login->password : ""),
        .compress = login->compress,
        .timeout_ms = login->timeout_ms,
        .channel = {.fd = -1},
    };
    attempt->wishes =
        login->wishes ? *login->wishes : (struct login_wishes){.collation = UTF8MB4_GENERAL_CI};
    const struct tls_options *tls = login->tls;
    if (tls)
        attempt->tls = (struct tls_options){tls->mode, copy_path(tls->ca), copy_path(tls->cert),
                                            copy_path(tls->key)};
    pthread_mutex_init(&attempt->lock, NULL);
    timer_start(attempt->deadline, login->timeout_ms);
    jobs_add(&attempt->jobs, lane_submit(lane, run_attempt, on_finished, attempt));
    return attempt;
}
