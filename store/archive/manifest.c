/* Keeps the manifest's records in memory, and encodes, loads and stores its entries. */
#include "store/archive/manifest.h"

#include "common/mem.h"
#include "common/search.h"
#include "store/archive/codec/packed.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>

#define ARCHIVE_FORMAT 1
/* A load reads at most this many entries. */
#define SERIES_MAX 32
#define PLAIN_SIZE_MAX (512 * MIB)
#define KEY_SIZE_MAX 500
/* The writer may delete an old series between a reader's listing and its reads. */
#define LOAD_ATTEMPTS 5
#define AGE_MAGIC "age-encryption.org/"

enum change_kind { CHANGE_PUT = 1, CHANGE_DELETE = 2 };

/* Records */

static bool has_earlier_key(const void *record, const void *key)
{
    return strcmp(((const struct manifest_record *)record)->key, key) < 0;
}

static size_t index_of(const struct manifest *manifest, const char *key)
{
    return lower_bound(manifest->records, manifest->count, sizeof *manifest->records, key,
                       has_earlier_key);
}

const struct manifest_record *manifest_find(const struct manifest *manifest, const char *key)
{
    size_t at = index_of(manifest, key);
    bool is_there = at < manifest->count && strcmp(manifest->records[at].key, key) == 0;
    return is_there ? &manifest->records[at] : NULL;
}

const struct manifest_record *manifest_next(const struct manifest *manifest, const char *prefix,
                                            const struct manifest_record *previous)
{
    size_t at = previous ? (size_t)(previous - manifest->records) + 1 : index_of(manifest, prefix);
    bool is_there =
        at < manifest->count && strncmp(manifest->records[at].key, prefix, strlen(prefix)) == 0;
    return is_there ? &manifest->records[at] : NULL;
}

static void encode_put(struct buf *out, const struct manifest_record *record)
{
    buf_put_u8(out, CHANGE_PUT);
    buf_put(out, record->key, strlen(record->key) + 1);
    buf_put_lenenc_bytes(out, record->value, record->size);
}

bool manifest_put(struct manifest *manifest, const char *key, const void *value, size_t size,
                  struct buf *changes)
{
    const struct manifest_record *old = manifest_find(manifest, key);
    if (old && old->size == size && (!size || memcmp(old->value, value, size) == 0))
        return false;
    size_t at = index_of(manifest, key);
    if (!old) {
        struct manifest_record *records = manifest->records = array_grow(
            manifest->records, &manifest->capacity, manifest->count + 1, sizeof *records);
        memmove(records + at + 1, records + at, (manifest->count++ - at) * sizeof *records);
        records[at] = (struct manifest_record){.key = xstrdup(key)};
    }
    struct manifest_record *record = &manifest->records[at];
    free(record->value);
    record->value = size ? xmemdup(value, size) : NULL;
    record->size = size;
    if (changes)
        encode_put(changes, record);
    return true;
}

bool manifest_delete(struct manifest *manifest, const char *key, struct buf *changes)
{
    if (!manifest_find(manifest, key))
        return false;
    if (changes) {
        buf_put_u8(changes, CHANGE_DELETE);
        buf_put(changes, key, strlen(key) + 1);
    }
    size_t at = index_of(manifest, key);
    struct manifest_record *record = &manifest->records[at];
    free(record->key);
    free(record->value);
    memmove(record, record + 1, (--manifest->count - at) * sizeof *record);
    return true;
}

void manifest_free(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++) {
        free(manifest->records[i].key);
        free(manifest->records[i].value);
    }
    free(manifest->records);
    *manifest = (struct manifest){0};
}

/* Entries */

struct manifest_entry manifest_seal(struct manifest *manifest, const uint8_t writer[UUID_SIZE],
                                    struct buf *changes)
{
    manifest->number++;
    if (!manifest->base || manifest->number - manifest->base >= SERIES_MAX)
        manifest->base = manifest->number;
    memcpy(manifest->writer, writer, UUID_SIZE);
    /* Two copies of one data folder have one uuid, and must still not make the same entry. */
    uint8_t salt[8];
    if (RAND_bytes(salt, sizeof salt) != 1)
        abort();

    struct manifest_entry entry = {.number = manifest->number, .base = manifest->base};
    buf_put_u8(&entry.plain, ARCHIVE_FORMAT);
    buf_put_u64(&entry.plain, entry.base);
    buf_put(&entry.plain, writer, UUID_SIZE);
    buf_put(&entry.plain, salt, sizeof salt);
    if (entry.base != entry.number && changes->len)
        buf_put(&entry.plain, changes->data, changes->len);
    for (size_t i = 0; entry.base == entry.number && i < manifest->count; i++)
        encode_put(&entry.plain, &manifest->records[i]);
    buf_free(changes);
    return entry;
}

static bool read_base(struct reader *entry, uint64_t number, uint64_t *base, struct error *err)
{
    uint8_t format = read_u8(entry);
    *base = read_u64(entry);
    if (format > ARCHIVE_FORMAT)
        return fail(err,
                    "it has format %u, and this release knows only format %d; run the newer "
                    "release that wrote it",
                    format, ARCHIVE_FORMAT);
    return (format && *base && *base <= number && number - *base < SERIES_MAX) ||
           fail(err, "it is malformed");
}

bool manifest_apply(struct manifest *manifest, uint64_t number, struct reader entry,
                    struct error *err)
{
    uint64_t base;
    if (!read_base(&entry, number, &base, err))
        return false;
    if (base == number)
        manifest_free(manifest);
    else if (base != manifest->base || number != manifest->number + 1)
        return fail(err, "it does not follow the entry before it");
    const uint8_t *writer = read_bytes(&entry, UUID_SIZE);
    read_u64(&entry);
    while (entry.left) {
        uint8_t kind = read_u8(&entry);
        const char *key = read_cstring(&entry);
        size_t size = 0;
        const uint8_t *value = kind == CHANGE_PUT ? read_lenenc_bytes(&entry, &size) : NULL;
        if (entry.failed || !*key || strlen(key) > KEY_SIZE_MAX)
            return fail(err, "it is malformed");
        if (kind == CHANGE_PUT)
            manifest_put(manifest, key, value, size, NULL);
        else if (kind == CHANGE_DELETE)
            manifest_delete(manifest, key, NULL);
        else
            return fail(err, "it is malformed");
    }
    if (entry.failed)
        return fail(err, "it is malformed");
    memcpy(manifest->writer, writer, UUID_SIZE);
    manifest->number = number;
    manifest->base = base;
    return true;
}

/* Objects. Their keys have no suffix, so that two writers collide whether or not they encrypt. */

struct entry_key {
    char text[32];
};

static struct entry_key key_of(uint64_t number)
{
    struct entry_key key;
    snprintf(key.text, sizeof key.text, MANIFEST_FOLDER "%012" PRIu64, number);
    return key;
}

/* 0 for an object that is no entry. */
static uint64_t number_of(const char *key)
{
    uint64_t number = strtoull(key + MIN(strlen(key), strlen(MANIFEST_FOLDER)), NULL, 10);
    return strcmp(key, key_of(number).text) == 0 ? number : 0;
}

static uint64_t newest_in(const struct object_listing *listing)
{
    uint64_t newest = 0;
    for (size_t i = 0; i < listing->count; i++)
        newest = MAX(newest, number_of(listing->items[i].key));
    return newest;
}

static struct remote_call *request_entry(struct remote *remote, uint64_t number)
{
    return remote_read(remote, key_of(number).text, 0, OBJECT_READ_MAX);
}

static enum object_status refuse_entry(const struct remote *remote, uint64_t number,
                                       struct error *err)
{
    error_wrap(err, "cannot use the archive's object %s/%s", remote_url(remote),
               key_of(number).text);
    return OBJECT_REFUSED;
}

/* Releases the call. */
static enum object_status receive_entry(struct remote *remote, uint64_t number,
                                        struct remote_call *call, struct buf *plain,
                                        struct error *err)
{
    const struct object_result *result = remote_wait(call);
    if (result->status != OBJECT_OK)
        return remote_finish(call, err);
    const struct buf *stored = &result->bytes;
    bool is_encrypted =
        stored->len >= strlen(AGE_MAGIC) && memcmp(stored->data, AGE_MAGIC, strlen(AGE_MAGIC)) == 0;
    enum unpack_status status =
        unpack_whole(is_encrypted ? remote_identities(remote) : NULL, key_of(number).text,
                     stored->data, stored->len, PLAIN_SIZE_MAX, plain, err);
    remote_release(call);
    return status == UNPACK_OK ? OBJECT_OK : refuse_entry(remote, number, err);
}

static enum object_status apply_entry(struct manifest *manifest, const struct remote *remote,
                                      uint64_t number, const struct buf *plain, struct error *err)
{
    return manifest_apply(manifest, number, reader_over(plain->data, plain->len), err)
               ? OBJECT_OK
               : refuse_entry(remote, number, err);
}

/* Applies the entries from `first` up to, but not including, `end`. */
static enum object_status load_series(struct manifest *manifest, struct remote *remote,
                                      uint64_t first, uint64_t end, struct error *err)
{
    struct remote_call *calls[SERIES_MAX];
    for (uint64_t number = first; number < end; number++)
        calls[number - first] = request_entry(remote, number);
    enum object_status status = OBJECT_OK;
    for (uint64_t number = first; number < end; number++) {
        struct buf plain = {0};
        if (status == OBJECT_OK)
            status = receive_entry(remote, number, calls[number - first], &plain, err);
        else
            remote_release(calls[number - first]);
        if (status == OBJECT_OK)
            status = apply_entry(manifest, remote, number, &plain, err);
        buf_free(&plain);
    }
    return status;
}

static enum object_status load_up_to(struct manifest *manifest, struct remote *remote,
                                     uint64_t newest, struct error *err)
{
    struct buf plain = {0};
    uint64_t base = 0;
    enum object_status status =
        receive_entry(remote, newest, request_entry(remote, newest), &plain, err);
    struct reader entry = reader_over(plain.data, plain.len);
    if (status == OBJECT_OK && !read_base(&entry, newest, &base, err))
        status = refuse_entry(remote, newest, err);
    if (status == OBJECT_OK)
        status = load_series(manifest, remote, MAX(base, manifest->number + 1), newest, err);
    if (status == OBJECT_OK)
        status = apply_entry(manifest, remote, newest, &plain, err);
    buf_free(&plain);
    return status;
}

static enum object_status try_refresh(struct manifest *manifest, struct remote *remote,
                                      struct error *err)
{
    struct object_listing listing;
    bool is_listed = remote_list_now(remote, MANIFEST_FOLDER, &listing, err);
    uint64_t newest = newest_in(&listing);
    object_listing_free(&listing);
    if (!is_listed)
        return OBJECT_UNAVAILABLE;
    if (newest < manifest->number)
        manifest_free(manifest);
    enum object_status status =
        newest == manifest->number ? OBJECT_OK : load_up_to(manifest, remote, newest, err);
    if (status != OBJECT_OK)
        manifest_free(manifest); /* it may be half changed */
    return status;
}

bool manifest_refresh(struct manifest *manifest, struct remote *remote, struct error *err)
{
    enum object_status status = OBJECT_MISSING;
    for (int attempt = 0; status == OBJECT_MISSING && attempt < LOAD_ATTEMPTS; attempt++)
        status = try_refresh(manifest, remote, err);
    return status == OBJECT_OK;
}

/* An earlier attempt may have succeeded unseen, and encrypted the same entry under another key. */
static enum object_status compare_stored(struct remote *remote, const struct manifest_entry *entry,
                                         struct error *err)
{
    struct buf plain = {0};
    enum object_status status =
        receive_entry(remote, entry->number, request_entry(remote, entry->number), &plain, err);
    if (status == OBJECT_OK && (plain.len != entry->plain.len ||
                                memcmp(buf_text(&plain), entry->plain.data, plain.len) != 0))
        status = OBJECT_CONFLICT;
    buf_free(&plain);
    return status;
}

/* A number is also free if another writer has gone on and deleted it, so the later ones count. */
static enum object_status check_is_newest(struct remote *remote, const struct manifest_entry *entry,
                                          struct error *err)
{
    struct object_listing listing;
    if (!remote_list_now(remote, MANIFEST_FOLDER, &listing, err))
        return OBJECT_UNAVAILABLE;
    bool is_newest = newest_in(&listing) <= entry->number, has_base = false;
    for (size_t i = 0; i < listing.count; i++) {
        uint64_t number = number_of(listing.items[i].key);
        has_base |= number == entry->base;
        if (number && number < entry->base)
            continue;
        free(listing.items[i].key);
        listing.items[i].key = NULL;
    }
    struct error ignored; /* the next entry tries again */
    if (is_newest && has_base) {
        UNUSED bool are_deleted = remote_delete_all(remote, &listing, &ignored);
    }
    object_listing_free(&listing);
    if (!is_newest)
        return OBJECT_CONFLICT;
    if (has_base)
        return OBJECT_OK;
    error_set(err, 0, "the archive's object %s/%s is missing", remote_url(remote),
              key_of(entry->base).text);
    return OBJECT_MISSING;
}

enum object_status manifest_store(struct remote *remote, const struct manifest_entry *entry,
                                  struct error *err)
{
    struct entry_key key = key_of(entry->number);
    struct buf stored = {0};
    pack_whole(remote_recipients(remote), key.text, entry->plain.data, entry->plain.len, &stored);
    enum object_status status = remote_finish(remote_create(remote, key.text, &stored), err);
    if (status == OBJECT_CONFLICT)
        status = compare_stored(remote, entry, err);
    return status == OBJECT_OK ? check_is_newest(remote, entry, err) : status;
}
