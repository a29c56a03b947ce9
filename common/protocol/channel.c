/* Reads and writes a non-blocking socket, through OpenSSL if it has TLS. */
#include "common/protocol/channel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdint.h>
#include <sys/socket.h>

void channel_use_tls(struct channel *channel, SSL *tls)
{
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                          SSL_MODE_RELEASE_BUFFERS);
    /*
     * Without renegotiation a write never waits for a read. A missing close_notify is harmless,
     * because packets carry their own lengths.
     */
    SSL_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    channel->tls = tls;
}

static enum channel_status socket_status(ssize_t result, size_t *moved, struct error *err)
{
    *moved = result > 0 ? (size_t)result : 0;
    if (result > 0)
        return CHANNEL_OK;
    if (result == 0 || errno == EPIPE || errno == ECONNRESET) {
        error_set(err, 0, "the peer closed the connection");
        return CHANNEL_CLOSED;
    }
    if (errno == EAGAIN || errno == EINTR)
        return CHANNEL_AGAIN;
    error_set_errno(err, "the connection failed");
    return CHANNEL_FAILED;
}

/* Classifies a TLS call that failed. If bytes moved first, the next call reports the failure. */
static enum channel_status tls_status(SSL *tls, size_t moved, struct error *err)
{
    int cause = SSL_get_error(tls, 0);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    if (moved)
        return CHANNEL_OK;
    switch (cause) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        return CHANNEL_AGAIN;
    case SSL_ERROR_ZERO_RETURN:
    case SSL_ERROR_SYSCALL:
        return socket_status(0, &moved, err);
    default:
        error_set(err, 0, "TLS failed: %s", reason ? reason : "no reason given");
        return CHANNEL_FAILED;
    }
}

enum channel_status channel_read(struct channel *channel, void *bytes, size_t size, size_t *moved,
                                 struct error *err)
{
    if (!channel->tls)
        return socket_status(recv(channel->fd, bytes, size, MSG_DONTWAIT), moved, err);

    ERR_clear_error();
    size_t record;
    for (*moved = 0; *moved < size; *moved += record) {
        if (!SSL_read_ex(channel->tls, (uint8_t *)bytes + *moved, size - *moved, &record))
            return tls_status(channel->tls, *moved, err);
    }
    return CHANNEL_OK;
}

static enum channel_status write_records(SSL *tls, const uint8_t *bytes, size_t size, size_t *moved,
                                         struct error *err)
{
    ERR_clear_error();
    size_t record;
    for (*moved = 0; *moved < size; *moved += record) {
        if (!SSL_write_ex(tls, bytes + *moved, size - *moved, &record))
            return tls_status(tls, *moved, err);
    }
    return CHANNEL_OK;
}

/* It fails on a Unix socket, which has no segments to fill. */
static void set_cork(int fd, int is_corked)
{
    setsockopt(fd, IPPROTO_TCP, TCP_CORK, &is_corked, sizeof is_corked);
}

enum channel_status channel_write(struct channel *channel, const void *bytes, size_t size,
                                  size_t *moved, struct error *err)
{
    if (!channel->tls)
        return socket_status(send(channel->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL), moved,
                             err);
    if (size <= SSL3_RT_MAX_PLAIN_LENGTH)
        return write_records(channel->tls, bytes, size, moved, err);

    /* OpenSSL writes each record by itself. Without the cork, TCP would send each by itself too. */
    set_cork(channel->fd, true);
    enum channel_status status = write_records(channel->tls, bytes, size, moved, err);
    set_cork(channel->fd, false);
    return status;
}

bool channel_has_hung_up(const struct channel *channel)
{
    return poll(&(struct pollfd){.fd = channel->fd, .events = POLLRDHUP}, 1, 0) > 0;
}

size_t channel_pending_size(const struct channel *channel)
{
    return channel->tls ? (size_t)SSL_pending(channel->tls) : 0;
}
