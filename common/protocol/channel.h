/* A non-blocking socket, with or without TLS, behind one read and one write. */
#pragma once

#include "common/error.h"

#include <openssl/types.h>

struct channel {
    int fd;
    SSL *tls; /* NULL for plaintext */
};

enum channel_status {
    CHANNEL_OK,     /* at least one byte moved */
    CHANNEL_AGAIN,  /* wait until the socket is ready, then repeat the call */
    CHANNEL_CLOSED, /* by the peer; `err` says so too */
    CHANNEL_FAILED,
};

/* Puts TLS on the channel, in the modes that the calls below rely on. The caller still owns it. */
void channel_use_tls(struct channel *channel, SSL *tls);

MUST_CHECK enum channel_status channel_read(struct channel *channel, void *bytes, size_t size,
                                            size_t *moved, struct error *err);
/* Whatever was not moved must be offered again, though it may lie at another address by then. */
MUST_CHECK enum channel_status channel_write(struct channel *channel, const void *bytes,
                                             size_t size, size_t *moved, struct error *err);
/* Whether the peer has closed its end, or the connection has failed. It reads nothing. */
bool channel_has_hung_up(const struct channel *channel);

/* How many bytes TLS has taken from the socket and still holds. No poll would announce them. */
size_t channel_pending_size(const struct channel *channel);

static inline bool channel_has_pending(const struct channel *channel)
{
    return channel_pending_size(channel) > 0;
}
