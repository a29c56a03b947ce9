/* The packets of a login, as a server builds and reads them. Nothing here does I/O. */
#pragma once

#include "common/flavour.h"
#include "common/protocol/compressor.h"
#include "common/protocol/packet.h"
#include "proxy/wire/codec/password.h"

/* The method that a greeting of this flavour proposes. */
enum auth_method handshake_default_method(enum flavour flavour);

void handshake_put_greeting(struct buf *out, uint8_t *sequence, enum flavour flavour,
                            const char *version, uint32_t session_id, const struct nonce *nonce);
/* Asks for a proof by another method. */
void handshake_put_switch(struct buf *out, uint8_t *sequence, enum auth_method method,
                          const struct nonce *nonce);
/* What caching_sha2_password sends before the OK. */
void handshake_put_sha2_success(struct buf *out, uint8_t *sequence);

/* A client's answer to the greeting. It points into the packet. */
struct handshake_response {
    bool is_tls_request; /* then the rest is empty, and comes again inside TLS */
    bool can_switch_method;
    enum compression_method compression;
    const char *user, *database;
    uint32_t session_capabilities;
    uint8_t collation;
    enum auth_method method;
    const uint8_t *proof;
    size_t proof_size;
};

MUST_CHECK bool handshake_parse_response(const uint8_t *payload, size_t size,
                                         struct handshake_response *response, struct error *err);
