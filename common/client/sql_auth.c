/*
 * Proves a password to a server, by whichever method the server asks for.
 *
 *     mysql_native_password   a hash of the password and the nonce
 *     caching_sha2_password   such a hash too; if the server's cache is cold, then as the next
 *     sha256_password         the password itself inside TLS, or else under the server's RSA key
 *     client_ed25519          a signature of the nonce
 *     parsec                  a signature of the nonce, with a key derived from a salt
 *
 * Methods that hand the password to any server that asks, such as PAM's, are refused.
 */
#include "common/client/sql_auth.h"

#include "common/client/sql_plugin.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "common/protocol/tls_context.h"

#include <errmsg.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>
#include <openssl/sha.h>

/* A MariaDB account may list several methods, which the server then tries in turn. */
#define SWITCHES_MAX 8
#define MORE_DATA 0x01 /* marks a packet that belongs to the method */

#define SHA256_ASK_FOR_KEY 1
#define SHA2_ASK_FOR_KEY 2
#define SHA2_PROOF_ACCEPTED 3
#define SHA2_PASSWORD_NEEDED 4

#define ED25519_KEY_SIZE 32
#define ED25519_SIGNATURE_SIZE 64
#define PARSEC_PBKDF2 'P'
#define PARSEC_SALT_SIZE 18
#define PARSEC_ROUNDS_MIN 1024
/* So many rounds take a worker about a second, which nothing can cut short. */
#define PARSEC_DOUBLINGS_MAX 10

static bool fail_malformed(const struct sql_auth *auth, struct error *err)
{
    return fail_code(err, CR_SERVER_HANDSHAKE_ERR, "the server sent a packet that %s does not have",
                     auth->method);
}

static bool fail_in_openssl(const struct sql_auth *auth, struct error *err)
{
    return fail_code(err, CR_AUTH_PLUGIN_ERR, "cannot compute the reply for %s: %s", auth->method,
                     tls_take_reason());
}

static bool hash(const EVP_MD *digest, const void *bytes, size_t size, uint8_t *result)
{
    return EVP_Digest(bytes, size, result, NULL, digest, NULL);
}

/* H(password) XOR H(salted), where `salted` joins H(H(password)) and the nonce in either order. */
static bool put_scramble(struct sql_auth *auth, const EVP_MD *digest, bool is_nonce_first,
                         struct error *err)
{
    if (!*auth->password)
        return true;
    size_t size = (size_t)EVP_MD_get_size(digest);
    uint8_t once[SHA256_DIGEST_LENGTH], mask[SHA256_DIGEST_LENGTH];
    uint8_t salted[SHA256_DIGEST_LENGTH + NONCE_SIZE];
    memcpy(salted + (is_nonce_first ? 0 : size), auth->nonce, NONCE_SIZE);
    bool ok = hash(digest, auth->password, strlen(auth->password), once) &&
              hash(digest, once, size, salted + (is_nonce_first ? NONCE_SIZE : 0)) &&
              hash(digest, salted, size + NONCE_SIZE, mask);
    for (size_t i = 0; ok && i < size; i++)
        buf_put_u8(&auth->reply, once[i] ^ mask[i]);
    OPENSSL_cleanse(once, sizeof once);
    return ok || fail_in_openssl(auth, err);
}

static bool begin_native(struct sql_auth *auth, struct error *err)
{
    return put_scramble(auth, EVP_sha1(), true, err);
}

static bool put_encrypted(struct buf *out, EVP_PKEY *key, const uint8_t *bytes, size_t size)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    size_t encrypted_size;
    bool ok = context && EVP_PKEY_encrypt_init(context) > 0 &&
              EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) > 0 &&
              EVP_PKEY_encrypt(context, NULL, &encrypted_size, bytes, size) > 0 &&
              EVP_PKEY_encrypt(context, buf_reserve(out, encrypted_size), &encrypted_size, bytes,
                               size) > 0;
    if (ok)
        out->len += encrypted_size;
    EVP_PKEY_CTX_free(context);
    return ok;
}

static bool take_public_key(struct sql_auth *auth, struct reader pem, struct error *err)
{
    size_t size = strlen(auth->password) + 1;
    uint8_t *masked = xmemdup(auth->password, size);
    for (size_t i = 0; i < size; i++)
        masked[i] ^= auth->nonce[i % NONCE_SIZE];
    BIO *input = must_exist(BIO_new_mem_buf(pem.at, (int)pem.left));
    /* Without the empty passphrase, a key that claims to be locked would prompt on the terminal. */
    EVP_PKEY *key = PEM_read_bio_PUBKEY(input, NULL, NULL, "");
    bool ok = key && put_encrypted(&auth->reply, key, masked, size);
    EVP_PKEY_free(key);
    BIO_free(input);
    OPENSSL_cleanse(masked, size);
    free(masked);
    return ok || fail_code(err, CR_AUTH_PLUGIN_ERR,
                           "cannot encrypt the password with the server's RSA key (%s); use TLS, "
                           "which needs no such key",
                           tls_take_reason());
}

/* The only place where the password itself goes into a reply. */
static void offer_password(struct sql_auth *auth, uint8_t request_for_key)
{
    if (auth->is_tls || !*auth->password) {
        buf_put(&auth->reply, auth->password, strlen(auth->password) + 1);
    } else {
        buf_put_u8(&auth->reply, request_for_key);
        auth->next_step = take_public_key;
    }
}

static bool begin_sha256(struct sql_auth *auth, struct error *err UNUSED)
{
    offer_password(auth, SHA256_ASK_FOR_KEY);
    return true;
}

static bool take_sha2_verdict(struct sql_auth *auth, struct reader data, struct error *err)
{
    unsigned verdict = read_u8(&data);
    if (verdict == SHA2_PROOF_ACCEPTED)
        auth->status = SQL_AUTH_RECEIVE;
    else if (verdict == SHA2_PASSWORD_NEEDED)
        offer_password(auth, SHA2_ASK_FOR_KEY);
    else
        return fail_malformed(auth, err);
    return true;
}

static bool begin_sha2(struct sql_auth *auth, struct error *err)
{
    auth->next_step = take_sha2_verdict;
    return put_scramble(auth, EVP_sha256(), false, err);
}

/* This method takes a password of any length as the secret key, which OpenSSL cannot do. */
static bool begin_ed25519(struct sql_auth *auth, struct error *err)
{
    return sql_plugin_answer(auth->method, auth->password,
                             reader_over(auth->nonce, SQL_CHALLENGE_SIZE), &auth->reply, err);
}

static bool put_signature(struct buf *out, const uint8_t secret[ED25519_KEY_SIZE],
                          const uint8_t *message, size_t message_size)
{
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, ED25519_KEY_SIZE);
    EVP_MD_CTX *context = must_exist(EVP_MD_CTX_new());
    size_t size = ED25519_SIGNATURE_SIZE;
    bool ok = key && EVP_DigestSignInit(context, NULL, NULL, NULL, key) > 0 &&
              EVP_DigestSign(context, buf_reserve(out, size), &size, message, message_size) > 0;
    if (ok)
        out->len += size;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    return ok;
}

/* The reply is a nonce of the client's own, and a signature of the server's nonce and that one. */
static bool take_parsec_salt(struct sql_auth *auth, struct reader data, struct error *err)
{
    unsigned derivation = read_u8(&data);
    unsigned doublings = read_u8(&data);
    if (derivation != PARSEC_PBKDF2 || data.left != PARSEC_SALT_SIZE)
        return fail_malformed(auth, err);
    if (doublings > PARSEC_DOUBLINGS_MAX)
        return fail_code(err, CR_AUTH_PLUGIN_ERR,
                         "the account's parsec key takes more than %d rounds to derive; set its "
                         "password again with fewer",
                         PARSEC_ROUNDS_MIN << PARSEC_DOUBLINGS_MAX);

    uint8_t secret[ED25519_KEY_SIZE], nonces[2 * SQL_CHALLENGE_SIZE] = {0};
    uint8_t *own_nonce = nonces + SQL_CHALLENGE_SIZE;
    memcpy(nonces, auth->nonce, SQL_CHALLENGE_SIZE);
    bool ok =
        RAND_bytes(own_nonce, SQL_CHALLENGE_SIZE) == 1 &&
        PKCS5_PBKDF2_HMAC(auth->password, -1, data.at, PARSEC_SALT_SIZE,
                          PARSEC_ROUNDS_MIN << doublings, EVP_sha512(), sizeof secret, secret);
    buf_put(&auth->reply, own_nonce, SQL_CHALLENGE_SIZE);
    ok = ok && put_signature(&auth->reply, secret, nonces, sizeof nonces);
    OPENSSL_cleanse(secret, sizeof secret);
    return ok || fail_in_openssl(auth, err);
}

/* An empty reply asks for the salt. */
static bool begin_parsec(struct sql_auth *auth, struct error *err UNUSED)
{
    auth->next_step = take_parsec_salt;
    return true;
}

static const struct client_method {
    const char *name;
    size_t nonce_size;
    bool (*begin)(struct sql_auth *auth, struct error *err);
} methods[] = {
    {METHOD_NATIVE, NONCE_SIZE, begin_native},
    {METHOD_CACHING_SHA2, NONCE_SIZE, begin_sha2},
    {"sha256_password", NONCE_SIZE, begin_sha256},
    {"client_ed25519", SQL_CHALLENGE_SIZE, begin_ed25519},
    {"parsec", SQL_CHALLENGE_SIZE, begin_parsec},
};

static bool begin_method(struct sql_auth *auth, const char *name, struct reader data,
                         struct error *err)
{
    for (const struct client_method *method = methods; method < methods + ARRAY_LEN(methods);
         method++) {
        if (strcmp(name, method->name) != 0)
            continue;
        auth->method = method->name;
        if (data.left < method->nonce_size)
            return fail_malformed(auth, err);
        memcpy(auth->nonce, data.at, method->nonce_size);
        return method->begin(auth, err);
    }
    return fail_code(err, CR_AUTH_PLUGIN_CANNOT_LOAD,
                     "the server asks for the login method '%.64s', which the relay does not use; "
                     "identify the account with mysql_native_password, caching_sha2_password, "
                     "ed25519 or parsec",
                     name);
}

static bool take_switch(struct sql_auth *auth, struct reader packet, struct error *err)
{
    if (++auth->switches > SWITCHES_MAX)
        return fail_code(err, CR_SERVER_HANDSHAKE_ERR,
                         "the server has asked for more than %d login methods", SWITCHES_MAX);
    read_u8(&packet);
    const char *name = packet.left ? read_cstring(&packet) : "mysql_old_password";
    return packet.failed ? fail_malformed(auth, err) : begin_method(auth, name, packet, err);
}

/* A greeting that proposes a rarer method gets a native proof, and the server then switches. */
bool sql_auth_begin(struct sql_auth *auth, const struct sql_greeting *greeting, struct error *err)
{
    return begin_method(auth, greeting->proposes_sha2 ? METHOD_CACHING_SHA2 : METHOD_NATIVE,
                        reader_over(greeting->nonce, NONCE_SIZE), err);
}

static void wipe(struct buf *secret)
{
    if (secret->len)
        OPENSSL_cleanse(secret->data, secret->len);
    buf_free(secret);
}

bool sql_auth_take_packet(struct sql_auth *auth, struct reader packet, struct error *err)
{
    sql_auth_step_fn *step = auth->next_step;
    wipe(&auth->reply);
    auth->next_step = NULL;
    auth->status = SQL_AUTH_SEND;
    if (!packet.left)
        return fail_malformed(auth, err);
    switch (*packet.at) {
    case PACKET_OK:
        auth->status = SQL_AUTH_DONE;
        return true;
    case PACKET_ERROR:
        return sql_fail_as_told(packet, err);
    case PACKET_EOF:
        return take_switch(auth, packet, err);
    case MORE_DATA:
        read_u8(&packet);
        break;
    default: /* some versions of MariaDB mark only data that could be mistaken */
        break;
    }
    return step ? step(auth, packet, err) : fail_malformed(auth, err);
}

void sql_auth_free(struct sql_auth *auth)
{
    wipe(&auth->reply);
}
