/* Each record ends with its size and its kind. A spool that stays small never gets its file. */
#include "changes/undo/row_spool.h"

#include "common/bytes.h"
#include "common/disk.h"

#include <sys/mman.h>
#include <unistd.h>

#define PENDING_MAX (256 * KIB)
#define ROOM_STEP (64 * MIB)
#define TRAILER_BYTES 8

static bool write_out(struct row_spool *spool, const void *bytes, size_t size, struct error *err)
{
    if (spool->fd < 0 && (spool->fd = scratch_open_file(spool->disk, err)) < 0)
        return false;
    if (spool->written + size > spool->room_until) {
        if (!scratch_check_room(spool->disk, spool->fd, size + ROOM_STEP, err))
            return false;
        spool->room_until = spool->written + size + ROOM_STEP;
    }
    spool->written += size;
    return disk_write(spool->fd, "a temporary file", bytes, size, spool->written - size, err);
}

static bool write_pending(struct row_spool *spool, struct error *err)
{
    size_t size = spool->pending.len;
    spool->pending.len = 0;
    return write_out(spool, spool->pending.data, size, err);
}

bool row_spool_put(struct row_spool *spool, uint32_t kind, const void *bytes, size_t size,
                   struct error *err)
{
    if (spool->pending.len + size > PENDING_MAX && !write_pending(spool, err))
        return false;
    if (size <= PENDING_MAX)
        buf_put(&spool->pending, bytes, size);
    else if (!write_out(spool, bytes, size, err))
        return false;
    buf_put_u64(&spool->pending, (uint64_t)kind << 32 | size);
    return true;
}

void row_spool_cut(struct row_spool *spool, uint64_t size)
{
    spool->written = MIN(spool->written, size);
    spool->pending.len = size - spool->written;
}

bool row_spool_read(struct row_spool *spool, struct reader *records, struct error *err)
{
    if (spool->written && !spool->mapped) {
        if (!write_pending(spool, err))
            return false;
        void *mapped = mmap(NULL, spool->written, PROT_READ, MAP_SHARED, spool->fd, 0);
        if (mapped == MAP_FAILED)
            return fail_errno(err, "cannot map a temporary file");
        spool->mapped = mapped;
    }
    *records =
        reader_over(spool->mapped ? spool->mapped : spool->pending.data, row_spool_size(spool));
    return true;
}

uint32_t row_spool_take_last(struct reader *records, struct reader *record)
{
    const uint8_t *trailer = records->at + records->left - TRAILER_BYTES;
    size_t size = load_u32(trailer);
    *record = reader_over(trailer - size, size);
    records->left -= size + TRAILER_BYTES;
    return load_u32(trailer + 4);
}

void row_spool_free(struct row_spool *spool)
{
    if (spool->mapped)
        munmap((void *)spool->mapped, spool->written);
    if (spool->fd >= 0)
        close(spool->fd);
    buf_free(&spool->pending);
}
