/* Checks the name and password of a request, and remembers where wrong ones have come from. */
#include "proxy/web/gate.h"

#include "common/clock.h"
#include "common/mem.h"

#include <netinet/in.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

/* One IPv6 host commonly has a whole /64. */
static size_t bucket_of(const struct sockaddr *peer)
{
    if (peer->sa_family == AF_INET)
        return crc32(0, (const void *)&((const struct sockaddr_in *)peer)->sin_addr, 4) %
               GATE_BUCKETS;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)peer)->sin6_addr;
    return crc32(0, address->s6_addr, IN6_IS_ADDR_V4MAPPED(address) ? 16 : 8) % GATE_BUCKETS;
}

uint64_t gate_delay_ms(const struct gate *gate, const struct sockaddr *peer)
{
    uint64_t until = gate->closed_until_ms[bucket_of(peer)], now = steady_ms();
    return until > now ? until - now : 0;
}

void gate_note_failure(struct gate *gate, const struct sockaddr *peer)
{
    gate->closed_until_ms[bucket_of(peer)] = steady_ms() + GATE_DELAY_MS;
}

/* "name:password", for the caller to free. NULL if the header is anything else. */
static char *decode_credentials(const char *header)
{
    static const char scheme[] = "Basic ";
    if (strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    const char *encoded = header + strlen(scheme);
    size_t length = strlen(encoded);
    char *text = xcalloc(length + 1, 1);
    int size = EVP_DecodeBlock((uint8_t *)text, (const uint8_t *)encoded, (int)length);
    for (; size > 0 && length > 0 && encoded[length - 1] == '='; length--)
        size--;
    if (size > 0 && strlen(text) == (size_t)size && strchr(text, ':'))
        return text;
    free(text);
    return NULL;
}

static bool hash_matches(const struct password_hash *stored, const struct password_hash *given,
                         size_t size)
{
    return (CRYPTO_memcmp(stored->bytes, given->bytes, size) == 0) & stored->is_known;
}

static bool password_matches(const struct password *stored, const struct password *given)
{
    bool by_sha2 = hash_matches(&stored->sha2_hash, &given->sha2_hash, SHA256_SIZE);
    bool by_native = hash_matches(&stored->native_hash, &given->native_hash, SHA1_SIZE);
    return by_sha2 || by_native;
}

const struct user *gate_user(const struct config *config, const char *authorization,
                             const struct sockaddr *peer)
{
    char *name = decode_credentials(authorization);
    if (!name)
        return NULL;
    struct password given = {.text = strchr(name, ':')};
    *given.text++ = '\0';
    password_compute_hashes(&given);
    const struct user *user = config_find_user(config, name);
    bool is_proven =
        user && *given.text &&
        (password_matches(&user->password, &given) || password_matches(&user->previous, &given));
    free(name);
    return is_proven && user_allows_host(user, peer) ? user : NULL;
}
