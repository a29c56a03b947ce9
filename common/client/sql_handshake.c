/* Reads a server's greeting, and builds the client's response to it. */
#include "common/client/sql_handshake.h"

#include "common/mem.h"
#include "common/protocol/packet.h"

#include <errmsg.h>

#define NEEDED (CAN_PROTOCOL_41 | CAN_SECURE_LOGIN)
/* Nothing that changes the form of answers, and not the flag that lets a server ask for a file. */
#define WANTED                                                                       \
    (NEEDED | CAN_BE_MYSQL | CAN_LONG_FLAGS | CAN_TRANSACTIONS | CAN_SWITCH_METHOD | \
     CAN_SEND_ATTRIBUTES)
#define ZSTD_LEVEL 1 /* the one that costs the primary least */
#define NONCE_SECOND_PART (NONCE_SIZE - NONCE_FIRST_PART)

bool sql_fail_as_told(struct reader packet, struct error *err)
{
    packet_parse_error(packet.at, packet.left, err);
    return fail_code(err, err->code, "%s (error %d)", err->message, err->code);
}

bool sql_fail_not_a_server(struct error *err)
{
    return fail_code(err, CR_SERVER_HANDSHAKE_ERR,
                     "what answers there is no MariaDB or MySQL server; check the port");
}

static const char *without_prefix(const char *version)
{
    size_t length = strlen(MARIADB_VERSION_PREFIX);
    return strncmp(version, MARIADB_VERSION_PREFIX, length) == 0 ? version + length : version;
}

bool sql_parse_greeting(struct reader packet, struct sql_greeting *greeting, struct error *err)
{
    if (packet.left && *packet.at == PACKET_ERROR)
        return sql_fail_as_told(packet, err);
    unsigned protocol = read_u8(&packet);
    text_copy(greeting->version, sizeof greeting->version, without_prefix(read_cstring(&packet)));
    greeting->connection_id = read_u32(&packet);
    const uint8_t *nonce_start = read_bytes(&packet, NONCE_FIRST_PART + 1);
    greeting->capabilities = read_u16(&packet);
    read_bytes(&packet, 1 + 2); /* its character set and its status */
    greeting->capabilities |= (uint32_t)read_u16(&packet) << 16;
    size_t nonce_size = read_u8(&packet); /* with a NUL, or 0 */
    read_bytes(&packet, 10);              /* reserved, and MariaDB's further capabilities */
    const uint8_t *nonce_end =
        read_bytes(&packet, MAX(nonce_size, NONCE_SIZE + 1) - NONCE_FIRST_PART);
    if (packet.failed || protocol != GREETING_PROTOCOL ||
        (greeting->capabilities & NEEDED) != NEEDED)
        return sql_fail_not_a_server(err);

    memcpy(greeting->nonce, nonce_start, NONCE_FIRST_PART);
    memcpy(greeting->nonce + NONCE_FIRST_PART, nonce_end, NONCE_SECOND_PART);
    greeting->proposes_sha2 = strcmp(read_cstring(&packet), METHOD_CACHING_SHA2) == 0;
    return true;
}

static void put_opening(struct buf *out, const struct sql_greeting *greeting,
                        const struct login_wishes *wishes, bool is_tls)
{
    uint32_t wished = wishes->capabilities | (*wishes->database ? CAN_NAME_DATABASE : 0);
    buf_put_u32(out, (greeting->capabilities & WANTED) | wished | (is_tls ? CAN_TLS : 0) |
                         compression_capability(greeting->compress));
    buf_put_u32(out, GIB); /* the largest packet that a server may send */
    buf_put_u8(out, wishes->collation);
    buf_put_zeros(out, 23); /* reserved, and MariaDB's further capabilities */
}

void sql_put_tls_request(struct buf *out, const struct sql_greeting *greeting,
                         const struct login_wishes *wishes)
{
    put_opening(out, greeting, wishes, true);
}

void sql_put_response(struct buf *out, const struct sql_greeting *greeting,
                      const struct login_wishes *wishes, bool is_tls, const char *user,
                      const char *method, const struct buf *proof)
{
    /* A name and a value, each after its length. Servers show it in session_connect_attrs. */
    static const char attributes[] = "\014program_name\010binrelay";

    put_opening(out, greeting, wishes, is_tls);
    buf_put(out, user, strlen(user) + 1);
    buf_put_u8(out, (uint8_t)proof->len);
    buf_put(out, proof->data, proof->len);
    if (*wishes->database)
        buf_put(out, wishes->database, strlen(wishes->database) + 1);
    if (greeting->capabilities & CAN_SWITCH_METHOD)
        buf_put(out, method, strlen(method) + 1);
    if (greeting->capabilities & CAN_SEND_ATTRIBUTES)
        buf_put_lenenc_bytes(out, attributes, strlen(attributes));
    if (greeting->compress == COMPRESS_ZSTD)
        buf_put_u8(out, ZSTD_LEVEL);
}
