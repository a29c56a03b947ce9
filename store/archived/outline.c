/* Builds and reads the outline of a file. docs/internals/archive-format.md has the layout. */
#include "store/archived/outline.h"

#define STRETCH_SIZE (256 * KIB)
/* Stretches grow with their GTID sets, so that the outline stays a thousandth of the file. */
#define LOG_BYTES_PER_OUTLINE_BYTE 1024
/*
 * Every replica is sent the events between transactions, so each run of them gets a short stretch
 * of its own. A file has only a few, unless its transactions have no GTIDs.
 */
#define EARLY_ENDS_MAX 64

bool outline_next(struct reader *outline, struct stretch *stretch)
{
    struct stretch next = {.start = stretch->end};
    uint64_t length = read_lenenc(outline);
    next.end = next.start + length;
    next.has_others = read_u8(outline);
    next.latest_time = read_u32(outline);
    next.last_size = read_u32(outline);
    next.last_stamp = read_u32(outline);
    size_t size = 0;
    const uint8_t *gtids = read_lenenc_bytes(outline, &size);
    if (outline->failed || next.end <= next.start || next.last_size < EVENT_HEADER_SIZE ||
        next.last_size > length)
        return false;
    next.gtids = reader_over(gtids, size);
    *stretch = next;
    return true;
}

struct outliner outliner_start(const struct binlog_header *header)
{
    return (struct outliner){.gtids = gtid_set_new(header->flavour),
                             .open = {.start = header->end, .end = header->end},
                             .open_gtids = gtid_set_new(header->flavour),
                             .full_size = STRETCH_SIZE};
}

static void close_stretch(struct outliner *outliner)
{
    const struct stretch *open = &outliner->open;
    struct buf *out = &outliner->outline, gtids = {0};
    gtid_set_encode(outliner->open_gtids, &gtids);
    buf_put_lenenc(out, open->end - open->start);
    buf_put_u8(out, open->has_others);
    buf_put_u32(out, open->latest_time);
    buf_put_u32(out, open->last_size);
    buf_put_u32(out, open->last_stamp);
    buf_put_lenenc_bytes(out, gtids.data, gtids.len);

    gtid_set_merge(outliner->gtids, outliner->open_gtids);
    outliner->latest_time = MAX(outliner->latest_time, open->latest_time);
    outliner->full_size = MAX(STRETCH_SIZE, gtids.len * LOG_BYTES_PER_OUTLINE_BYTE);
    outliner->open = (struct stretch){.start = open->end, .end = open->end};
    gtid_set_clear(outliner->open_gtids);
    buf_free(&gtids);
}

void outliner_add(struct outliner *outliner, const struct txn *txn)
{
    struct stretch *open = &outliner->open;
    bool changes_kind = open->end > open->start && open->has_others == txn->has_gtid;
    if (changes_kind && outliner->early_ends < EARLY_ENDS_MAX) {
        outliner->early_ends++;
        close_stretch(outliner);
    }
    if (txn->has_gtid)
        gtid_set_add(outliner->open_gtids, &txn->gtid);
    open->has_others |= !txn->has_gtid;
    open->latest_time = MAX(open->latest_time, txn->time);
    open->end = txn->end;
    open->last_size = txn->last_size;
    open->last_stamp = txn->last_stamp;
    if (open->end - open->start >= outliner->full_size)
        close_stretch(outliner);
}

void outliner_finish(struct outliner *outliner)
{
    if (outliner->open.end > outliner->open.start)
        close_stretch(outliner);
}

void outliner_free(struct outliner *outliner)
{
    buf_free(&outliner->outline);
    gtid_set_free(outliner->gtids);
    gtid_set_free(outliner->open_gtids);
}
