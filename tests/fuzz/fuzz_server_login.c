/* What a server sends during a login. Without TLS, no reply may contain the password. */
#include "common/client/sql_auth.h"
#include "common/protocol/packet.h"
#include "proxy/wire/codec/handshake.h"
#include "tests/fuzz/support/fuzz.h"

#define PASSWORD "a password that no hash contains"

static void seed(const char *method, const char *more, size_t more_size)
{
    struct buf out = {0};
    uint8_t sequence = 0;
    handshake_put_greeting(&out, &sequence, FLAVOUR_MYSQL, "8.4.2", 1,
                           &(struct nonce){"0123456789abcdefghij"});
    size_t begin = packet_begin(&out);
    buf_put_u8(&out, PACKET_EOF);
    buf_put(&out, method, strlen(method) + 1);
    buf_put_zeros(&out, SQL_CHALLENGE_SIZE);
    packet_end(&out, begin, &sequence);
    packet_put(&out, &sequence, more, more_size);
    packet_put_ok(&out, &sequence, PACKET_STATUS_AUTOCOMMIT, "");
    for (uint8_t is_tls = 0; is_tls < 2; is_tls++)
        fuzz_seed(is_tls, out.data, out.len);
    buf_free(&out);
}

void fuzz_prepare(void)
{
    static const char key[] = "\1-----BEGIN PUBLIC KEY-----\nMA==\n-----END PUBLIC KEY-----\n";
    seed(METHOD_NATIVE, "\xff\x15\4denied", 9);
    seed(METHOD_CACHING_SHA2, "\1\4", 2);
    seed("sha256_password", key, strlen(key));
    seed("client_ed25519", "", 1);
    seed("parsec", "P\0eighteen salt byte", 20);
}

static struct reader next_packet(struct reader *input)
{
    size_t size = read_u32(input) & PACKET_PAYLOAD_MAX;
    const uint8_t *payload = read_bytes(input, size);
    return reader_over(payload, payload ? size : 0);
}

/* parsec's salt names the cost of the key, and under a sanitizer a high one takes many seconds. */
static bool is_costly_salt(struct reader packet)
{
    if (packet.left && *packet.at == 1)
        read_u8(&packet);
    uint8_t algorithm = read_u8(&packet);
    return algorithm == 'P' && read_u8(&packet) > 0;
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    struct reader input = reader_over(bytes, size);
    struct sql_auth auth = {.password = PASSWORD, .is_tls = mode & 1};
    struct sql_greeting greeting;
    struct error err;
    bool ok = sql_parse_greeting(next_packet(&input), &greeting, &err) &&
              sql_auth_begin(&auth, &greeting, &err);
    while (ok && auth.status != SQL_AUTH_DONE) {
        assert(auth.is_tls || !auth.reply.len ||
               !memmem(auth.reply.data, auth.reply.len, PASSWORD, strlen(PASSWORD)));
        struct reader packet = next_packet(&input);
        ok = !is_costly_salt(packet) && sql_auth_take_packet(&auth, packet, &err);
    }
    sql_auth_free(&auth);
}
