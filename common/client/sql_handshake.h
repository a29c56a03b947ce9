/* The packets of a login, as a client reads and builds them. Nothing here does I/O. */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "common/protocol/compressor.h"
#include "common/protocol/login_format.h"
#include "common/reader.h"

struct sql_greeting {
    char version[64]; /* without MARIADB_VERSION_PREFIX */
    uint32_t connection_id, capabilities;
    uint8_t nonce[NONCE_SIZE];
    bool proposes_sha2;               /* or else any other method */
    enum compression_method compress; /* the caller's choice among those offered */
};

/* A server that turns the client away sends an error in place of the greeting: `err` gets that. */
MUST_CHECK bool sql_parse_greeting(struct reader packet, struct sql_greeting *greeting,
                                   struct error *err);

/* These two append a payload, without the packet's header. */
void sql_put_tls_request(struct buf *out, const struct sql_greeting *greeting,
                         const struct login_wishes *wishes);
void sql_put_response(struct buf *out, const struct sql_greeting *greeting,
                      const struct login_wishes *wishes, bool is_tls, const char *user,
                      const char *method, const struct buf *proof);

/* Both fill `err` and return false. The first takes a server's error packet. */
bool sql_fail_as_told(struct reader packet, struct error *err);
bool sql_fail_not_a_server(struct error *err);
