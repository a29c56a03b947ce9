/* Compresses a stream of bytes frame by frame, and encrypts the result chunk by chunk. */
#include "store/archive/codec/packed_format.h"

#include "common/bytes.h"
#include "common/mem.h"

#include <assert.h>
#include <zstd.h>

/* On binlogs, level 3 costs twice the processor time and saves at most a twentieth more. */
#define ZSTD_LEVEL 1

struct packer {
    ZSTD_CCtx *zstd;
    char *label;
    struct buf attachment;
    struct buf frame;      /* plain bytes that do not fill a frame yet */
    struct buf compressed; /* bytes that have not been handed out yet */
    struct buf entries;    /* of the seek table */
    struct packed_summary summary;
    uint64_t frame_start; /* in the file */
    struct frame_cache cache;

    bool is_encrypted;
    struct buf age_header; /* until it has been handed out */
    struct age_payload payload;
    uint64_t next_chunk;
};

struct packer *packer_new(const struct age_recipients *recipients, const char *label)
{
    assert(strlen(label) <= PACKED_LABEL_MAX);
    struct packer *packer = xcalloc(1, sizeof *packer);
    packer->label = xstrdup(label);
    packer->zstd = must_exist(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_checksumFlag, 1);
    packer->is_encrypted = recipients && recipients->count;
    if (packer->is_encrypted)
        packer->payload = age_begin(recipients, &packer->age_header);
    return packer;
}

void packer_start_at(struct packer *packer, uint64_t offset, struct frame_cache cache)
{
    packer->frame_start = offset;
    packer->cache = cache;
}

void packer_free(struct packer *packer)
{
    if (!packer)
        return;
    ZSTD_freeCCtx(packer->zstd);
    free(packer->label);
    buf_free(&packer->attachment);
    buf_free(&packer->frame);
    buf_free(&packer->compressed);
    buf_free(&packer->entries);
    buf_free(&packer->age_header);
    free(packer);
}

static void move_all(struct buf *from, struct buf *to)
{
    buf_put(to, from->data, from->len);
    from->len = 0;
}

/* Keeps back a chunk's worth, because a chunk is sealed differently if nothing follows it. */
static void seal_chunks(struct packer *packer, bool is_end, struct buf *stored)
{
    struct buf *from = &packer->compressed;
    size_t at = 0;
    while (from->len - at > (is_end ? 0 : AGE_CHUNK_SIZE)) {
        size_t size = MIN(from->len - at, AGE_CHUNK_SIZE);
        age_seal(&packer->payload, packer->next_chunk++, at + size == from->len, from->data + at,
                 size, stored);
        at += size;
    }
    buf_consume(from, at);
}

static void hand_out(struct packer *packer, bool is_end, struct buf *stored)
{
    size_t before = stored->len;
    if (packer->is_encrypted) {
        move_all(&packer->age_header, stored);
        seal_chunks(packer, is_end, stored);
    } else {
        move_all(&packer->compressed, stored);
    }
    packer->summary.stored_size += stored->len - before;
}

static void add_entry(struct packer *packer, size_t stored_size, size_t plain_size,
                      uint32_t checksum)
{
    buf_put_u32(&packer->entries, (uint32_t)stored_size);
    buf_put_u32(&packer->entries, (uint32_t)plain_size);
    buf_put_u32(&packer->entries, checksum);
}

static size_t compress(struct packer *packer, const uint8_t *plain, size_t size, uint8_t *frame)
{
    const struct frame_cache *cache = &packer->cache;
    uint64_t number = packer->frame_start / PACKED_FRAME_SIZE;
    bool is_full = size == PACKED_FRAME_SIZE;
    size_t length = is_full && cache->recall ? cache->recall(cache->arg, number, plain, frame) : 0;
    if (length)
        return length;
    length = ZSTD_compress2(packer->zstd, frame, ZSTD_compressBound(size), plain, size);
    if (ZSTD_isError(length))
        abort(); /* with that much room, zstd fails only for lack of memory */
    if (is_full && cache->keep)
        cache->keep(cache->arg, number, plain, frame, length);
    return length;
}

static void add_frame(struct packer *packer, const uint8_t *plain, size_t size)
{
    uint8_t *frame = buf_reserve(&packer->compressed, ZSTD_compressBound(size));
    size_t length = compress(packer, plain, size, frame);
    packer->compressed.len += length;
    packer->summary.plain_size += size;
    packer->frame_start += size;
    packer->frame.len = 0;
    add_entry(packer, length, size, load_u32(frame + length - FRAME_CHECKSUM_SIZE));
}

void packer_put(struct packer *packer, const void *plain, size_t size, struct buf *stored)
{
    for (const uint8_t *at = plain; size;) {
        size_t full = PACKED_FRAME_SIZE - packer->frame_start % PACKED_FRAME_SIZE;
        size_t taken = MIN(size, full - packer->frame.len);
        if (taken < full)
            buf_put(&packer->frame, at, taken);
        if (taken == full || packer->frame.len == full) {
            add_frame(packer, taken == full ? at : packer->frame.data, full);
            hand_out(packer, false, stored);
        }
        at += taken;
        size -= taken;
    }
}

void packer_attach(struct packer *packer, const void *bytes, size_t size)
{
    assert(size <= PACKED_ATTACHMENT_MAX - packer->attachment.len);
    buf_put(&packer->attachment, bytes, size);
}

/* Leaves room for the digest, and returns the trailer's size. */
static size_t put_trailer(struct packer *packer)
{
    struct buf *out = &packer->compressed;
    size_t label_size = strlen(packer->label);
    size_t size = TRAILER_SIZE + label_size + packer->attachment.len;
    buf_put_u32(out, TRAILER_MAGIC);
    buf_put_u32(out, (uint32_t)(size - SKIPPABLE_HEADER_SIZE));
    buf_put_text(out, TRAILER_MARK);
    buf_put_u32(out, TRAILER_FORMAT);
    buf_put_u32(out, (uint32_t)label_size);
    buf_put_text(out, packer->label);
    buf_put_u32(out, (uint32_t)packer->attachment.len);
    move_all(&packer->attachment, out);
    buf_put_zeros(out, TRAILER_DIGEST_SIZE);
    add_entry(packer, size, 0, TRAILER_CHECKSUM);
    return size;
}

static void put_seek_table(struct packer *packer)
{
    struct buf *out = &packer->compressed;
    size_t count = packer->entries.len / SEEK_ENTRY_SIZE;
    buf_put_u32(out, SEEK_TABLE_MAGIC);
    buf_put_u32(out, (uint32_t)(seek_table_size(count) - SKIPPABLE_HEADER_SIZE));
    move_all(&packer->entries, out);
    buf_put_u32(out, (uint32_t)count);
    buf_put_u8(out, SEEK_HAS_CHECKSUMS);
    buf_put_u32(out, SEEK_FOOTER_MAGIC);
}

struct packed_summary packer_finish(struct packer *packer, struct buf *stored)
{
    if (packer->frame.len)
        add_frame(packer, packer->frame.data, packer->frame.len);
    packed_fingerprint(packer->entries.data, packer->entries.len / SEEK_ENTRY_SIZE,
                       packer->summary.fingerprint);

    size_t start = packer->compressed.len, trailer_size = put_trailer(packer);
    put_seek_table(packer);
    uint8_t *trailer = packer->compressed.data + start;
    trailer_digest(trailer, trailer_size, packer->compressed.len - start,
                   trailer + trailer_size - TRAILER_DIGEST_SIZE);
    hand_out(packer, true, stored);
    return packer->summary;
}

void pack_whole(const struct age_recipients *recipients, const char *label, const void *plain,
                size_t size, struct buf *stored)
{
    struct packer *packer = packer_new(recipients, label);
    packer_put(packer, plain, size, stored);
    packer_finish(packer, stored);
    packer_free(packer);
}
