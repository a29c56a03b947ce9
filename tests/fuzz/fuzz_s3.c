/* What an S3 server answers, and what archive.credentials_command prints. */
#include "common/mem.h"
#include "store/archive/objects/s3_credentials.h"
#include "store/archive/objects/s3_reply.h"
#include "tests/fuzz/support/fuzz.h"

#include <string.h>

enum input_kind { AS_DOCUMENT, AS_RANGE, AS_KEY, KIND_COUNT };

void fuzz_prepare(void)
{
    fuzz_seed_text(AS_DOCUMENT, "<?xml version='1.0'?><ListBucketResult><IsTruncated>true"
                                "</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
                                "<Contents><Key>a&amp;b</Key><Size>12</Size></Contents><Upload>"
                                "<Key>k</Key><UploadId>u</UploadId></Upload></ListBucketResult>");
    fuzz_seed_text(AS_DOCUMENT, " <Error><Code>SlowDown</Code><Message>m</Message></Error>");
    fuzz_seed_text(AS_RANGE, "bytes 10-19/200");
    fuzz_seed_text(AS_KEY, "{\"AccessKeyId\": \"id\", \"SecretAccessKey\": \"s\", \"SessionToken\":"
                           " \"t\", \"Expiration\": \"2026-01-31T23:59:59.5+01:00\"}");
}

static void fuzz_document(const uint8_t *bytes, size_t size)
{
    struct s3_document document;
    bool is_taken = s3_document_parse(bytes, size, &document);
    assert(is_taken == (document.root != NULL));
    for (size_t i = 0; i < document.entry_count; i++)
        assert(document.entries[i].key);
    s3_document_free(&document);
}

static void fuzz_range(const uint8_t *bytes, size_t size)
{
    char *text = xstrndup((const char *)bytes, size);
    struct s3_range range;
    assert(!s3_range_parse(text, &range) ||
           (range.first <= range.last && range.last < range.whole));
    free(text);
}

/* Nothing that goes into a header may end its line. */
static void fuzz_key(const uint8_t *bytes, size_t size)
{
    struct s3_key key;
    struct error err;
    if (!s3_key_parse(bytes, size, &key, &err))
        return;
    assert(!strpbrk(key.id, "\r\n") && !(key.token && strpbrk(key.token, "\r\n")));
    s3_key_free(&key);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    static void (*const parsers[KIND_COUNT])(const uint8_t *, size_t) = {fuzz_document, fuzz_range,
                                                                         fuzz_key};
    parsers[mode % KIND_COUNT](bytes, size);
}
