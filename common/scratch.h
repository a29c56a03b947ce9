/*
 * Room for bytes of any size that does not grow the heap: what is large lies in an unnamed file,
 * which is mapped. It may block, so it is for workers and tools.
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"

#define SCRATCH_HEAP_MAX (4 * MIB)

/* Where such files go. Without a folder, more than SCRATCH_HEAP_MAX is refused. */
struct scratch_disk {
    const char *folder;
    uint64_t min_free; /* what must stay free there */
};

/* Start it as {.disk = disk}. */
struct scratch {
    struct scratch_disk disk;
    struct buf heap;
    void *mapped;
    size_t mapped_size;
};

/* Room for `size` bytes, until the next call. NULL on failure. */
MUST_CHECK uint8_t *scratch_take(struct scratch *scratch, size_t size, struct error *err);
void scratch_free(struct scratch *scratch);

/* A descriptor of a new unnamed file, or -1. */
MUST_CHECK int scratch_open_file(struct scratch_disk disk, struct error *err);
/* Fails unless that file may grow by `size` bytes. */
MUST_CHECK bool scratch_check_room(struct scratch_disk disk, int fd, uint64_t size,
                                   struct error *err);
