/*
 * Moves the bytes of one connection, and hands each whole request on.
 *
 * A session sends all of one answer before it reads the next request, so neither buffer holds more
 * than one. On a port it reads no byte past that request: what follows may be the start of TLS, or
 * belong to the stream that takes over.
 *
 * It has one event, which always leads to session_advance. That does what can be done, and then
 * names the one thing that it waits for and how long.
 */
#include "proxy/wire/internal.h"

#include "common/clock.h"
#include "common/job.h"
#include "common/mem.h"
#include "common/protocol/compression.h"

#include <assert.h>
#include <event2/event.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#define STEPS_PER_TURN 16
#define TURN_US 1000
#define READ_MAX (64 * KIB)
#define HANGUP_CHECK_MS 250
#define DISMISSAL_MS 2000

static void on_event(UNUSED evutil_socket_t fd, UNUSED short what, void *session)
{
    turns_ask(session);
}

struct session *session_new(struct listener *listener, int fd, const union socket_address *peer)
{
    struct session *session = xcalloc(1, sizeof *session);
    session->listener = listener;
    session->channel.fd = fd;
    session->status = PACKET_STATUS_AUTOCOMMIT;
    session->by_admin_socket = !peer;
    session->peer = (struct address){.host = "localhost"};
    if (peer) {
        session->socket_peer = *peer;
        session->peer.port = ntohs(peer->v4.sin_port); /* both families have it there */
        getnameinfo(&peer->any, sizeof *peer, session->peer.host, sizeof session->peer.host, NULL,
                    0, NI_NUMERICHOST);
    }
    session->exchange = xcalloc(1, sizeof *session->exchange);
    session->exchange->event =
        must_exist(event_new(session->listener->host.loop, fd, 0, on_event, session));
    session->exchange->answer.form = peer ? &reply_as_packets : &reply_as_text;
    session_set_command(session, COMMAND_CONNECT);
    return session;
}

static void drop_exchange(struct session *session)
{
    struct exchange *exchange = session->exchange;
    if (!exchange)
        return;
    event_free(exchange->event);
    buf_free(&exchange->in);
    buf_free(&exchange->out);
    prepared_drop_all(&exchange->prepared);
    free(exchange->answer.types);
    free(exchange);
    session->exchange = NULL;
    turns_leave(session);
    memory_recount(session);
}

static void session_release(void *arg)
{
    struct session *session = arg;
    compression_free(session->compression);
    free(session);
}

void session_set_command(struct session *session, enum packet_command command)
{
    session->command = command;
    session->command_since_ms = steady_ms();
    if (command == COMMAND_CONNECT)
        session->state = SESSION_LOGIN;
    else
        session->state = command == COMMAND_SLEEP ? SESSION_IDLE : SESSION_ANSWERING;
}

void session_begin(struct session *session)
{
    handlers_of(session)->begin(session->listener->host.arg, session);
    session_set_command(session, COMMAND_SLEEP);
}

enum channel_status session_read(struct session *session, void *bytes, size_t size, size_t *moved,
                                 struct error *err)
{
    return compression_read(session->compression, &session->channel, bytes, size, moved, err);
}

enum channel_status session_write_within(struct session *session, const void *bytes, size_t size,
                                         size_t *allowance, size_t *moved, struct error *err)
{
    return compression_write(session->compression, &session->channel, bytes, size, allowance, moved,
                             err);
}

enum channel_status session_write(struct session *session, const void *bytes, size_t size,
                                  size_t *moved, struct error *err)
{
    return session_write_within(session, bytes, size, &(size_t){SIZE_MAX}, moved, err);
}

void session_begin_answer(struct session *session)
{
    compression_begin_answer(session->compression);
}

/* Waiting */

static void wait_for(struct session *session, short what, uint64_t at_most_ms)
{
    struct event *event = session->exchange->event;
    event_del(event);
    event_assign(event, session->listener->host.loop, session->channel.fd, what, on_event, session);
    timer_start(event, at_most_ms);
}

void session_wake(struct session *session)
{
    wait_for(session, 0, 0);
}

struct deadline {
    uint64_t since_ms, allowed_ms;
    const char *what_expired;
};

static struct deadline current_deadline(const struct session *session)
{
    const struct exchange *exchange = session->exchange;
    const struct config *config = listener_config(session->listener);
    if (exchange->dismissed_at_ms)
        return (struct deadline){exchange->dismissed_at_ms, DISMISSAL_MS, "the time to leave"};
    if (session->state == SESSION_LOGIN)
        return (struct deadline){session->command_since_ms, config->limits.login_timeout_ms,
                                 "limits.login_timeout"};
    if (exchange->stalled_at_ms)
        return (struct deadline){exchange->stalled_at_ms, config->limits.write_timeout_ms,
                                 "limits.write_timeout"};
    return (struct deadline){session->command_since_ms, config->limits.idle_timeout_ms,
                             "limits.idle_timeout"};
}

static void wait_for_client(struct session *session, short what)
{
    struct deadline deadline = current_deadline(session);
    uint64_t waited_ms = steady_ms() - deadline.since_ms;
    if (waited_ms < deadline.allowed_ms) {
        wait_for(session, what, deadline.allowed_ms - waited_ms);
    } else {
        if (!session->exchange->dismissed_at_ms)
            log_info("closing the connection of %s: %s has passed", session_name(session).text,
                     deadline.what_expired);
        session_close(session, deadline.what_expired);
    }
}

/* Steps. Each returns whether another can follow at once; if not, it has waited or closed. */

static enum channel_status try_to_send(struct session *session, struct error *err)
{
    struct exchange *exchange = session->exchange;
    size_t moved;
    enum channel_status status = session_write(session, exchange->out.data + exchange->sent,
                                               exchange->out.len - exchange->sent, &moved, err);
    exchange->sent += moved;
    session->listener->stats.bytes_sent += moved;
    return status;
}

static bool send_output(struct session *session)
{
    struct exchange *exchange = session->exchange;
    struct error err;
    enum channel_status status = try_to_send(session, &err);
    if (status == CHANNEL_OK) {
        exchange->stalled_at_ms = 0;
        if (exchange->sent == exchange->out.len) {
            buf_free(&exchange->out);
            exchange->sent = 0;
        }
        return true;
    }
    if (status == CHANNEL_AGAIN) {
        if (!exchange->stalled_at_ms)
            exchange->stalled_at_ms = steady_ms();
        wait_for_client(session, EV_WRITE);
    } else {
        session_close(session, err.message);
    }
    return false;
}

/* A socket that closes on unread input is reset, and the client may then never see its error. */
static bool discard_input(struct session *session)
{
    uint8_t ignored[16 * KIB];
    size_t moved;
    struct error err;
    shutdown(session->channel.fd, SHUT_WR);
    enum channel_status status = channel_read(&(struct channel){session->channel.fd, NULL}, ignored,
                                              sizeof ignored, &moved, &err);
    if (status == CHANNEL_OK || status == CHANNEL_AGAIN)
        wait_for_client(session, EV_READ);
    else
        session_close(session, "it was refused");
    return false;
}

/* On the admin socket, a client that has only finished sending still wants its answers. */
static bool has_hung_up(const struct session *session)
{
    struct pollfd socket = {session->channel.fd, session->by_admin_socket ? 0 : POLLRDHUP, 0};
    return poll(&socket, 1, 0) > 0;
}

static bool await_answer(struct session *session)
{
    struct answer *answer = &session->exchange->answer;
    if (has_hung_up(session)) {
        session_close(session, "the client left before its answer");
    } else if (answer->awaits_drain) {
        answer->awaits_drain = false;
        session_wake(session);
        handlers_of(session)->resume(session);
    } else {
        wait_for(session, 0, HANGUP_CHECK_MS);
    }
    return false;
}

static bool receive_up_to(struct session *session, size_t end)
{
    struct buf *in = &session->exchange->in;
    size_t wanted = MIN(end - in->len, READ_MAX), moved;
    struct error err;
    enum channel_status status =
        session_read(session, buf_reserve(in, wanted), wanted, &moved, &err);
    in->len += moved;
    session->listener->stats.bytes_received += moved;
    if (status == CHANNEL_OK)
        return true;

    SSL *tls = session->channel.tls;
    if (status == CHANNEL_AGAIN) {
        wait_for_client(session, tls && SSL_want_write(tls) ? EV_WRITE : EV_READ);
    } else if (status == CHANNEL_CLOSED && session->by_admin_socket && in->len) {
        buf_put_u8(in, '\n'); /* the last line may lack its own */
        return true;
    } else if (status == CHANNEL_FAILED) {
        long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
        log_warning("closing the connection of %s: %s%s%s", session_name(session).text, err.message,
                    verdict ? ": " : "", verdict ? X509_verify_cert_error_string(verdict) : "");
        session_close(session, err.message);
    } else {
        session_close(session, err.message);
    }
    return false;
}

static enum frame_status find_request(struct session *session, struct frame *frame,
                                      struct error *err)
{
    struct exchange *exchange = session->exchange;
    const struct buf *in = &exchange->in;
    if (session->by_admin_socket) {
        enum frame_status status = frame_line(in->data, in->len, exchange->searched, frame, err);
        exchange->searched = status == FRAME_INCOMPLETE ? in->len : 0;
        return status;
    }
    bool is_login = session->state == SESSION_LOGIN;
    enum frame_status status = frame_packet(in->data, in->len, is_login ? session->sequence : 0,
                                            is_login ? LOGIN_REQUEST_MAX : REQUEST_MAX, frame, err);
    if (status == FRAME_INCOMPLETE)
        return status;
    session->sequence = in->data[PACKET_HEADER_SIZE - 1] + 1;
    session_begin_answer(session);
    return status;
}

static void take_request(struct session *session, const struct frame *frame)
{
    /* The request must outlive the exchange, which its handler may end. */
    struct buf request = session->exchange->in;
    session->exchange->in = (struct buf){0};
    buf_put(&session->exchange->in, request.data + frame->end, request.len - frame->end);

    const uint8_t *content = request.data + frame->start;
    if (session->by_admin_socket)
        lines_take_line(session, content, frame->size);
    else if (session->state == SESSION_LOGIN)
        login_take_packet(session, content, frame->size);
    else
        commands_take_packet(session, content, frame->size);
    buf_free(&request);
}

static bool serve_request(struct session *session)
{
    /* It begins only now that the login's OK has gone out without it. */
    if (session->state == SESSION_IDLE && !session->compression)
        session->compression = compression_for_server(
            session->compress, session->listener->compressor, PACKET_HEADER_SIZE + REQUEST_MAX);

    if (session->forward && !session->exchange->in.len && handlers_of(session)->borrows(session)) {
        session->state = SESSION_LENT;
        return false;
    }

    struct frame frame;
    struct error err;
    switch (find_request(session, &frame, &err)) {
    case FRAME_INCOMPLETE:
        return receive_up_to(session, frame.end);
    case FRAME_COMPLETE:
        take_request(session, &frame);
        break;
    case FRAME_REFUSED:
        session_dismiss(session, &err);
        break;
    }
    return session->exchange != NULL;
}

void session_take_request(struct session *session, const uint8_t *bytes, size_t size)
{
    assert(session->state == SESSION_LENT);
    session->state = SESSION_IDLE;
    buf_put(&session->exchange->in, bytes, size);
    session_wake(session);
}

static bool step(struct session *session)
{
    if (session->state == SESSION_LENT)
        return false;
    if (session->exchange->out.len)
        return send_output(session);
    if (session->exchange->dismissed_at_ms)
        return discard_input(session);
    return session->state == SESSION_ANSWERING ? await_answer(session) : serve_request(session);
}

void session_advance(struct session *session)
{
    uint64_t turn_ends = steady_us() + TURN_US;
    for (int i = 0; i < STEPS_PER_TURN; i++) {
        if (!step(session))
            return;
        if (steady_us() >= turn_ends)
            break;
    }
    session_wake(session);
}

/* Endings */

void session_dismiss(struct session *session, const struct error *err)
{
    struct exchange *exchange = session->exchange;
    log_warning("refused %s: %s", session_name(session).text, err->message);
    exchange->answer.form->error(session, err->code, err->message);
    exchange->dismissed_at_ms = steady_ms();
    buf_free(&exchange->in);
    session_wake(session);
}

void session_hand_over(struct session *session, void (*closed)(void *arg), void *arg)
{
    assert(session->state == SESSION_ANSWERING && !session->exchange->out.len);
    drop_exchange(session);
    compression_discard_input(session->compression);
    session->state = SESSION_STREAMING;
    session->closed = closed;
    session->closed_arg = arg;
}

static void close_channel(struct channel *channel)
{
    if (channel->tls) {
        if (SSL_is_init_finished(channel->tls))
            SSL_shutdown(channel->tls);
        SSL_free(channel->tls);
        ERR_clear_error();
    }
    close(channel->fd);
    *channel = (struct channel){.fd = -1};
}

void session_close(struct session *session, const char *reason)
{
    if (session->state == SESSION_CLOSED)
        return;
    log_debug("closed connection %u of %s: %s", session->id, session_name(session).text, reason);
    listener_release(session);
    session->state = SESSION_CLOSED;

    if (session->exchange) {
        struct error ignored;
        if (session->exchange->out.len)
            try_to_send(session, &ignored);
        drop_exchange(session);
    } else {
        session->closed(session->closed_arg);
    }
    if (session->forward)
        handlers_of(session)->forward_closed(session);
    if (session->sql)
        handlers_of(session)->end(session);
    close_channel(&session->channel);
    free_later(session->listener->host.loop, NULL, session_release, session);
}

void session_interrupt(struct session *session)
{
    if (session->state == SESSION_STREAMING) {
        session_close(session, "its dump was killed");
    } else if (session->state == SESSION_LENT && session->command != COMMAND_SLEEP) {
        session_close(session, "its forwarded statement was killed");
    } else if (session->state == SESSION_ANSWERING) {
        handlers_of(session)->cancel(session);
        reply_error(session, ERROR_INTERRUPTED, "Query execution was interrupted");
    }
}

/* Facts */

struct session_name session_name(const struct session *session)
{
    struct session_name name;
    if (session->by_admin_socket)
        snprintf(name.text, sizeof name.text, "%s on the admin socket", session->user);
    else
        snprintf(name.text, sizeof name.text, "%s%s%s", session->user, *session->user ? "@" : "",
                 address_format(&session->peer).text);
    return name;
}

const char *session_tls_version(const struct session *session)
{
    return session->channel.tls ? SSL_get_version(session->channel.tls) : "";
}

const char *session_tls_cipher(const struct session *session)
{
    return session->channel.tls ? SSL_get_cipher_name(session->channel.tls) : "";
}
