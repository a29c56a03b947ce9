/*
 * Accepts connections, and keeps the list of sessions and the cap on it.
 *
 * The cap counts sessions that have logged in, since only a login shows who is an admin. Those that
 * have not are bounded too, but a newcomer pushes the oldest of them out. So stalled handshakes
 * cannot keep anyone from logging in.
 */
#include "proxy/wire/internal.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/wire/transport/sockets.h"
#include "proxy/wire/transport/tls.h"

#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* Above the cap: */
#define ROOM_FOR_ADMINS 4
#define ROOM_FOR_LOGINS 32
#define ADMIN_SOCKET_SESSIONS_MAX 32

/* A client needs a socket and a binlog file, and must leave enough for the relay's own work. */
#define DESCRIPTORS_PER_CLIENT 2
#define DESCRIPTORS_KEPT 192

#define ACCEPTS_PER_TURN 32
#define ACCEPT_PAUSE_MS 100

struct listen_socket {
    struct listener *listener;
    bool is_admin_socket;
    int fd;
    struct event *acceptable, *pause;
    struct listen_socket *next;
};

struct listener_reload {
    SSL_CTX *tls;
};

/* The list of sessions */

struct session *listener_next(const struct listener *listener, const struct session *previous)
{
    if (!previous)
        return TAILQ_FIRST(&listener->sessions);
    struct session *session =
        previous->state == SESSION_CLOSED ? previous->successor : TAILQ_NEXT(previous, link);
    while (session && session->state == SESSION_CLOSED)
        session = session->successor;
    return session;
}

struct session *listener_find(const struct listener *listener, uint64_t id)
{
    struct session *session = listener_next(listener, NULL);
    while (session && session->id != id)
        session = listener_next(listener, session);
    return session;
}

struct session *listener_find_victim(const struct listener *listener, uint64_t id, enum role role,
                                     const char *user, struct error *err)
{
    struct session *victim = listener_find(listener, id);
    if (!victim) {
        error_set(err, ERROR_NO_SUCH_THREAD, "Unknown thread id: %" PRIu64, id);
        return NULL;
    }
    if (role == ROLE_ADMIN || (!victim->by_admin_socket && strcmp(user, victim->user) == 0))
        return victim;
    error_set(err, ERROR_KILL_DENIED, "You are not owner of thread %u; that needs the admin role",
              victim->id);
    return NULL;
}

const struct listener_stats *listener_stats(const struct listener *listener)
{
    return &listener->stats;
}

void listener_release(struct session *session)
{
    struct listener *listener = session->listener;
    if (session->by_admin_socket) {
        listener->local--;
    } else if (session->state == SESSION_LOGIN) {
        listener->logging_in--;
        listener->stats.failed_logins++;
    } else {
        listener->logged_in--;
    }
    listener->stats.open--;
    session->successor = TAILQ_NEXT(session, link);
    TAILQ_REMOVE(&listener->sessions, session, link);
}

/* Limits */

static size_t connection_cap(const struct listener *listener)
{
    uint64_t for_clients = listener->descriptor_limit > DESCRIPTORS_KEPT
                               ? listener->descriptor_limit - DESCRIPTORS_KEPT
                               : 0;
    return MIN(listener_config(listener)->limits.max_connections,
               MAX(for_clients / DESCRIPTORS_PER_CLIENT, ROOM_FOR_LOGINS));
}

static void read_descriptor_limit(struct listener *listener)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    listener->descriptor_limit = limit.rlim_cur;
    if (connection_cap(listener) < listener_config(listener)->limits.max_connections)
        log_warning("the limit on open files leaves room for only %zu connections: raise it with "
                    "ulimit -n or LimitNOFILE, or lower limits.max_connections",
                    connection_cap(listener));
}

bool listener_admit(struct session *session, enum role role, struct error *err)
{
    struct listener *listener = session->listener;
    size_t cap = connection_cap(listener);
    if (listener->logged_in >= cap + (role == ROLE_ADMIN ? ROOM_FOR_ADMINS : 0)) {
        listener->stats.refused++;
        return fail_code(err, ERROR_TOO_MANY_CONNECTIONS,
                         "Too many connections: the relay takes %zu (limits.max_connections)", cap);
    }
    listener->logging_in--;
    listener->logged_in++;
    return true;
}

static bool is_same_host(const union socket_address *a, const union socket_address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

/* A host that has more than its share of the logins pushes out its own, and nobody else's. */
static bool close_oldest_login(struct listener *listener, const union socket_address *newcomer)
{
    struct session *oldest = NULL, *oldest_own = NULL;
    size_t own = 0;
    for (struct session *session = NULL; (session = listener_next(listener, session));) {
        if (session->state != SESSION_LOGIN)
            continue;
        if (!oldest)
            oldest = session;
        if (newcomer && is_same_host(&session->socket_peer, newcomer) && own++ == 0)
            oldest_own = session;
    }
    if (oldest)
        session_close(own > listener->logging_in / 2 ? oldest_own : oldest,
                      "it had not logged in when its place was needed");
    return oldest != NULL;
}

/* Accepting */

static void refuse_connection(struct listen_socket *socket, int fd, const char *why)
{
    struct buf out = {0};
    uint8_t sequence = 0;
    if (socket->is_admin_socket)
        put_text_error(&out, ERROR_TOO_MANY_CONNECTIONS, why);
    else
        packet_put_error(&out, &sequence, ERROR_TOO_MANY_CONNECTIONS, why);
    send(fd, out.data, out.len, MSG_NOSIGNAL);
    buf_free(&out);
    close(fd);
    socket->listener->stats.refused++;
    log_warning("refused a connection: %s", why);
}

static bool forwards_anyone(const struct users *users)
{
    for (size_t i = 0; i < users->count; i++) {
        if (users->items[i].forward.user)
            return true;
    }
    return false;
}

static struct session *add_session(struct listener *listener, int fd,
                                   const union socket_address *peer)
{
    struct session *session = session_new(listener, fd, peer);
    if (listener->last_id < FORWARDING_FIRST_ID &&
        forwards_anyone(&listener_config(listener)->users))
        listener->last_id = FORWARDING_FIRST_ID - 1;
    /* Clients take 0 for no id. A dump can outlast four billion health checks. */
    do
        session->id = ++listener->last_id;
    while (!session->id || (listener->stats.accepted >= UINT32_MAX - FORWARDING_FIRST_ID &&
                            listener_find(listener, session->id)));
    TAILQ_INSERT_TAIL(&listener->sessions, session, link);
    listener->stats.accepted++;
    listener->stats.open++;
    listener->stats.most_open = MAX(listener->stats.most_open, listener->stats.open);
    session_wake(session);
    return session;
}

static void accept_on_admin_socket(struct listen_socket *socket, int fd)
{
    struct listener *listener = socket->listener;
    if (listener->local >= ADMIN_SOCKET_SESSIONS_MAX) {
        refuse_connection(socket, fd, "Too many connections on the admin socket");
        return;
    }
    struct ucred client = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client, &(socklen_t){sizeof client});

    struct session *session = add_session(listener, fd, NULL);
    listener->local++;
    snprintf(session->user, sizeof session->user, "uid %u", client.uid);
    session->role = ROLE_ADMIN;
    session_begin(session);
}

static void accept_on_port(struct listener *listener, int fd, const union socket_address *peer)
{
    /* A reload may have lowered the cap below the number that are in already. */
    size_t places = MAX(connection_cap(listener), listener->logged_in) + ROOM_FOR_LOGINS;
    if (listener->logged_in + listener->logging_in >= places)
        close_oldest_login(listener, peer);
    sockets_tune(fd);
    listener->logging_in++;
    login_greet(add_session(listener, fd, peer));
}

static int accept_one(const struct listen_socket *socket, union socket_address *peer)
{
    return accept4(socket->fd, &peer->any, &(socklen_t){sizeof *peer},
                   SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void keep_a_spare_descriptor(struct listener *listener)
{
    if (listener->spare_descriptor < 0)
        listener->spare_descriptor = eventfd(0, EFD_CLOEXEC);
}

/* A client waits and there is no descriptor for it. False if nothing can be done about that. */
static bool accept_in_shortage(struct listen_socket *socket)
{
    struct listener *listener = socket->listener;
    if (close_oldest_login(listener, NULL))
        return true;
    if (listener->spare_descriptor < 0)
        return false;
    close(listener->spare_descriptor);
    listener->spare_descriptor = -1;

    union socket_address peer;
    int fd = accept_one(socket, &peer);
    if (fd >= 0 && socket->is_admin_socket)
        accept_on_admin_socket(socket, fd);
    else if (fd >= 0)
        refuse_connection(socket, fd,
                          "Too many connections: the relay has run out of file descriptors");
    keep_a_spare_descriptor(listener);
    return fd >= 0;
}

static void on_accept_failure(struct listen_socket *socket, int cause)
{
    if (cause == EAGAIN || cause == EINTR || cause == ECONNABORTED)
        return;
    if ((cause == EMFILE || cause == ENFILE) && accept_in_shortage(socket))
        return;
    /* The client stays in the queue, so trying again at once would spin. */
    log_warning("cannot accept a connection: %s", strerror(cause));
    event_del(socket->acceptable);
    timer_start(socket->pause, ACCEPT_PAUSE_MS);
}

static void on_acceptable(UNUSED evutil_socket_t listening, UNUSED short what, void *arg)
{
    struct listen_socket *socket = arg;
    keep_a_spare_descriptor(socket->listener);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        union socket_address peer = {0};
        int fd = accept_one(socket, &peer);
        if (fd < 0) {
            /* Later failures say nothing: a lack of descriptors shows even if nobody waits. */
            if (i == 0)
                on_accept_failure(socket, errno);
            return;
        }
        if (socket->is_admin_socket)
            accept_on_admin_socket(socket, fd);
        else
            accept_on_port(socket->listener, fd, &peer);
    }
}

static void on_pause_over(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct listen_socket *socket = arg;
    event_add(socket->acceptable, NULL);
}

/* Start, reload and end */

static void add_socket(struct listener *listener, int fd, bool is_admin_socket)
{
    struct event_base *loop = listener->host.loop;
    struct listen_socket *socket = xmalloc(sizeof *socket);
    *socket = (struct listen_socket){
        .listener = listener,
        .is_admin_socket = is_admin_socket,
        .fd = fd,
        .acceptable = must_exist(event_new(loop, fd, EV_READ | EV_PERSIST, on_acceptable, socket)),
        .pause = must_exist(evtimer_new(loop, on_pause_over, socket)),
        .next = listener->sockets,
    };
    listener->sockets = socket;
    event_add(socket->acceptable, NULL);
}

static bool open_sockets(struct listener *listener, const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->listen.count; i++) {
        int fds[SOCKETS_PER_ADDRESS];
        size_t count = sockets_listen(&config->listen.items[i], fds, err);
        if (!count)
            return fail_wrap(err, "the key `listen`");
        while (count)
            add_socket(listener, fds[--count], false);
    }
    int fd = admin_socket_listen(config->data_dir, err);
    if (fd < 0)
        return false;
    add_socket(listener, fd, true);
    listener->admin_socket = xasprintf("%s/" ADMIN_SOCKET_NAME, config->data_dir);
    return true;
}

struct listener *listener_start(const struct listener_host *host, struct error *err)
{
    const struct config *config = *host->config;
    struct listener *listener = xcalloc(1, sizeof *listener);
    listener->host = *host;
    listener->spare_descriptor = -1;
    turns_start(listener);
    listener->compressor = compressor_new();
    TAILQ_INIT(&listener->sessions);
    read_descriptor_limit(listener);
    keep_a_spare_descriptor(listener);

    listener->tls = tls_server_context_new(config, err);
    bool ok = listener->tls &&
              (RAND_bytes(listener->decoy_key, sizeof listener->decoy_key) == 1 ||
               fail(err, "OpenSSL has no random numbers")) &&
              open_sockets(listener, config, err);
    if (!ok) {
        listener_free(listener);
        return NULL;
    }
    for (size_t i = 0; i < config->listen.count; i++)
        log_info("listening on %s", address_format(&config->listen.items[i]).text);
    return listener;
}

void listener_keep_admin_socket(struct listener *listener)
{
    free(listener->admin_socket);
    listener->admin_socket = NULL;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    while (listener->sockets) {
        struct listen_socket *socket = listener->sockets;
        listener->sockets = socket->next;
        event_free(socket->acceptable);
        event_free(socket->pause);
        close(socket->fd);
        free(socket);
    }
    if (listener->admin_socket)
        unlink(listener->admin_socket);
    for (struct session *session = NULL; (session = listener_next(listener, session));)
        session_close(session, "the relay is stopping");
    if (listener->spare_descriptor >= 0)
        close(listener->spare_descriptor);
    turns_free(listener);
    SSL_CTX_free(listener->tls);
    compressor_free(listener->compressor);
    free(listener->admin_socket);
    free(listener);
}

SSL_CTX *listener_tls(const struct listener *listener)
{
    return listener->tls;
}

int64_t listener_certificate_expiry(const struct listener *listener)
{
    struct tm end;
    const X509 *certificate = SSL_CTX_get0_certificate(listener->tls);
    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end) ? timegm(&end) : 0;
}

struct listener_reload *listener_prepare_reload(const struct config *config, struct error *err)
{
    struct listener_reload reload = {tls_server_context_new(config, err)};
    return reload.tls ? xmemdup(&reload, sizeof reload) : NULL;
}

/* Why a session that has logged in may not stay, or NULL. */
static const char *review_access(struct session *session)
{
    const struct user *user = config_find_user(listener_config(session->listener), session->user);
    if (!user)
        return "its user was removed";
    if (!user_allows_host(user, &session->socket_peer.any))
        return "its host is no longer among its user's";
    session->role = user->role;
    handlers_of(session)->new_role(session);
    if (session->state == SESSION_STREAMING && user->role < ROLE_REPLICA)
        return "its user may no longer stream";
    return NULL;
}

void listener_commit_reload(struct listener *listener, struct listener_reload *reload)
{
    SSL_CTX_free(listener->tls); /* each connection holds a reference of its own */
    listener->tls = reload->tls;
    free(reload);

    for (struct session *session = NULL; (session = listener_next(listener, session));) {
        bool has_user = !session->by_admin_socket && session->state != SESSION_LOGIN;
        const char *objection = has_user ? review_access(session) : NULL;
        if (objection) {
            log_info("closing the connection of %s: %s", session_name(session).text, objection);
            session_close(session, objection);
        } else if (session->exchange) {
            session_wake(session); /* to see its new deadline */
        }
    }
}
