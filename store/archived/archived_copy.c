/* Encodes and decodes the description of a file's object in the archive. */
#include "store/archived/archived_copy.h"

#include "common/mem.h"

void archived_copy_encode(const struct archived_copy *copy, struct buf *out)
{
    buf_put_u8(out, copy->version);
    buf_put_u8(out, copy->is_encrypted);
    buf_put_u64(out, copy->stored_size);
    buf_put_u32(out, copy->outline_size);
    buf_put(out, copy->fingerprint, sizeof copy->fingerprint);
    buf_put_u32(out, copy->latest_time);
    gtid_set_encode(copy->gtids, out);
}

struct archived_copy *archived_copy_decode(struct reader *in, enum flavour flavour)
{
    struct archived_copy *copy = xcalloc(1, sizeof *copy);
    copy->version = read_u8(in);
    copy->is_encrypted = read_u8(in);
    copy->stored_size = read_u64(in);
    copy->outline_size = read_u32(in);
    const uint8_t *fingerprint = read_bytes(in, sizeof copy->fingerprint);
    copy->latest_time = read_u32(in);
    copy->gtids = gtid_set_new(flavour);
    struct error ignored;
    if (!fingerprint || !gtid_set_decode(copy->gtids, in, &ignored) || in->failed ||
        !copy->version || copy->outline_size >= copy->stored_size) {
        archived_copy_free(copy);
        return NULL;
    }
    memcpy(copy->fingerprint, fingerprint, sizeof copy->fingerprint);
    return copy;
}

void archived_copy_free(struct archived_copy *copy)
{
    if (copy)
        gtid_set_free(copy->gtids);
    free(copy);
}
