/* Reads an archived file in order, with requests for its next segments under way. */
#include "store/archive/download.h"

static struct segment_reader **slot_of(struct download *download, size_t segment)
{
    return &download->readers[segment % DOWNLOAD_AHEAD];
}

static void leave_segment(struct download *download)
{
    if (download->current < download->opened)
        segment_close(*slot_of(download, download->current));
    download->current++;
    download->opened = MAX(download->opened, download->current);
}

/* Moves on to the segment that has the next byte. */
static void open_segments(struct download *download)
{
    const struct archived_file *file = download->file;
    while (file->segments[download->current].end <= download->offset)
        leave_segment(download);
    for (; download->opened < MIN(download->current + DOWNLOAD_AHEAD, file->segment_count);
         download->opened++) {
        struct segment_reader **slot = slot_of(download, download->opened);
        *slot = segment_open(download->cache, &file->segments[download->opened]);
        segment_prefetch(*slot);
    }
}

enum read_status download_read(struct download *download, size_t size, struct buf *bytes,
                               struct error *err)
{
    uint64_t end = MIN(download->offset + size, download->file->end.offset);
    while (download->offset < end) {
        open_segments(download);
        size_t count = MIN(end, download->file->segments[download->current].end) - download->offset;
        enum read_status status =
            segment_read(*slot_of(download, download->current), download->offset,
                         buf_reserve(bytes, count), count, err);
        if (status != READ_OK)
            return status;
        bytes->len += count;
        download->offset += count;
    }
    return READ_OK;
}

void download_free(struct download *download)
{
    while (download->current < download->opened)
        leave_segment(download);
    *download = (struct download){0};
}
