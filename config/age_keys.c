/* Reads and writes age's keys, which are Bech32 text (BIP 173), and does X25519 with them. */
#include "config/age_keys.h"

#include "common/mem.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <string.h>

#define RECIPIENT_PREFIX "age"
#define IDENTITY_PREFIX "age-secret-key-"
/* After the prefix come a '1', the key in groups of five bits, and the checksum. */
#define KEY_GROUPS 52
#define CHECKSUM_GROUPS 6
#define ALL_GROUPS (KEY_GROUPS + CHECKSUM_GROUPS)

static const char bech32_digits[] = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";

static uint32_t checksum_add(uint32_t sum, unsigned group)
{
    static const uint32_t generator[] = {0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd,
                                         0x2a1462b3};
    uint32_t next = (sum & 0x1ffffff) << 5 ^ group;
    for (size_t i = 0; i < ARRAY_LEN(generator); i++)
        next ^= sum >> (25 + i) & 1 ? generator[i] : 0;
    return next;
}

/* The result is 1 for a valid text. */
static uint32_t checksum_of(const char *prefix, const uint8_t groups[ALL_GROUPS])
{
    uint32_t sum = 1;
    for (const char *at = prefix; *at; at++)
        sum = checksum_add(sum, (unsigned)*at >> 5);
    sum = checksum_add(sum, 0);
    for (const char *at = prefix; *at; at++)
        sum = checksum_add(sum, (unsigned)*at & 31);
    for (size_t i = 0; i < ALL_GROUPS; i++)
        sum = checksum_add(sum, groups[i]);
    return sum;
}

static bool begins_with(const char *text, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool decode_key(const char *text, size_t length, const char *prefix,
                       uint8_t key[AGE_KEY_SIZE])
{
    size_t skipped = strlen(prefix) + 1;
    if (length != skipped + ALL_GROUPS || !begins_with(text, length, prefix) ||
        text[skipped - 1] != '1')
        return false;
    uint8_t groups[ALL_GROUPS];
    for (size_t i = 0; i < ALL_GROUPS; i++) {
        const char *digit = strchr(bech32_digits, tolower((unsigned char)text[skipped + i]));
        if (!digit || !*digit)
            return false;
        groups[i] = (uint8_t)(digit - bech32_digits);
    }
    memset(key, 0, AGE_KEY_SIZE);
    for (unsigned bit = 0; bit < 8 * AGE_KEY_SIZE; bit++)
        key[bit / 8] |= (uint8_t)((groups[bit / 5] >> (4 - bit % 5) & 1) << (7 - bit % 8));
    bool is_padded_with_zeros = (groups[KEY_GROUPS - 1] & 15) == 0;
    return is_padded_with_zeros && checksum_of(prefix, groups) == 1;
}

struct age_recipient_text age_recipient_format(const struct age_recipient *recipient)
{
    uint8_t groups[ALL_GROUPS] = {0};
    for (unsigned bit = 0; bit < 8 * AGE_KEY_SIZE; bit++) {
        unsigned value = recipient->public_key[bit / 8] >> (7 - bit % 8) & 1;
        groups[bit / 5] |= (uint8_t)(value << (4 - bit % 5));
    }
    uint32_t sum = checksum_of(RECIPIENT_PREFIX, groups) ^ 1;
    for (unsigned i = 0; i < CHECKSUM_GROUPS; i++)
        groups[ALL_GROUPS - 1 - i] = sum >> 5 * i & 31;
    struct age_recipient_text result = {RECIPIENT_PREFIX "1"};
    char *end = strchr(result.text, '\0');
    for (size_t i = 0; i < ALL_GROUPS; i++)
        end[i] = bech32_digits[groups[i]];
    return result;
}

bool age_recipient_parse(const char *text, struct age_recipient *recipient, struct error *err)
{
    size_t length = strlen(text);
    if (begins_with(text, length, IDENTITY_PREFIX))
        return fail(err, "that is a secret key: give its public key, which `age-keygen -y` prints");
    if (begins_with(text, length, "ssh-"))
        return fail(err, "SSH keys are not supported: give a key from age-keygen");
    if (!decode_key(text, length, RECIPIENT_PREFIX, recipient->public_key))
        return fail(err, "it is mistyped, or no X25519 public key: give the 62 characters that "
                         "`age-keygen -y` prints, which begin with age1");
    struct age_identity trial;
    uint8_t shared[AGE_KEY_SIZE];
    age_identity_generate(&trial);
    return age_shared_secret(&trial, recipient, shared) ||
           fail(err, "it is a weak key, for which anyone could decrypt");
}

static EVP_PKEY *secret_key_of(const struct age_identity *identity)
{
    return must_exist(
        EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, identity->secret_key, AGE_KEY_SIZE));
}

static void derive_recipient(struct age_identity *identity)
{
    EVP_PKEY *key = secret_key_of(identity);
    EVP_PKEY_get_raw_public_key(key, identity->recipient.public_key, &(size_t){AGE_KEY_SIZE});
    EVP_PKEY_free(key);
}

void age_identity_generate(struct age_identity *identity)
{
    EVP_PKEY *key = must_exist(EVP_PKEY_Q_keygen(NULL, NULL, "X25519"));
    EVP_PKEY_get_raw_private_key(key, identity->secret_key, &(size_t){AGE_KEY_SIZE});
    EVP_PKEY_get_raw_public_key(key, identity->recipient.public_key, &(size_t){AGE_KEY_SIZE});
    EVP_PKEY_free(key);
}

bool age_shared_secret(const struct age_identity *ours, const struct age_recipient *theirs,
                       uint8_t shared[AGE_KEY_SIZE])
{
    EVP_PKEY *secret = secret_key_of(ours);
    EVP_PKEY *peer = must_exist(
        EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs->public_key, AGE_KEY_SIZE));
    EVP_PKEY_CTX *context = must_exist(EVP_PKEY_CTX_new(secret, NULL));
    /* OpenSSL refuses a result of all zeros, which is what a point of low order gives. */
    bool ok = EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_derive_set_peer(context, peer) > 0 &&
              EVP_PKEY_derive(context, shared, &(size_t){AGE_KEY_SIZE}) > 0;
    ERR_clear_error();
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
    EVP_PKEY_free(secret);
    return ok;
}

static bool add_identity(const char *line, size_t length, struct age_identities *identities,
                         struct error *err)
{
    if (begins_with(line, length, RECIPIENT_PREFIX "1"))
        return fail(err, "that is a public key: give the secret one, which age-keygen wrote");
    if (begins_with(line, length, "age-encryption.org/") ||
        begins_with(line, length, "-----BEGIN AGE"))
        return fail(err, "the keys are encrypted: decrypt them with `age -d` first");
    if (identities->count == AGE_KEYS_MAX)
        return fail(err, "there are more than %d keys", AGE_KEYS_MAX);
    struct age_identity *identity = &identities->items[identities->count];
    if (!decode_key(line, length, IDENTITY_PREFIX, identity->secret_key))
        return fail(err, "it is mistyped, or no X25519 secret key: give the 74 characters that "
                         "age-keygen wrote, which begin with AGE-SECRET-KEY-1");
    derive_recipient(identity);
    identities->count++;
    return true;
}

bool age_identities_parse(const void *bytes, size_t size, struct age_identities *identities,
                          struct error *err)
{
    *identities = (struct age_identities){xcalloc(AGE_KEYS_MAX, sizeof(struct age_identity)), 0};
    const char *text = bytes;
    size_t at = begins_with(text, size, "\xef\xbb\xbf") ? 3 : 0;
    bool ok = !memchr(text, '\0', size) ||
              fail(err, "it holds NUL bytes, as UTF-16 does: save it as UTF-8");
    for (unsigned line = 1; ok && at < size; line++) {
        size_t next = at;
        while (next < size && text[next] != '\n' && text[next] != '\r')
            next++;
        size_t end = next;
        while (at < end && isblank((unsigned char)text[at]))
            at++;
        while (at < end && isblank((unsigned char)text[end - 1]))
            end--;
        if (at < end && text[at] != '#' && !add_identity(text + at, end - at, identities, err))
            ok = fail_wrap(err, "line %u", line);
        at = next + (begins_with(text + next, size - next, "\r\n") ? 2 : 1);
    }
    if (ok && !identities->count)
        ok = fail(err, "there is no key in it: make one with age-keygen");
    if (!ok)
        age_identities_free(identities);
    return ok;
}

void age_identities_free(struct age_identities *identities)
{
    if (identities->items)
        explicit_bzero(identities->items, identities->count * sizeof(struct age_identity));
    free(identities->items);
    *identities = (struct age_identities){0};
}
