/* Builds the packets that a server sends in a login, and reads the response of a client. */
#include "proxy/wire/codec/handshake.h"

#include "common/reader.h"

/* Nothing that changes the form of requests or results, so each has one form. */
#define OFFERED                                                                             \
    (CAN_LONG_FLAGS | CAN_NAME_DATABASE | CAN_ZLIB | CAN_ZSTD | CAN_PROTOCOL_41 | CAN_TLS | \
     CAN_TRANSACTIONS | CAN_SECURE_LOGIN | CAN_SWITCH_METHOD | SESSION_CAPABILITIES)

static const struct greeting_style {
    const char *version_prefix;
    uint32_t capabilities;
    enum auth_method method;
} styles[FLAVOUR_COUNT] = {
    [FLAVOUR_MARIADB] = {MARIADB_VERSION_PREFIX, OFFERED, AUTH_NATIVE},
    [FLAVOUR_MYSQL] = {"", OFFERED | CAN_BE_MYSQL, AUTH_SHA2},
};

enum auth_method handshake_default_method(enum flavour flavour)
{
    return styles[flavour].method;
}

static void put_cstring(struct buf *out, const char *text)
{
    buf_put(out, text, strlen(text) + 1);
}

void handshake_put_greeting(struct buf *out, uint8_t *sequence, enum flavour flavour,
                            const char *version, uint32_t session_id, const struct nonce *nonce)
{
    const struct greeting_style *style = &styles[flavour];
    size_t begin = packet_begin(out);
    buf_put_u8(out, GREETING_PROTOCOL);
    buf_put_text(out, style->version_prefix);
    put_cstring(out, version);
    buf_put_u32(out, session_id);
    buf_put(out, nonce->bytes, NONCE_FIRST_PART);
    buf_put_u8(out, 0);
    buf_put_u16(out, (uint16_t)style->capabilities);
    buf_put_u8(out, UTF8MB4_GENERAL_CI);
    buf_put_u16(out, PACKET_STATUS_AUTOCOMMIT);
    buf_put_u16(out, (uint16_t)(style->capabilities >> 16));
    buf_put_u8(out, sizeof nonce->bytes);
    buf_put_zeros(out, 10); /* reserved, and MariaDB's further capabilities */
    buf_put(out, nonce->bytes + NONCE_FIRST_PART, sizeof nonce->bytes - NONCE_FIRST_PART);
    put_cstring(out, auth_method_name(style->method));
    packet_end(out, begin, sequence);
}

void handshake_put_switch(struct buf *out, uint8_t *sequence, enum auth_method method,
                          const struct nonce *nonce)
{
    size_t begin = packet_begin(out);
    buf_put_u8(out, PACKET_EOF);
    put_cstring(out, auth_method_name(method));
    buf_put(out, nonce->bytes, sizeof nonce->bytes);
    packet_end(out, begin, sequence);
}

void handshake_put_sha2_success(struct buf *out, uint8_t *sequence)
{
    static const uint8_t more_data_fast_path_done[] = {0x01, 0x03};
    packet_put(out, sequence, more_data_fast_path_done, sizeof more_data_fast_path_done);
}

bool handshake_parse_response(const uint8_t *payload, size_t size,
                              struct handshake_response *response, struct error *err)
{
    struct reader reader = reader_over(payload, size);
    uint32_t capabilities = read_u32(&reader);
    if (!reader.failed && !(capabilities & CAN_PROTOCOL_41))
        return fail_code(err, ERROR_OLD_CLIENT, "The client is older than MySQL 4.1: upgrade it");
    read_u32(&reader); /* its packet limit */
    uint8_t collation = read_u8(&reader);
    read_bytes(&reader, 23); /* reserved */

    *response = (struct handshake_response){
        .is_tls_request = (capabilities & CAN_TLS) && !reader.left,
        .can_switch_method = capabilities & CAN_SWITCH_METHOD,
        .compression = compression_asked_by(capabilities),
        .session_capabilities = capabilities & SESSION_CAPABILITIES,
        .collation = collation,
        .user = "",
        .database = "",
        .method = AUTH_NATIVE,
    };
    if (!response->is_tls_request) {
        response->user = read_cstring(&reader);
        response->proof_size = read_u8(&reader);
        response->proof = read_bytes(&reader, response->proof_size);
    }
    /* Some drivers announce these two and then leave them out. */
    if ((capabilities & CAN_NAME_DATABASE) && reader.left)
        response->database = read_cstring(&reader);
    if (response->can_switch_method && reader.left)
        response->method = auth_method_of_name(read_cstring(&reader));
    return !reader.failed ||
           fail_code(err, ERROR_BAD_HANDSHAKE, "Bad handshake: the login packet is cut short");
}
