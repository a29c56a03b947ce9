/* Streams a local binlog through the codec into an object. */
#include "store/archive/upload.h"

#include "common/mem.h"
#include "store/archive/codec/packed.h"
#include "store/archived/outline.h"
#include "store/log_reader.h"

/* One batch is packed while the store's thread takes the one before. */
#define BATCH_BYTES MIB
#define VERSION_MAX 20

struct packing {
    const struct upload_source *source;
    struct segment *segment;
    struct packer *packer;
    struct remote_upload upload;
    struct remote_call *call; /* the write that is under way, or NULL */
    uint64_t offset;          /* of the next byte to pack */
    uint8_t *plain;
    struct buf stored;
    enum object_status status;
};

static struct packing packing_start(const struct upload_source *source, struct segment *segment)
{
    char *label = segment_label(segment);
    struct packing packing = {.source = source,
                              .segment = segment,
                              .packer = packer_new(remote_recipients(source->remote), label),
                              .upload = {.key = segment->key},
                              .offset = source->start,
                              .plain = xmalloc(PACKED_FRAME_SIZE)};
    free(label);
    packer_start_at(packing.packer, source->start,
                    segment->is_whole ? spool_source(source->spool) : spool_filler(source->spool));
    return packing;
}

static bool await_write(struct packing *packing, struct error *err)
{
    if (packing->call)
        packing->status = remote_finish(packing->call, err);
    packing->call = NULL;
    return packing->status == OBJECT_OK;
}

static bool write_stored(struct packing *packing, struct error *err)
{
    if (!await_write(packing, err))
        return false;
    packing->call =
        remote_upload_write(packing->source->remote, &packing->upload, &packing->stored);
    return true;
}

/* Packs whole frames, and what is left at the source's end. */
static bool pack_until(struct packing *packing, uint64_t end, struct error *err)
{
    const struct upload_source *source = packing->source;
    for (;;) {
        size_t size = MIN(source->end - packing->offset,
                          PACKED_FRAME_SIZE - packing->offset % PACKED_FRAME_SIZE);
        if (size == 0 || packing->offset + size > end)
            return true;
        if (binlog_read(source->handle, packing->offset, packing->plain, size, err) != READ_OK)
            return false;
        packer_put(packing->packer, packing->plain, size, &packing->stored);
        packing->offset += size;
        if (packing->stored.len >= BATCH_BYTES && !write_stored(packing, err))
            return false;
    }
}

/* After a kill or a lost reply the object is an earlier attempt's, under another file key. */
static bool adopt_existing(struct packing *packing, struct error *err)
{
    struct segment *segment = packing->segment;
    struct remote_call *call = remote_read(packing->source->remote, segment->key, 0, 1);
    segment->stored_size = remote_wait(call)->object_size;
    packing->status = remote_finish(call, err);
    if (packing->status != OBJECT_OK)
        return false;
    enum read_status status = segment_identify(packing->source->cache, segment, err);
    if (status == READ_DAMAGED)
        packing->status = OBJECT_CONFLICT;
    return status == READ_OK;
}

/* Completes the segment's description too. */
static bool packing_finish(struct packing *packing, struct error *err)
{
    struct segment *segment = packing->segment;
    struct packed_summary summary = packer_finish(packing->packer, &packing->stored);
    segment->stored_size = summary.stored_size;
    memcpy(segment->fingerprint, summary.fingerprint, sizeof segment->fingerprint);
    if (write_stored(packing, err) && await_write(packing, err))
        packing->status =
            remote_finish(remote_upload_finish(packing->source->remote, &packing->upload), err);
    return packing->status == OBJECT_CONFLICT ? adopt_existing(packing, err)
                                              : packing->status == OBJECT_OK;
}

static void packing_free(struct packing *packing)
{
    if (packing->call)
        remote_wait(packing->call);
    remote_release(packing->call);
    remote_upload_end(packing->source->remote, &packing->upload);
    packer_free(packing->packer);
    buf_free(&packing->stored);
    free(packing->plain);
}

static bool encrypts(const struct upload_source *source)
{
    return remote_recipients(source->remote)->count > 0;
}

bool upload_piece(const struct upload_source *source, uint64_t *stored_size, struct error *err)
{
    struct segment piece = segment_of_piece(segment_file_of(binlog_handle_file(source->handle)),
                                            source->start, source->end, encrypts(source));
    struct packing packing = packing_start(source, &piece);
    bool ok = pack_until(&packing, source->end, err) && packing_finish(&packing, err);
    *stored_size = piece.stored_size;
    packing_free(&packing);
    free(piece.key);
    return ok;
}

/* Whole files */

static bool pack_verified(struct packing *packing, struct archived_copy *copy, struct error *err)
{
    const struct upload_source *source = packing->source;
    struct binlog_header header;
    if (log_read_header(source->handle, &header, err) != LOG_OK)
        return false;
    struct outliner outliner = outliner_start(&header);
    struct log_reader reader = log_reader_over(source->handle, header.end, source->end);
    enum log_status status = LOG_OK;
    bool ok = true;
    for (struct txn txn; ok && (status = log_read_txn(&reader, &txn, err)) == LOG_OK;) {
        outliner_add(&outliner, &txn);
        ok = pack_until(packing, txn.end, err);
    }
    ok = ok && status == LOG_END && pack_until(packing, source->end, err);

    outliner_finish(&outliner);
    packer_attach(packing->packer, outliner.outline.data, outliner.outline.len);
    copy->outline_size = packing->segment->outline_size = (uint32_t)outliner.outline.len;
    copy->gtids = gtid_set_copy(outliner.gtids);
    copy->latest_time = outliner.latest_time;
    outliner_free(&outliner);
    log_reader_free(&reader);
    gtid_set_free(header.opening);
    return ok;
}

/* A store that says that it has the object must also give it back. */
static struct archived_copy *upload_version(const struct upload_source *source, unsigned version,
                                            bool *is_taken, struct error *err)
{
    struct archived_copy *copy = xmalloc(sizeof *copy);
    *copy = (struct archived_copy){.version = (uint8_t)version, .is_encrypted = encrypts(source)};
    struct segment whole =
        segment_of_whole(segment_file_of(binlog_handle_file(source->handle)), source->end, copy);
    struct packing packing = packing_start(source, &whole);
    bool ok = pack_verified(&packing, copy, err) && packing_finish(&packing, err);
    *is_taken = packing.status == OBJECT_CONFLICT;
    packing_free(&packing);
    ok = ok && segment_identify(source->cache, &whole, err) == READ_OK;
    copy->stored_size = whole.stored_size;
    memcpy(copy->fingerprint, whole.fingerprint, sizeof copy->fingerprint);
    free(whole.key);
    if (ok)
        return copy;
    archived_copy_free(copy);
    return NULL;
}

struct archived_copy *upload_whole(const struct upload_source *source, unsigned version,
                                   struct error *err)
{
    struct archived_copy *copy = NULL;
    bool is_taken = true;
    for (; !copy && is_taken && version <= VERSION_MAX; version++)
        copy = upload_version(source, version, &is_taken, err);
    if (!copy && is_taken)
        error_set(err, 0, "the archive has %d unusable objects for %s; delete them", VERSION_MAX,
                  binlog_handle_file(source->handle)->name);
    return copy;
}
