/* An object from the archive: age's header and chunks, the seek table, and the keys as text. */
#include "common/bytes.h"
#include "common/mem.h"
#include "store/archive/codec/packed_format.h"
#include "tests/fuzz/support/fuzz.h"

#define LABEL "label"
#define PLAIN "the bytes of a binlog, the bytes of a binlog"
#define IDENTITY "AGE-SECRET-KEY-1GFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPQ4EGAEX"

enum input_kind { AS_PLAIN, AS_FORGED, AS_ENCRYPTED, AS_KEYS, KIND_COUNT };

static struct age_identities identities;

void fuzz_prepare(void)
{
    struct error err;
    bool has_key = age_identities_parse(IDENTITY, strlen(IDENTITY), &identities, &err);
    assert(has_key);
    struct age_recipients recipients = {&identities.items[0].recipient, 1};
    for (uint8_t kind = AS_PLAIN; kind <= (uint8_t)AS_ENCRYPTED; kind++) {
        struct buf stored = {0};
        pack_whole(kind == AS_ENCRYPTED ? &recipients : NULL, LABEL, PLAIN, strlen(PLAIN), &stored);
        fuzz_seed(kind, stored.data, stored.len);
        buf_free(&stored);
    }
    fuzz_seed_text(AS_KEYS, "# a comment\r\n" IDENTITY "\n");
    fuzz_seed_text(AS_KEYS, age_recipient_format(recipients.items).text);
}

/* Anyone can compute the digest, so what it covers must be checked too. */
static void forge_digest(uint8_t *bytes, size_t size)
{
    if (size < seek_table_size(1))
        return;
    uint64_t table_size = seek_table_size(load_u32(bytes + size - SEEK_FOOTER_SIZE));
    uint64_t trailer_size = load_u32(bytes + size - SEEK_FOOTER_SIZE - SEEK_ENTRY_SIZE);
    if (trailer_size < TRAILER_SIZE || trailer_size + table_size > size)
        return;
    uint8_t *table = bytes + size - table_size;
    trailer_digest(table - trailer_size, trailer_size, trailer_size + table_size,
                   table - TRAILER_DIGEST_SIZE);
}

static void fuzz_object(enum input_kind kind, uint8_t *bytes, size_t size)
{
    struct buf plain = {0};
    struct error err;
    if (kind == AS_FORGED)
        forge_digest(bytes, size);
    enum unpack_status status = unpack_whole(kind == AS_ENCRYPTED ? &identities : NULL, LABEL,
                                             bytes, size, 16 * MIB, &plain, &err);
    assert(status != UNPACK_OK || kind == AS_FORGED || strcmp(buf_text(&plain), PLAIN) == 0);
    buf_free(&plain);
}

static void fuzz_keys(const char *text, size_t size)
{
    struct age_identities parsed;
    struct age_recipient recipient;
    struct error err;
    if (age_identities_parse(text, size, &parsed, &err))
        age_identities_free(&parsed);
    if (age_recipient_parse(text, &recipient, &err))
        assert(strcasecmp(age_recipient_format(&recipient).text, text) == 0);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    uint8_t *copy = xcalloc(size + 1, 1);
    memcpy(copy, bytes, size);
    if (mode % KIND_COUNT == AS_KEYS)
        fuzz_keys((const char *)copy, size);
    else
        fuzz_object(mode % KIND_COUNT, copy, size);
    free(copy);
}
