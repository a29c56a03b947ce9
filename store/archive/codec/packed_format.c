/* Computes the two digests of a packed object. */
#include "store/archive/codec/packed_format.h"

#include "common/mem.h"

#include <openssl/evp.h>

static EVP_MD_CTX *sha256_begin(void)
{
    EVP_MD_CTX *context = must_exist(EVP_MD_CTX_new());
    EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    return context;
}

static void sha256_end(EVP_MD_CTX *context, uint8_t *digest)
{
    EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
}

void trailer_digest(const uint8_t *end, size_t trailer_size, size_t size,
                    uint8_t digest[TRAILER_DIGEST_SIZE])
{
    EVP_MD_CTX *context = sha256_begin();
    EVP_DigestUpdate(context, end, trailer_size - TRAILER_DIGEST_SIZE);
    EVP_DigestUpdate(context, end + trailer_size, size - trailer_size);
    sha256_end(context, digest);
}

void packed_fingerprint(const uint8_t *entries, size_t count,
                        uint8_t fingerprint[PACKED_FINGERPRINT_SIZE])
{
    const size_t skipped = sizeof(uint32_t); /* the stored size depends on the version of zstd */
    EVP_MD_CTX *context = sha256_begin();
    for (size_t i = 0; i < count; i++)
        EVP_DigestUpdate(context, entries + i * SEEK_ENTRY_SIZE + skipped,
                         SEEK_ENTRY_SIZE - skipped);
    sha256_end(context, fingerprint);
}
