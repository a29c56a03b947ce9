/* The record of a sighting: its format, the members in their order, and the position if any. */
#include "proxy/health/sighting.h"

#define FORMAT 1

void sighting_encode(const struct sighting *sighting, struct buf *out)
{
    buf_put_u8(out, FORMAT);
    buf_put_u32(out, sighting->server_id);
    buf_put_u8(out, sighting->has_connected);
    buf_put_u64(out, (uint64_t)sighting->seen_at_ms);
    buf_put_u64(out, (uint64_t)sighting->pinned_until_ms);
    if (sighting->position) {
        buf_put_u8(out, gtid_set_flavour(sighting->position));
        gtid_set_encode(sighting->position, out);
    }
}

static bool read_members(struct sighting *sighting, struct reader *in, struct error *err)
{
    unsigned format = read_u8(in);
    if (format != FORMAT)
        return fail(err, "its record has format %u, and this release reads %d", format, FORMAT);
    sighting->server_id = read_u32(in);
    sighting->has_connected = read_u8(in);
    sighting->seen_at_ms = (int64_t)read_u64(in);
    sighting->pinned_until_ms = (int64_t)read_u64(in);
    if (in->failed)
        return fail(err, "its record is cut short");
    if (!in->left)
        return true;
    sighting->position = gtid_set_new(read_u8(in) ? FLAVOUR_MYSQL : FLAVOUR_MARIADB);
    return gtid_set_decode(sighting->position, in, err);
}

bool sighting_decode(struct sighting *sighting, struct reader in, struct error *err)
{
    *sighting = (struct sighting){0};
    if (read_members(sighting, &in, err))
        return true;
    gtid_set_free(sighting->position);
    *sighting = (struct sighting){0};
    return false;
}
