/* Reads an archived file from front to back, across its segments. */
#pragma once

#include "store/archive/contents.h"
#include "store/archive/reader.h"

/* Most pieces are small, so several are requested at once. */
#define DOWNLOAD_AHEAD 16

/* Start it as {cache, file, offset}. */
struct download {
    struct read_cache *cache;
    const struct archived_file *file;
    uint64_t offset;

    size_t current, opened; /* segments from `current` up to `opened` have readers */
    struct segment_reader *readers[DOWNLOAD_AHEAD];
};

/* Appends `size` bytes, or as many as the archive has left of the file. It blocks. */
MUST_CHECK enum read_status download_read(struct download *download, size_t size, struct buf *bytes,
                                          struct error *err);
void download_free(struct download *download);
