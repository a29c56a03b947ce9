/* Gives out room on the heap, or in a mapped temporary file. */
#include "common/scratch.h"

#include "common/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The disk may be the one that the relay's log needs. */
#define FREE_MIN (64 * MIB)

int scratch_open_file(struct scratch_disk disk, struct error *err)
{
    int fd = open(disk.folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP) { /* as on NFS */
        char *path = xasprintf("%s/scratch-XXXXXX", disk.folder);
        fd = mkostemp(path, O_CLOEXEC);
        if (fd >= 0)
            unlink(path);
        free(path);
    }
    if (fd < 0)
        error_set_errno(err, "cannot create a temporary file in %s", disk.folder);
    return fd;
}

bool scratch_check_room(struct scratch_disk disk, int fd, uint64_t size, struct error *err)
{
    struct statvfs room;
    if (fstatvfs(fd, &room) != 0)
        return fail_errno(err, "cannot examine %s", disk.folder);
    return (uint64_t)room.f_bavail * room.f_frsize >= size + MAX(disk.min_free, FREE_MIN) ||
           fail(err, "the disk of %s is too full for %" PRIu64 " more bytes in a temporary file",
                disk.folder, size);
}

static void unmap(struct scratch *scratch)
{
    if (scratch->mapped)
        munmap(scratch->mapped, scratch->mapped_size);
    scratch->mapped = NULL;
}

/* With its blocks allocated, a full disk is an error here and not a signal at a later write. */
static bool map_file(struct scratch *scratch, int fd, size_t size, struct error *err)
{
    if (!scratch_check_room(scratch->disk, fd, size, err))
        return false;
    errno = posix_fallocate(fd, 0, (off_t)size);
    void *mapped = errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return fail_errno(err, "cannot use a temporary file in %s", scratch->disk.folder);
    scratch->mapped = mapped;
    scratch->mapped_size = size;
    return true;
}

uint8_t *scratch_take(struct scratch *scratch, size_t size, struct error *err)
{
    unmap(scratch);
    if (size <= SCRATCH_HEAP_MAX)
        return buf_reserve(&scratch->heap, size);
    if (!scratch->disk.folder) {
        error_set(err, 0, "%zu bytes are more than the limit of %zu", size, SCRATCH_HEAP_MAX);
        return NULL;
    }
    int fd = scratch_open_file(scratch->disk, err);
    if (fd < 0)
        return NULL;
    bool is_mapped = map_file(scratch, fd, size, err);
    close(fd);
    return is_mapped ? scratch->mapped : NULL;
}

void scratch_free(struct scratch *scratch)
{
    unmap(scratch);
    buf_free(&scratch->heap);
}
