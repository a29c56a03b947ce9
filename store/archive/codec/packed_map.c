/* Checks the end of a packed object, and decodes any of its frames by the seek table there. */
#include "store/archive/codec/packed_format.h"

#include "common/bytes.h"
#include "common/mem.h"

#include <assert.h>
#include <inttypes.h>
#include <zstd.h>

/* Offsets count plain bytes, compressed bytes (inside age) or stored bytes (outside it). */
struct packed_map {
    struct packed_summary summary;
    size_t frame_count;
    size_t shortfall;       /* by how many plain bytes the first frame is not full */
    uint64_t *frame_starts; /* compressed offsets; one more gives the end of the last frame */
    uint32_t *checksums;
    struct buf attachment;
    bool is_encrypted;
    struct age_payload payload;
};

/* The last compressed bytes of an object. */
struct compressed_tail {
    const uint8_t *end;
    size_t size;
    uint64_t whole_size;
};

size_t packed_tail_size(uint64_t plain_size)
{
    size_t size =
        TRAILER_SIZE + PACKED_LABEL_MAX + seek_table_size(plain_size / PACKED_FRAME_SIZE + 3);
    /* Encrypted bytes are readable from a chunk's start, and each chunk adds a tag. */
    size_t chunks = (size + PACKED_ATTACHMENT_MAX) / AGE_CHUNK_SIZE + 2;
    return size + AGE_CHUNK_SIZE + chunks * AGE_TAG_SIZE;
}

static bool decrypt_tail(const struct packed_map *map, const struct packed_ends *ends,
                         struct buf *decrypted, struct compressed_tail *tail, struct error *err)
{
    const struct age_payload *payload = &map->payload;
    uint64_t from = MAX(ends->stored_size - ends->tail_size, payload->start);
    uint64_t chunk = howmany(from - payload->start, AGE_SEALED_SIZE);
    if (age_chunk_offset(payload, chunk) >= ends->stored_size)
        return fail(err, "it is cut off");
    size_t size = ends->stored_size - age_chunk_offset(payload, chunk);
    if (!age_unseal(payload, ends->stored_size, chunk, ends->tail + (ends->tail_size - size), size,
                    decrypted, err))
        return false;
    *tail = (struct compressed_tail){decrypted->data + decrypted->len, decrypted->len,
                                     chunk * AGE_CHUNK_SIZE + decrypted->len};
    return true;
}

/* Finds the trailer and the seek table by the sizes that they state, and checks their digest. */
static bool find_trailer(const struct compressed_tail *tail, struct reader *trailer,
                         struct reader *entries, struct error *err)
{
    if (tail->size < seek_table_size(1) || load_u32(tail->end - 4) != SEEK_FOOTER_MAGIC)
        return fail(err, "it does not end in a seek table: it is cut off, or another program has "
                         "compressed it");
    uint64_t count = load_u32(tail->end - SEEK_FOOTER_SIZE), table_size = seek_table_size(count);
    uint64_t trailer_size = load_u32(tail->end - SEEK_FOOTER_SIZE - SEEK_ENTRY_SIZE);
    if (count == 0 || trailer_size < TRAILER_SIZE || trailer_size + table_size > tail->size)
        return fail(err, "its seek table has been changed, or is that of a larger object");

    const uint8_t *table = tail->end - table_size, *start = table - trailer_size;
    uint8_t digest[TRAILER_DIGEST_SIZE];
    trailer_digest(start, trailer_size, trailer_size + table_size, digest);
    if (memcmp(digest, table - sizeof digest, sizeof digest) != 0)
        return fail(err, "its trailer or its seek table has been changed");
    *trailer = reader_over(start, trailer_size - sizeof digest);
    *entries = reader_over(table + SKIPPABLE_HEADER_SIZE, (count - 1) * SEEK_ENTRY_SIZE);
    return true;
}

static bool read_trailer(struct packed_map *map, struct reader *trailer, const char *label,
                         struct error *err)
{
    read_bytes(trailer, SKIPPABLE_HEADER_SIZE + TRAILER_MARK_SIZE);
    uint32_t format = read_u32(trailer);
    if (format != TRAILER_FORMAT)
        return fail(err, "it has format %" PRIu32 ", which this version of binrelay cannot read",
                    format);
    size_t label_size = read_u32(trailer);
    const char *found = (const char *)read_bytes(trailer, label_size);
    size_t attachment_size = read_u32(trailer);
    if (!found || trailer->failed || attachment_size != trailer->left)
        return fail(err, "its trailer is malformed");
    if (label_size != strlen(label) || memcmp(found, label, label_size) != 0)
        return fail(err, "another object has taken its place: it was written as '%.*s', not '%s'",
                    (int)MIN(label_size, 300U), found, label);
    buf_put(&map->attachment, trailer->at, attachment_size);
    return true;
}

static bool read_entries(struct packed_map *map, struct reader *entries, uint64_t frames_end,
                         struct error *err)
{
    size_t count = map->frame_count = entries->left / SEEK_ENTRY_SIZE;
    packed_fingerprint(entries->at, count, map->summary.fingerprint);
    map->frame_starts = xcalloc(count + 1, sizeof *map->frame_starts);
    map->checksums = xcalloc(count + 1, sizeof *map->checksums);
    for (size_t i = 0; i < count; i++) {
        size_t stored_size = read_u32(entries), plain_size = read_u32(entries);
        if (stored_size <= FRAME_CHECKSUM_SIZE ||
            stored_size > ZSTD_compressBound(PACKED_FRAME_SIZE) || plain_size > PACKED_FRAME_SIZE ||
            plain_size < (i > 0 && i + 1 < count ? PACKED_FRAME_SIZE : 1))
            return fail(err, "its seek table is malformed");
        if (i == 0)
            map->shortfall = PACKED_FRAME_SIZE - plain_size;
        map->checksums[i] = read_u32(entries);
        map->frame_starts[i + 1] = map->frame_starts[i] + stored_size;
        map->summary.plain_size += plain_size;
    }
    return map->frame_starts[count] == frames_end ||
           fail(err, "bytes have been added to it or taken out of it");
}

static bool read_tail(struct packed_map *map, const char *label, const struct packed_ends *ends,
                      struct error *err)
{
    if (!ends->tail_size || ends->tail_size > ends->stored_size)
        return fail(err, "it is empty");
    struct compressed_tail tail = {ends->tail + ends->tail_size, ends->tail_size,
                                   ends->stored_size};
    struct buf decrypted = {0};
    struct reader trailer, entries;
    bool ok = (!map->is_encrypted || decrypt_tail(map, ends, &decrypted, &tail, err)) &&
              find_trailer(&tail, &trailer, &entries, err) &&
              read_entries(map, &entries, tail.whole_size - (size_t)(tail.end - trailer.at), err) &&
              read_trailer(map, &trailer, label, err);
    buf_free(&decrypted);
    return ok;
}

enum unpack_status packed_map_open(const struct age_identities *identities, const char *label,
                                   const struct packed_ends *ends, struct packed_map **result,
                                   struct error *err)
{
    struct packed_map *map = xcalloc(1, sizeof *map);
    map->summary.stored_size = ends->stored_size;
    map->is_encrypted = identities != NULL;
    enum unpack_status status = UNPACK_OK;
    if (identities)
        status = age_open(identities, ends->head, ends->head_size, &map->payload, err);
    if (status == UNPACK_OK && !read_tail(map, label, ends, err))
        status = UNPACK_DAMAGED;
    *result = status == UNPACK_OK ? map : NULL;
    if (status != UNPACK_OK)
        packed_map_free(map);
    return status;
}

void packed_map_free(struct packed_map *map)
{
    if (!map)
        return;
    free(map->frame_starts);
    free(map->checksums);
    buf_free(&map->attachment);
    free(map);
}

const struct packed_summary *packed_map_summary(const struct packed_map *map)
{
    return &map->summary;
}

struct reader packed_map_attachment(const struct packed_map *map)
{
    return reader_over(map->attachment.data, map->attachment.len);
}

uint64_t packed_map_frame_count(const struct packed_map *map)
{
    return map->frame_count;
}

uint64_t packed_map_frame_at(const struct packed_map *map, uint64_t offset)
{
    return (offset + map->shortfall) / PACKED_FRAME_SIZE;
}

static uint64_t plain_start(const struct packed_map *map, uint64_t frame)
{
    return frame ? MIN(frame * PACKED_FRAME_SIZE - map->shortfall, map->summary.plain_size) : 0;
}

struct packed_span packed_map_span(const struct packed_map *map, uint64_t frame)
{
    assert(frame < map->frame_count);
    uint64_t from = map->frame_starts[frame], to = map->frame_starts[frame + 1];
    if (map->is_encrypted) {
        from = age_chunk_offset(&map->payload, from / AGE_CHUNK_SIZE);
        to = age_chunk_offset(&map->payload, howmany(to, AGE_CHUNK_SIZE));
    }
    return (struct packed_span){
        .frame = frame,
        .plain_offset = plain_start(map, frame),
        .plain_size = plain_start(map, frame + 1) - plain_start(map, frame),
        .stored_offset = from,
        .stored_size = MIN(to, map->summary.stored_size) - from,
    };
}

/* zstd checks a frame's bytes against its checksum, and the table says that it is the right one. */
static bool decompress(const struct packed_map *map, const struct packed_span *span,
                       const uint8_t *frame, uint8_t *plain, struct error *err)
{
    size_t length = map->frame_starts[span->frame + 1] - map->frame_starts[span->frame];
    return (load_u32(frame + length - FRAME_CHECKSUM_SIZE) == map->checksums[span->frame] &&
            ZSTD_decompress(plain, span->plain_size, frame, length) == span->plain_size) ||
           fail(err, "the frame for the bytes from offset %" PRIu64 " has been changed",
                span->plain_offset);
}

bool packed_map_decode(const struct packed_map *map, const struct packed_span *span,
                       const uint8_t *stored, uint8_t *plain, struct error *err)
{
    if (!map->is_encrypted)
        return decompress(map, span, stored, plain, err);

    uint64_t start = map->frame_starts[span->frame];
    struct buf decrypted = {0};
    bool ok = age_unseal(&map->payload, map->summary.stored_size, start / AGE_CHUNK_SIZE, stored,
                         span->stored_size, &decrypted, err) &&
              decompress(map, span, decrypted.data + start % AGE_CHUNK_SIZE, plain, err);
    buf_free(&decrypted);
    return ok;
}

static bool decode_all(const struct packed_map *map, const uint8_t *stored, size_t limit,
                       struct buf *plain, struct error *err)
{
    if (map->summary.plain_size > limit)
        return fail(err, "it holds %" PRIu64 " bytes, and the limit is %zu",
                    map->summary.plain_size, limit);
    for (uint64_t frame = 0; frame < map->frame_count; frame++) {
        struct packed_span span = packed_map_span(map, frame);
        if (!packed_map_decode(map, &span, stored + span.stored_offset,
                               buf_reserve(plain, span.plain_size), err))
            return false;
        plain->len += span.plain_size;
    }
    return true;
}

enum unpack_status unpack_whole(const struct age_identities *identities, const char *label,
                                const void *stored, size_t size, size_t limit, struct buf *plain,
                                struct error *err)
{
    struct packed_ends ends = {size, stored, stored, MIN(size, PACKED_HEAD_SIZE), size};
    struct packed_map *map;
    enum unpack_status status = packed_map_open(identities, label, &ends, &map, err);
    if (status != UNPACK_OK)
        return status;
    bool ok = decode_all(map, stored, limit, plain, err);
    packed_map_free(map);
    return ok ? UNPACK_OK : UNPACK_DAMAGED;
}
