/* Writes and reads age's header and chunks, with OpenSSL's primitives. */
#include "store/archive/codec/age.h"

#include "common/mem.h"
#include "common/reader.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <string.h>

#define FILE_KEY_SIZE 16
#define WRAPPED_SIZE (FILE_KEY_SIZE + AGE_TAG_SIZE)
#define PAYLOAD_NONCE_SIZE 16
#define MAC_SIZE 32
#define STANZA_MARK "-> "
#define X25519_MARK STANZA_MARK "X25519 "
#define MAC_MARK "---"
#define BODY_LINE_MAX 64
/* A share, a wrapped file key and the MAC all have 32 bytes, and so this many Base64 digits. */
#define FIELD_SIZE 32
#define FIELD_DIGITS 43

struct age_nonce {
    uint8_t bytes[12];
};

/* With valid arguments, OpenSSL fails only for lack of memory or of randomness. */
static void must_succeed(int status)
{
    if (status <= 0)
        abort();
}

/* Primitives */

static void derive_key(const uint8_t *secret, size_t secret_size, const uint8_t *salt,
                       size_t salt_size, const char *purpose, uint8_t key[AGE_KEY_SIZE])
{
    EVP_PKEY_CTX *context = must_exist(EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL));
    must_succeed(EVP_PKEY_derive_init(context));
    must_succeed(EVP_PKEY_CTX_set_hkdf_md(context, EVP_sha256()));
    must_succeed(EVP_PKEY_CTX_set1_hkdf_key(context, secret, (int)secret_size));
    if (salt_size)
        must_succeed(EVP_PKEY_CTX_set1_hkdf_salt(context, salt, (int)salt_size));
    must_succeed(
        EVP_PKEY_CTX_add1_hkdf_info(context, (const uint8_t *)purpose, (int)strlen(purpose)));
    must_succeed(EVP_PKEY_derive(context, key, &(size_t){AGE_KEY_SIZE}));
    EVP_PKEY_CTX_free(context);
}

/* Writes `size` bytes and then the tag. */
static void encipher(const uint8_t *key, struct age_nonce nonce, const uint8_t *plain, size_t size,
                     uint8_t *sealed)
{
    EVP_CIPHER_CTX *context = must_exist(EVP_CIPHER_CTX_new());
    int count;
    must_succeed(EVP_EncryptInit_ex(context, EVP_chacha20_poly1305(), NULL, key, nonce.bytes));
    if (size)
        must_succeed(EVP_EncryptUpdate(context, sealed, &count, plain, (int)size));
    must_succeed(EVP_EncryptFinal_ex(context, sealed + size, &count));
    must_succeed(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, AGE_TAG_SIZE, sealed + size));
    EVP_CIPHER_CTX_free(context);
}

/* `size` does not count the tag. False if that does not match. */
static bool decipher(const uint8_t *key, struct age_nonce nonce, const uint8_t *sealed, size_t size,
                     uint8_t *plain)
{
    EVP_CIPHER_CTX *context = must_exist(EVP_CIPHER_CTX_new());
    uint8_t tag[AGE_TAG_SIZE];
    memcpy(tag, sealed + size, sizeof tag);
    int count;
    must_succeed(EVP_DecryptInit_ex(context, EVP_chacha20_poly1305(), NULL, key, nonce.bytes));
    must_succeed(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag));
    if (size)
        must_succeed(EVP_DecryptUpdate(context, plain, &count, sealed, (int)size));
    bool is_intact = EVP_DecryptFinal_ex(context, plain + size, &count) > 0;
    EVP_CIPHER_CTX_free(context);
    return is_intact;
}

static void derive_wrapping_key(const uint8_t shared[AGE_KEY_SIZE],
                                const struct age_recipient *share,
                                const struct age_recipient *recipient, uint8_t key[AGE_KEY_SIZE])
{
    uint8_t salt[2 * AGE_KEY_SIZE];
    memcpy(salt, share->public_key, AGE_KEY_SIZE);
    memcpy(salt + AGE_KEY_SIZE, recipient->public_key, AGE_KEY_SIZE);
    derive_key(shared, AGE_KEY_SIZE, salt, sizeof salt, "age-encryption.org/v1/X25519", key);
}

static void compute_mac(const uint8_t file_key[FILE_KEY_SIZE], const uint8_t *header, size_t size,
                        uint8_t mac[MAC_SIZE])
{
    uint8_t key[AGE_KEY_SIZE];
    derive_key(file_key, FILE_KEY_SIZE, NULL, 0, "header", key);
    must_succeed(HMAC(EVP_sha256(), key, sizeof key, header, size, mac, NULL) != NULL);
}

static struct age_payload payload_of(const uint8_t file_key[FILE_KEY_SIZE], const uint8_t *nonce,
                                     size_t start)
{
    struct age_payload payload = {.start = start};
    derive_key(file_key, FILE_KEY_SIZE, nonce, PAYLOAD_NONCE_SIZE, "payload", payload.key);
    return payload;
}

static struct age_nonce nonce_of(uint64_t chunk, bool is_last)
{
    struct age_nonce nonce = {.bytes[11] = is_last};
    memcpy(nonce.bytes + 3, &(uint64_t){htobe64(chunk)}, sizeof chunk);
    return nonce;
}

/* Writing */

/* Appends 32 bytes in Base64 without padding, and ends the line. */
static void put_field(struct buf *stored, const uint8_t bytes[FIELD_SIZE])
{
    EVP_EncodeBlock(buf_reserve(stored, FIELD_DIGITS + 2), bytes, FIELD_SIZE);
    stored->len += FIELD_DIGITS;
    buf_put_u8(stored, '\n');
}

static void put_stanza(struct buf *stored, const struct age_recipient *recipient,
                       const uint8_t file_key[FILE_KEY_SIZE])
{
    struct age_identity ephemeral;
    uint8_t shared[AGE_KEY_SIZE], key[AGE_KEY_SIZE], wrapped[WRAPPED_SIZE];
    age_identity_generate(&ephemeral);
    must_succeed(age_shared_secret(&ephemeral, recipient, shared)); /* its parser has tried this */
    derive_wrapping_key(shared, &ephemeral.recipient, recipient, key);
    encipher(key, (struct age_nonce){0}, file_key, FILE_KEY_SIZE, wrapped);
    buf_put_text(stored, X25519_MARK);
    put_field(stored, ephemeral.recipient.public_key);
    put_field(stored, wrapped);
}

struct age_payload age_begin(const struct age_recipients *recipients, struct buf *stored)
{
    uint8_t file_key[FILE_KEY_SIZE], nonce[PAYLOAD_NONCE_SIZE], mac[MAC_SIZE];
    must_succeed(RAND_priv_bytes(file_key, sizeof file_key));
    must_succeed(RAND_bytes(nonce, sizeof nonce));

    size_t start = stored->len;
    buf_put_text(stored, AGE_FIRST_LINE);
    for (size_t i = 0; i < recipients->count; i++)
        put_stanza(stored, &recipients->items[i], file_key);
    buf_put_text(stored, MAC_MARK);
    compute_mac(file_key, stored->data + start, stored->len - start, mac);
    buf_put_u8(stored, ' ');
    put_field(stored, mac);
    buf_put(stored, nonce, sizeof nonce);
    return payload_of(file_key, nonce, stored->len - start);
}

void age_seal(const struct age_payload *payload, uint64_t chunk, bool is_last, const void *plain,
              size_t size, struct buf *stored)
{
    uint8_t *sealed = buf_reserve(stored, size + AGE_TAG_SIZE);
    encipher(payload->key, nonce_of(chunk, is_last), plain, size, sealed);
    stored->len += size + AGE_TAG_SIZE;
}

/* Reading */

static bool skip_text(struct reader *reader, const char *text)
{
    size_t length = strlen(text);
    return reader->left >= length && memcmp(reader->at, text, length) == 0 &&
           read_bytes(reader, length);
}

/* Returns the length of the line, without its end. */
static size_t skip_line(struct reader *reader)
{
    const uint8_t *end = reader->left ? memchr(reader->at, '\n', reader->left) : NULL;
    size_t length = end ? (size_t)(end - reader->at) : reader->left;
    read_bytes(reader, length + 1);
    return length;
}

/* Takes only the one spelling that put_field writes, as the format demands. */
static bool read_field(struct reader *reader, uint8_t bytes[FIELD_SIZE])
{
    const uint8_t *digits = read_bytes(reader, FIELD_DIGITS);
    if (!digits || !skip_text(reader, "\n"))
        return false;
    uint8_t padded[FIELD_DIGITS + 2] = {[FIELD_DIGITS] = '='}, decoded[FIELD_SIZE + 1] = {0};
    memcpy(padded, digits, FIELD_DIGITS);
    if (EVP_DecodeBlock(decoded, padded, FIELD_DIGITS + 1) < 0)
        return false;
    memcpy(bytes, decoded, FIELD_SIZE);
    EVP_EncodeBlock(padded, bytes, FIELD_SIZE);
    return memcmp(padded, digits, FIELD_DIGITS) == 0;
}

/* The search for the file key, through the stanzas of a header. */
struct key_search {
    const struct age_identities *identities;
    bool is_found;
    uint8_t file_key[FILE_KEY_SIZE];
};

static bool read_x25519_stanza(struct reader *reader, struct key_search *search)
{
    struct age_recipient share;
    uint8_t wrapped[WRAPPED_SIZE], shared[AGE_KEY_SIZE], key[AGE_KEY_SIZE];
    if (!read_field(reader, share.public_key) || !read_field(reader, wrapped))
        return false;
    for (size_t i = 0; !search->is_found && i < search->identities->count; i++) {
        const struct age_identity *identity = &search->identities->items[i];
        if (!age_shared_secret(identity, &share, shared))
            return false;
        derive_wrapping_key(shared, &share, &identity->recipient, key);
        search->is_found =
            decipher(key, (struct age_nonce){0}, wrapped, FILE_KEY_SIZE, search->file_key);
    }
    return true;
}

/* Passes a stanza for another kind of key. A short line ends its body, and the MAC covers it. */
static bool skip_stanza(struct reader *reader)
{
    size_t length = skip_line(reader);
    if (!length)
        return false;
    do
        length = skip_line(reader);
    while (length == BODY_LINE_MAX);
    return length < BODY_LINE_MAX && !reader->failed;
}

static bool read_stanzas(struct reader *reader, struct key_search *search)
{
    for (bool ok = true; ok;) {
        if (skip_text(reader, X25519_MARK))
            ok = read_x25519_stanza(reader, search);
        else if (skip_text(reader, STANZA_MARK))
            ok = skip_stanza(reader);
        else
            return skip_text(reader, MAC_MARK);
    }
    return false;
}

static enum unpack_status refuse(enum unpack_status status, const char *cause, struct error *err)
{
    error_set(err, 0, "%s", cause);
    return status;
}

enum unpack_status age_open(const struct age_identities *identities, const uint8_t *head,
                            size_t size, struct age_payload *payload, struct error *err)
{
    struct reader reader = reader_over(head, size);
    if (!skip_text(&reader, AGE_FIRST_LINE))
        return refuse(UNPACK_DAMAGED, "it does not begin as a binary age file does", err);

    struct key_search search = {.identities = identities};
    uint8_t mac[MAC_SIZE], expected[MAC_SIZE];
    bool is_well_formed = read_stanzas(&reader, &search);
    size_t covered = size - reader.left;
    is_well_formed = is_well_formed && skip_text(&reader, " ") && read_field(&reader, mac);
    const uint8_t *nonce = read_bytes(&reader, PAYLOAD_NONCE_SIZE);
    if (!is_well_formed || !nonce)
        return refuse(UNPACK_DAMAGED, "its age header is malformed or cut off", err);
    if (!search.is_found)
        return refuse(UNPACK_NO_KEY, "it is encrypted to no key that archive.identity_file holds",
                      err);
    compute_mac(search.file_key, head, covered, expected);
    if (CRYPTO_memcmp(mac, expected, sizeof mac) != 0)
        return refuse(UNPACK_DAMAGED, "its age header has been changed", err);
    *payload = payload_of(search.file_key, nonce, size - reader.left);
    return UNPACK_OK;
}

bool age_unseal(const struct age_payload *payload, uint64_t file_size, uint64_t chunk,
                const uint8_t *sealed, size_t size, struct buf *plain, struct error *err)
{
    uint8_t *to = buf_reserve(plain, size + 1);
    do {
        uint64_t offset = age_chunk_offset(payload, chunk);
        size_t length = MIN(size, AGE_SEALED_SIZE);
        if (length < AGE_TAG_SIZE + (chunk > 0) ||
            !decipher(payload->key, nonce_of(chunk, offset + length == file_size), sealed,
                      length - AGE_TAG_SIZE, to))
            return fail(err, "its encrypted bytes from offset %" PRIu64 " are changed or cut off",
                        offset);
        to += length - AGE_TAG_SIZE;
        plain->len += length - AGE_TAG_SIZE;
        sealed += length;
        size -= length;
        chunk++;
    } while (size);
    return true;
}
