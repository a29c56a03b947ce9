/* The storage of archived files. A source is the reader of the file's whole segment. */
#include "store/archive/reader_private.h"

#include "common/mem.h"
#include "store/timeline.h"

#define FRAMES_DECODED_AHEAD 2

static void *archived_open(const struct binlog_file *file)
{
    const struct storage *storage = file->timeline->open_files->archive;
    struct segment whole = segment_of_whole(segment_file_of(file), file->size, file->archived);
    struct segment_reader *reader =
        segment_open(CONTAINER_OF(storage, struct read_cache, storage), &whole);
    free(whole.key);
    return reader;
}

static void archived_close(void *reader)
{
    segment_close(reader);
}

static enum read_status archived_read_cached(void *reader, uint64_t offset, void *bytes,
                                             size_t size, size_t *got)
{
    *got = cache_copy_decoded(reader, offset, bytes, size);
    return *got ? READ_OK : READ_COLD;
}

static enum read_status archived_read(void *reader, uint64_t offset, void *bytes, size_t size,
                                      size_t *got, struct error *err)
{
    uint64_t end = segment_size(reader);
    size = MIN(size, end - MIN(offset, end));
    enum read_status status = size ? segment_read(reader, offset, bytes, size, err) : READ_OK;
    *got = status == READ_OK ? size : 0;
    return status;
}

/* Each frame that is decoded now saves the loop a round trip to a worker. */
static void archived_read_ahead(void *source, uint64_t offset)
{
    const struct segment_reader *reader = source;
    if (!reader->map)
        return;
    uint64_t next = howmany(offset, PACKED_FRAME_SIZE);
    struct error ignored; /* the reader meets the failure itself, if it gets that far */
    for (uint64_t frame = next; frame < next + FRAMES_DECODED_AHEAD; frame++) {
        if (frame >= packed_map_frame_count(reader->map) ||
            cache_load_frame(reader, frame, false, &ignored) != READ_OK)
            return;
    }
}

static struct reader archived_outline(void *source)
{
    const struct packed_map *map = ((struct segment_reader *)source)->map;
    return map ? packed_map_attachment(map) : (struct reader){0};
}

const struct storage archived_storage = {
    .open = archived_open,
    .close = archived_close,
    .read_cached = archived_read_cached,
    .read = archived_read,
    .read_ahead = archived_read_ahead,
    .outline = archived_outline,
};
